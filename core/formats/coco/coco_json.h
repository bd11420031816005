#pragma once

#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ladle/v1/object_file.pb.h"

namespace ladle {

// Parses a COCO file, of which `next` gives one piece after another, and then an empty one. The
// images come in the file's order, with boxes as left, top, width and height. A fault in one
// image's annotations is left in that image. Errors name the byte.
absl::StatusOr<v1::AnnotationIndex> ParseCocoJson(
    absl::FunctionRef<absl::StatusOr<std::string_view>()> next);

}  // namespace ladle
