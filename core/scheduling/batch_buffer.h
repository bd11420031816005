#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "core/batch/batch_maker.h"
#include "core/scheduling/memory_budget.h"
#include "core/scheduling/shared_file.h"

namespace ladle {

// All that is left of a batch whose client will never give it back.
struct KeptBatch {
  MemoryBudget::Reservation reservation;
  std::shared_ptr<SharedFile> file;
};

// A batch together with its part of the budget. Not thread-safe.
class BatchBuffer {
 public:
  // With `shared_bytes`, the batch is made in a SharedFile of that size, if one can be had. What
  // the layout leaves of it is for the arrays that `batch_transforms` make. Throws std::bad_alloc.
  BatchBuffer(const BatchLayout& layout, MemoryBudget::Reservation reservation,
              std::optional<size_t> shared_bytes = {});
  ~BatchBuffer();

  Batch& batch() { return batch_; }

  // Moves the payloads of a complete batch that lie outside its file into it.
  void GatherPayloads();

  // Memory becomes resident as it is first written. These tell the budget.
  void NoteFilled(double share_of_samples);
  void NoteComplete();

  // Lends the batch if all its payloads are in its file, the budget allows, and `give` succeeds.
  using Give = absl::FunctionRef<bool(const std::shared_ptr<SharedFile>&)>;
  bool Lend(Give give);
  bool on_loan() const { return file_ != nullptr && file_->on_loan(); }
  void EndLoan();
  // For a batch on loan. It cannot be used again.
  KeptBatch LeaveToClient();

  // Hands every page back to the system but those of `kept`. The batch cannot be used again.
  void DiscardAllBut(std::span<const std::string_view> kept);
  bool discarded() const { return discarded_; }

 private:
  bool Holds(std::string_view payload) const;

  // First, so that it is given back after the memory.
  MemoryBudget::Reservation reservation_;
  // Null if the memory is this process's alone.
  std::shared_ptr<SharedFile> file_;
  const size_t image_bytes_;
  const size_t mapped_bytes_;
  // How much of the mapping has ever been written.
  size_t used_bytes_;
  Batch batch_;
  bool was_complete_ = false;
  bool discarded_ = false;
};

}  // namespace ladle
