// What the setting `split` means, in every format.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace ladle {

// Whether `train` also stands for mnist-train or train2017, if it could stand for no other split.
enum class SplitMatch { kWholeName, kAnyWord };

// Those of `offered` that `wanted` names, in its order. It may join several with '+', and may be
// empty if only one is offered. Errors need the place that offers them before them.
absl::StatusOr<std::vector<std::string>> ChooseSplits(const std::vector<std::string>& offered,
                                                      std::string_view wanted,
                                                      SplitMatch match = SplitMatch::kWholeName);

// What parts the words in a split's name.
inline constexpr std::string_view kBetweenWords = "-._= 0123456789";

// Whether one of those words is `word`, in any case.
bool HasWord(std::string_view name, std::string_view word);

}  // namespace ladle
