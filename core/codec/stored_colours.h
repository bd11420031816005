#pragma once

#include <string>
#include <string_view>

namespace ladle {

// OpenCV lays some formats' transparent pixels over a background, and has libpng warn about many a
// colour profile. This gives it a file with the same stored colours and nothing to act on: either
// `encoded` itself, or an altered `copy`.
std::string_view WithOnlyStoredColours(std::string_view encoded, std::string& copy);

}  // namespace ladle
