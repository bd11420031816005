#pragma once

#include <string>
#include <string_view>

namespace ladle {

// A tf.Example like the one in `payload`, with its images cut short. Empty if that is malformed.
std::string FieldsOfExample(std::string_view payload);

}  // namespace ladle
