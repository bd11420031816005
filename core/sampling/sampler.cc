#include "core/sampling/sampler.h"

#include <algorithm>

namespace ladle {
namespace {

enum Purpose : uint64_t { kOrder, kSubstitutes, kTransforms, kBatches };

}  // namespace

Sampler::Sampler(const SamplerOptions& options)
    : batch_samples_(options.batch_samples), is_training_(options.is_training), rng_(options.seed) {
  for (const SamplerOptions::Source& source : options.sources) {
    const Rng rng = rng_.Fork(kOrder).Fork(orders_.size());
    orders_.push_back(std::make_unique<Order>(source.shard_sizes, options.order, rng));
    starts_.push_back(starts_.back() +
                      (is_training_ ? source.samples : orders_.back()->num_records()));
  }
}

int Sampler::SourceAt(int64_t offset) const {
  return std::ranges::upper_bound(starts_, offset) - starts_.begin() - 1;
}

std::optional<Draw> Sampler::At(int64_t step, int global_sample) const {
  const int64_t offset = is_training_ ? global_sample : step * batch_samples_ + global_sample;
  if (offset >= starts_.back()) return std::nullopt;
  const int source = SourceAt(offset);
  int64_t position = offset - starts_[source];
  if (is_training_) position += step * (starts_[source + 1] - starts_[source]);
  return Draw{source, position, orders_[source]->RecordAt(position)};
}

int64_t Sampler::Substitute(const Draw& draw, int attempt) const {
  Rng rng = rng_.Fork(kSubstitutes).Fork(draw.source).Fork(draw.position).Fork(attempt);
  return rng.Below(orders_[draw.source]->num_records());
}

Rng Sampler::TransformRng(const Draw& draw) const {
  return rng_.Fork(kTransforms).Fork(draw.source).Fork(draw.position);
}

Rng Sampler::BatchRng(int64_t step, int rank) const {
  return rng_.Fork(kBatches).Fork(step).Fork(rank);
}

}  // namespace ladle
