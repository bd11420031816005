// Gives a batch its own height and width, under `pad_batch`.
//
// The layout has room for the largest image in each row, and workers pack a row's pixels at the
// start of that room. Only when all rows are there is the batch's shape known. They are then moved
// together, within the same memory, and padded. Objects' masks likewise keep only as many slots as
// the fullest row uses, so the rest of their room is never touched.

#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "core/batch/batch.h"
#include "core/batch/layout.h"

namespace ladle {

inline std::string SizeFieldOf(const std::string& image) { return image + "_size"; }

// `batch` has its fields, and each row its `sizes`. `format_of` tells how a view's pixels are
// stored.
absl::Status PadToLargest(const Pipeline& pipeline, const BatchLayout& layout,
                          absl::FunctionRef<TensorFormat(const ViewTree::Node&, int row)> format_of,
                          Batch& batch);

}  // namespace ladle
