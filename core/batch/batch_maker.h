#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/batch/batch.h"
#include "core/batch/layout.h"
#include "core/batch/sample_maker.h"
#include "core/pipeline/pipeline.h"

namespace ladle {

// Computes one rank's batches, a sample at a time and in any order. The bytes depend only on the
// pipeline, the slice and the step. Thread-safe.
class BatchMaker {
 public:
  static absl::StatusOr<BatchMaker> Create(std::shared_ptr<const Pipeline> pipeline,
                                           const Slice& slice);

  const Pipeline& pipeline() const { return *pipeline_; }
  const Slice& slice() const { return slice_; }
  const BatchLayout& layout() const { return layout_; }

  // Each set of fields that a batch may have, without the elements. Usually there is one.
  const std::vector<Fields>& forms() const { return forms_; }
  // The most that a batch's fields take.
  size_t max_bytes() const { return max_bytes_; }

  // May be tried again after `check` has refused.
  absl::Status FillSample(Batch& batch, int sample, ScratchCheck check = AnyScratch,
                          SampleObserver* observer = nullptr) const;
  // Call once every sample is filled. Runs `batch_transforms` and writes the header.
  absl::Status Complete(Batch& batch, RowNotes* notes = nullptr) const;

 private:
  BatchMaker(std::shared_ptr<const Pipeline> pipeline, const Slice& slice, BatchLayout layout)
      : pipeline_(std::move(pipeline)), slice_(slice), layout_(std::move(layout)) {}

  absl::Status FillWithPadding(Batch& batch, int first_row) const;
  Destination DestinationOf(const ViewTree::Node& view, const Batch& batch, int row) const;
  uint8_t* PlaceOf(int column, const Batch& batch, int row) const {
    return batch.memory.data() + layout_.OffsetOf(column, row);
  }

  std::shared_ptr<const Pipeline> pipeline_;
  Slice slice_;
  BatchLayout layout_;
  std::vector<Fields> forms_;
  size_t max_bytes_ = 0;
};

}  // namespace ladle
