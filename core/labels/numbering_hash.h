// Plans and label versions keep only a count and a hash of the classes that they were made with, so
// that they stay small with a million. Classes are thus known to have kept their numbers only if
// they have kept their names too, and all new ones come after them.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ladle/v1/plan.pb.h"

namespace ladle {

// Each named class with the number that the trainer sees, in the order of those.
using NumberedClasses = std::vector<std::pair<int64_t, std::string_view>>;

// Numbers the names from `first` on.
NumberedClasses NumberInOrder(const std::vector<std::string>& names, int64_t first = 0);

// Empty without classes.
v1::ClassNumbering HashNumbering(std::span<const NumberedClasses::value_type> classes);

// Whether `classes` start with those that `before` was made from.
bool KeepNumbers(const NumberedClasses& classes, const v1::ClassNumbering& before);

}  // namespace ladle
