// Pascal VOC's XML files, each named like its image, in one of these layouts:
//
//   Annotations/a.xml    JPEGImages/a.jpg    ImageSets/Main/train.txt
//   annotations/a.xml    images/a.jpg
//   a.xml                a.jpg               as labelImg writes them
//
// or in a folder for each split that has one of them.

#pragma once

#include "core/data/reader.h"

namespace ladle {

absl::StatusOr<bool> AreVocFiles(const Input& input);
ReaderOrError OpenVocFiles(const Input& input);

}  // namespace ladle
