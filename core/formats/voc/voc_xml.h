#pragma once

#include <string_view>

#include "ladle/v1/object_file.pb.h"

namespace ladle {

// One image's objects, with boxes as left, top, right and bottom edges. With `corners_from` 1, the
// corners are the first and last pixels inside; with 0 they are the edges. Difficult objects become
// crowds, since training and metrics treat both alike. What is wrong with the text is left as the
// result's `fault`.
v1::AnnotatedImage ParseVocXml(std::string_view text, int corners_from);

}  // namespace ladle
