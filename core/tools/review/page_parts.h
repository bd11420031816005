// The parts of the review page that are the same for any labels. The script fills the markup in
// from the JSON that page.cc puts between them.

#pragma once

#include <string_view>

namespace ladle {

extern const std::string_view kPageMarkup;
extern const std::string_view kPageScript;

}  // namespace ladle
