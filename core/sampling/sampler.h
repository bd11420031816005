#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "core/base/random.h"
#include "core/sampling/order.h"

namespace ladle {

// Keeps every position within 63 bits.
inline constexpr int64_t kMaxStep = int64_t{1} << 40;

// One sample of a global batch.
struct Draw {
  int source = 0;
  // In the source's endless stream.
  int64_t position = 0;
  int64_t record = 0;
  // Over the source's selection, from 0.
  int64_t pass = 0;
  // Which of the record's consecutive samples this is.
  int repeat = 0;
  // Which of the record's fixed augmentations it shows; -1 if its source has none.
  int augmentation = -1;
};

struct SamplerOptions {
  struct Source {
    // The slots that a pass goes through. Empty for a source that is turned off.
    std::vector<int64_t> shard_sizes;
    // In each global batch; unused in an evaluation.
    int samples = 0;
    // The record in each slot, if that is not the slot's own number.
    std::function<int64_t(int64_t slot)> record_in = nullptr;
    // See Segment.Source.
    int64_t position = 0;
    int64_t selection_start = 0;
    // Used instead of those below.
    std::optional<OrderOptions> order = {};
    std::optional<uint64_t> seed = {};
    // The consecutive samples that each record of the order gives. In the order of runs it must
    // divide `samples`.
    int repeats = 1;
    // See Segment.Source.
    int64_t repeats_start = 0;
    int64_t records_used = 0;
    int64_t earlier_samples = 0;
    // See Source and Segment.Source.
    int num_augmentations = 0;
    int first_augmentation = 0;
    // How many earlier slots hold the same record as this one. Null if none ever does.
    std::function<int64_t(int64_t slot)> copies_before = nullptr;
  };
  std::vector<Source> sources;
  int batch_samples = 0;
  bool is_training = true;
  OrderOptions order = {};
  uint64_t seed = 0;
  // The step at which the sources are at their positions.
  int64_t first_step = 0;
};

// Maps (step, sample of the global batch) to a record and its random numbers. Thread-safe.
class Sampler {
 public:
  explicit Sampler(const SamplerOptions& options);

  // Empty for the padding at the end of an evaluation, and before the first step.
  std::optional<Draw> At(int64_t step, int global_sample) const;

  // The record that stands in for a bad one, on the given attempt. Its repeats get the same.
  int64_t Substitute(const Draw& draw, int attempt) const;

  // The root of all the random choices that transforms make for this sample.
  Rng TransformRng(const Draw& draw) const;
  // The same for one of a record's fixed augmentations. It depends on nothing but the arguments, so
  // it is the same in every pipeline, and wherever the record lies in its dataset.
  static Rng FixedRng(uint64_t augmentation_seed, uint64_t record_identity, int augmentation);

  // The same for the ops on a rank's whole batch.
  Rng BatchRng(int64_t step, int rank) const;

  // The samples in a source's pass, whatever its repeats.
  int64_t NumSlots(int source) const {
    return sources_[source].order->num_records() * sources_[source].samples_per_slot;
  }

  const OrderOptions& OrderOf(int source) const { return sources_[source].order->options(); }

  int RepeatsOf(int source) const { return sources_[source].repeats; }

  // In training, the source that a sample always comes from.
  int SourceOfSample(int global_sample) const { return SourceAt(global_sample); }

 private:
  struct Source {
    std::unique_ptr<Order> order;
    std::function<int64_t(int64_t slot)> record_in;
    int64_t position;
    // The position from which passes count.
    int64_t passes_start;
    // From `repeats_start` on, each record after the order's first `records_used` is repeated.
    int repeats;
    int64_t repeats_start;
    int64_t records_used;
    Rng rng;
    int num_augmentations;
    int first_augmentation;
    std::function<int64_t(int64_t slot)> copies_before;
    // Above 1 only in an evaluation, whose one pass holds every fixed augmentation.
    int samples_per_slot;

    int64_t RecordIn(int64_t slot) const { return record_in ? record_in(slot) : slot; }
  };

  int SourceAt(int64_t offset) const;

  const int batch_samples_;
  const bool is_training_;
  const Rng rng_;
  const int64_t first_step_;
  std::vector<Source> sources_;
  // Where each source starts, and the last ends: in a batch, or in the whole evaluation.
  std::vector<int64_t> starts_ = {0};
};

}  // namespace ladle
