#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace ladle {

// Ignores case and underscores, in which libraries differ: RandomSide is random_side.
bool SameName(std::string_view a, std::string_view b);

// "'a', 'b', 'c'", cut short if there are very many.
std::string QuotedList(const std::vector<std::string>& names);

// "unknown KIND 'name'; " followed by the nearest of `choices`, or by all if none is near.
std::string UnknownName(std::string_view kind, std::string_view name,
                        std::vector<std::string> choices);

// Sorted.
template <typename Map>
std::vector<std::string> KeysOf(const Map& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& [key, value] : map) keys.emplace_back(key);
  std::ranges::sort(keys);
  return keys;
}

}  // namespace ladle
