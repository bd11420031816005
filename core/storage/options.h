#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "core/storage/cache.h"
#include "core/storage/file.h"

namespace ladle {

// What users choose about storage.
struct StorageSettings {
  // Empty to keep nothing between starts.
  std::string cache_dir = {};
};

// The bytes that all datasets together may still spend on decoded images.
using DecodedBudget = std::atomic<int64_t>;

// What all datasets of one server share.
struct StorageOptions {
  static StorageOptions ForWorkers(const StorageSettings& settings, int workers) {
    // Indexing waits for the disk far more than it computes.
    return {.cache = Cache(settings.cache_dir), .index_threads = std::clamp(workers, 8, 32)};
  }

  Cache cache = Cache("");
  std::shared_ptr<DescriptorBudget> descriptors =
      std::make_shared<DescriptorBudget>(DescriptorBudget::DefaultLimit());
  // Shards indexed at a time.
  int index_threads = 1;
  std::shared_ptr<DecodedBudget> decoded_budget = std::make_shared<DecodedBudget>(0);
};

}  // namespace ladle
