// COCO's JSON files, named themselves or by a folder in one of these layouts:
//
//   annotations/instances_train2017.json    train2017/*.jpg
//   train/_annotations.coco.json            train/*.jpg        as Roboflow exports it

#pragma once

#include "core/data/reader.h"

namespace ladle {

absl::StatusOr<bool> AreCocoFiles(const Input& input);
ReaderOrError OpenCocoFiles(const Input& input);

}  // namespace ladle
