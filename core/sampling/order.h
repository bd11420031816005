#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "core/base/random.h"
#include "core/sampling/runs.h"

namespace ladle {

struct OrderOptions {
  bool shuffle = true;
  // Both above 0 for the windowed order, or both 0 for a uniform shuffle.
  int64_t window_records = 0;
  int64_t cycle_length = 0;
  // Above 1 for shuffled runs, which excludes the windowed order.
  int64_t run_length = 0;
};

// Which record stands at each position of a source's endless stream. Every pass holds each record
// once, and no position costs more than another. Thread-safe.
class Order {
 public:
  // At least one shard must have a record.
  Order(const std::vector<int64_t>& shard_sizes, const OrderOptions& options, Rng rng,
        Lanes lanes = {});

  const OrderOptions& options() const { return options_; }

  int64_t num_records() const { return num_records_; }
  int64_t RecordAt(int64_t position) const;

 private:
  struct Shard {
    int64_t first_record;
    int64_t size;
  };
  // One pass's shards in shuffled order, in groups of cycle_length that are read together.
  struct ShardOrder {
    int64_t pass;
    std::vector<Shard> shards;
    std::vector<int64_t> group_starts;
  };

  std::shared_ptr<const ShardOrder> ShardOrderOf(int64_t pass) const;
  int64_t InterleavedAt(const ShardOrder& order, int64_t offset) const;

  const OrderOptions options_;
  const Rng rng_;
  const Lanes lanes_;
  std::vector<Shard> shards_;
  int64_t num_records_ = 0;
  mutable absl::Mutex mu_;
  // By the pass's parity, since batches in flight straddle the end of a pass.
  mutable std::array<std::shared_ptr<const ShardOrder>, 2> recent_ ABSL_GUARDED_BY(mu_);
};

}  // namespace ladle
