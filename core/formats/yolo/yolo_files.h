// YOLO's layout: a `data.yaml` names the classes and each split's images, and the objects of
// images/train/a.jpg are in labels/train/a.txt.

#pragma once

#include "core/data/reader.h"

namespace ladle {

absl::StatusOr<bool> AreYoloFiles(const Input& input);
ReaderOrError OpenYoloFiles(const Input& input);

}  // namespace ladle
