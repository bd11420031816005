#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/kernels/convert.h"
#include "core/pipeline/pipeline.h"
#include "ladle/v1/plan.pb.h"

namespace ladle {

inline constexpr size_t kMaxBatchBytes = size_t{4} << 30;
// Keeps a batch's header within every client's message limit.
inline constexpr int kMaxRankRows = 1 << 16;

// Who a stream's batches are for.
struct Slice {
  int rank = 0;
  int world_size = 1;
  // Whether the receiver can turn uint8 pixels into floating-point tensors itself.
  bool compact = false;

  int GlobalRow(int row) const { return row * world_size + rank; }
};

// Where everything lies in one rank's batches. It is the same at every step.
struct BatchLayout {
  static constexpr int kAbsent = -1;

  struct Image {
    // As it is announced in the header.
    v1::Tensor tensor;
    Size size;
    // As it is stored, which for a compact image is uint8.
    ElementType type;
    bool channels_first;
    size_t offset;
    size_t row_bytes;
    // For each row of the batch, its place in this tensor or kAbsent.
    std::vector<int> slots;
  };

  static absl::StatusOr<BatchLayout> Create(const Pipeline& pipeline, const Slice& slice);

  int rows = 0;
  // Sorted by name.
  std::vector<Image> images;
  size_t bytes = 0;
};

}  // namespace ladle
