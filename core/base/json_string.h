#pragma once

#include <string>
#include <string_view>

namespace ladle {

// AsUtf8() of the text, quoted and escaped for JSON.
std::string JsonString(std::string_view text);

}  // namespace ladle
