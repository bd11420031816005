#pragma once

#include <span>
#include <string_view>

#include "core/batch/batch_maker.h"
#include "core/scheduling/memory_budget.h"

namespace ladle {

// A batch together with its part of the budget. Not thread-safe.
class BatchBuffer {
 public:
  // Throws std::bad_alloc.
  BatchBuffer(const BatchLayout& layout, MemoryBudget::Reservation reservation);
  ~BatchBuffer();

  Batch& batch() { return batch_; }

  // Memory becomes resident as it is first written. These tell the budget.
  void NoteFilled(double share_of_samples);
  void NoteComplete();

  // Hands every page back to the system but those of `kept`. The batch cannot be used again.
  void DiscardAllBut(std::span<const std::string_view> kept);
  bool discarded() const { return discarded_; }

 private:
  // First, so that it is given back after the memory.
  MemoryBudget::Reservation reservation_;
  const size_t image_bytes_;
  Batch batch_;
  bool was_complete_ = false;
  bool discarded_ = false;
};

}  // namespace ladle
