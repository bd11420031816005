#pragma once

#include <string>
#include <string_view>

#include "core/labels/prediction.h"
#include "core/labels/top_labels.h"

namespace ladle {

// How a label version stores one prediction: its top label, then its details. These are the next
// top_k - 1 pairs, or else the probabilities of all classes.
struct RowFormat {
  int num_classes = 0;
  // 0 for dense.
  int top_k = 0;

  PairFormat pair() const { return PairFormat::For(num_classes); }
  size_t detail_bytes() const {
    return top_k == 0 ? num_classes * sizeof(float) : (top_k - 1) * pair().bytes();
  }
  size_t bytes() const { return pair().bytes() + detail_bytes(); }

  // `prediction` must be dense, or else list at least top_k classes.
  void Append(const Prediction& prediction, std::string& rows) const;
  Prediction Decode(TopLabel top, std::string_view details) const;

  // "the top 5 of 1000 classes"
  std::string ToText() const;
  bool operator==(const RowFormat&) const = default;
};

}  // namespace ladle
