#pragma once

#include <cstdint>

namespace ladle {

// A reader also derives from this if its format declares which column is the label. It then knows
// where the labels start, however many records without one come first.
class LabelColumn {
 public:
  virtual ~LabelColumn() = default;

  // The number of records if none has a label, as in a test split.
  virtual int64_t first_labeled() const = 0;
};

}  // namespace ladle
