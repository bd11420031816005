#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "ladle/loader.h"

namespace ladle {

struct BenchOptions {
  std::vector<std::string> addresses;
  std::string pipeline;
  client::LoaderOptions loader;
  double seconds = 10;
  // If above 0, reads this many batches however long that takes.
  int64_t steps = 0;
};

// `ladle bench`: reads a pipeline as fast as it comes and prints the speed.
absl::Status Bench(const BenchOptions& options);

}  // namespace ladle
