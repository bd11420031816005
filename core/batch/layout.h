#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fields/field.h"
#include "core/kernels/convert.h"
#include "core/pipeline/pipeline.h"

namespace ladle {

// Keeps a batch's header within every client's message limit.
inline constexpr int kMaxRankRows = 1 << 16;

// Who a stream's batches are for.
struct Slice {
  int rank = 0;
  int world_size = 1;
  // Whether the receiver can turn uint8 pixels into floating-point tensors itself.
  bool compact = false;

  int GlobalSample(int sample) const { return sample * world_size + rank; }
};

// Where the fields that workers fill lie in one rank's batches. It is the same at every step.
struct BatchLayout {
  static constexpr int kAbsent = -1;

  struct Image {
    std::string name;
    // As it is stored, without the elements.
    Field field;
    // Set if it is stored as uint8, for the receiver to finish.
    std::optional<ScaleOffset> finish;
    size_t offset;
    // For each row of the batch, its place in this tensor or kAbsent.
    std::vector<int> slots;
  };

  // One of the columns of the pipeline's targets.
  struct Column {
    std::string name;
    // Without the elements.
    Field field;
    size_t offset;
    // The one of `images` whose rows it has, or kAbsent if it has all.
    int image;
    // As in Target::Column.
    std::optional<int> pixel_padding = {};
  };

  static absl::StatusOr<BatchLayout> Create(const Pipeline& pipeline, const Slice& slice);

  // Null if the batch has no such image.
  const Image* Find(const std::string& name) const;
  // Where a row of the batch lies in a column, which must have it.
  size_t OffsetOf(int column, int row) const;

  // A sample is one record's trip through the pipeline. It usually fills one row.
  int samples = 0;
  int rows = 0;
  // Sorted by name.
  std::vector<Image> images;
  std::vector<Column> columns;
  size_t bytes = 0;
};

}  // namespace ladle
