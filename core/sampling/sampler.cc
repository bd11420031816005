#include "core/sampling/sampler.h"

#include <algorithm>

namespace ladle {
namespace {

enum Purpose : uint64_t { kOrder, kSubstitutes, kTransforms, kBatches, kFixedTransforms };

}  // namespace

Sampler::Sampler(const SamplerOptions& options)
    : batch_samples_(options.batch_samples),
      is_training_(options.is_training),
      rng_(options.seed),
      first_step_(options.first_step) {
  for (const SamplerOptions::Source& source : options.sources) {
    const Rng rng(source.seed.value_or(options.seed));
    Rng order_rng = rng.Fork(kOrder).Fork(sources_.size());
    // Otherwise each selection of the same size would begin with the same shuffle.
    if (source.selection_start > 0) order_rng = order_rng.Fork(-source.selection_start);
    const OrderOptions order_options = source.order.value_or(options.order);
    const int64_t repeats_start = std::max(source.repeats_start, source.selection_start);
    Lanes lanes = {batch_samples_, starts_.back()};
    if (is_training_) {
      // Counted as if the source had had these rows since step 0, so that its stretches begin at
      // the same steps as every other source's.
      const int records = source.samples / source.repeats;
      lanes = {records, first_step_ * records - source.records_used -
                            (source.position - repeats_start) / source.repeats};
    }
    auto order = std::make_unique<Order>(source.shard_sizes, order_options, order_rng, lanes);
    const int samples_per_slot = is_training_ ? 1 : std::max(source.num_augmentations, 1);
    starts_.push_back(starts_.back() +
                      (is_training_ ? source.samples : order->num_records() * samples_per_slot));
    sources_.push_back({.order = std::move(order),
                        .record_in = source.record_in,
                        .position = source.position,
                        .passes_start = source.selection_start - source.earlier_samples,
                        .repeats = source.repeats * samples_per_slot,
                        .repeats_start = repeats_start,
                        .records_used = source.records_used,
                        .rng = rng,
                        .num_augmentations = source.num_augmentations,
                        .first_augmentation = source.first_augmentation,
                        .copies_before = source.copies_before,
                        .samples_per_slot = samples_per_slot});
  }
}

int Sampler::SourceAt(int64_t offset) const {
  return std::ranges::upper_bound(starts_, offset) - starts_.begin() - 1;
}

std::optional<Draw> Sampler::At(int64_t step, int global_sample) const {
  const int64_t offset = is_training_ ? global_sample : step * batch_samples_ + global_sample;
  if (offset >= starts_.back() || step < first_step_) return std::nullopt;
  const int s = SourceAt(offset);
  const Source& source = sources_[s];
  int64_t position = offset - starts_[s];
  if (is_training_) {
    position += source.position + (step - first_step_) * (starts_[s + 1] - starts_[s]);
  }
  const int64_t drawn = position - source.repeats_start;
  const int64_t place_in_order = source.records_used + drawn / source.repeats;
  const int64_t slot = source.order->RecordAt(place_in_order);
  Draw draw = {s, position, source.RecordIn(slot), (position - source.passes_start) / NumSlots(s),
               static_cast<int>(drawn % source.repeats)};
  if (source.num_augmentations == 0) return draw;
  // Each trip through the order takes the record's next turns, one for each repeat. The copies that
  // balancing makes of a record are a trip ahead of each other, so they differ too.
  int64_t trips = place_in_order / source.order->num_records();
  if (source.copies_before) trips += source.copies_before(slot);
  draw.augmentation =
      static_cast<int>((source.first_augmentation + trips * source.repeats + draw.repeat) %
                       source.num_augmentations);
  return draw;
}

int64_t Sampler::Substitute(const Draw& draw, int attempt) const {
  const Source& source = sources_[draw.source];
  const int64_t first = draw.position - draw.repeat;
  Rng rng = source.rng.Fork(kSubstitutes).Fork(draw.source).Fork(first).Fork(attempt);
  return source.RecordIn(rng.Below(source.order->num_records()));
}

Rng Sampler::TransformRng(const Draw& draw) const {
  return sources_[draw.source].rng.Fork(kTransforms).Fork(draw.source).Fork(draw.position);
}

Rng Sampler::FixedRng(uint64_t augmentation_seed, uint64_t record_identity, int augmentation) {
  return Rng(augmentation_seed).Fork(kFixedTransforms).Fork(record_identity).Fork(augmentation);
}

Rng Sampler::BatchRng(int64_t step, int rank) const {
  return rng_.Fork(kBatches).Fork(step).Fork(rank);
}

}  // namespace ladle
