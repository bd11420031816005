#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/formats/table/table.h"

namespace ladle {

// An `image_path` or a `mask_path`, such as `train/{id}.jpg`. `{id:06}` pads a value with zeros to
// six characters.
class PathTemplate {
 public:
  static absl::StatusOr<PathTemplate> Parse(std::string_view text, bool is_of_masks = false);
  // One column's value as it is.
  static PathTemplate Of(std::string column);

  // The names between its braces, in order.
  std::vector<std::string> Names() const;

  // `value_of` gives the text for each of Names(), in order.
  absl::StatusOr<std::string> Fill(
      absl::FunctionRef<absl::StatusOr<std::string>(std::string_view name)> value_of) const;
  // `columns` are those of Names(). Fails if the row has no value in one.
  absl::StatusOr<std::string> Fill(const Table& table, int64_t row,
                                   const std::vector<int>& columns) const;

 private:
  struct Gap {
    std::string before;
    std::string name;
    size_t width = 0;
  };

  std::vector<Gap> gaps_;
  std::string end_;
};

}  // namespace ladle
