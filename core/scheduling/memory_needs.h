#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/batch/batch_maker.h"

namespace ladle {

// The bytes that serving one rank takes, known before any is spent.
struct MemoryNeeds {
  static absl::StatusOr<MemoryNeeds> Of(const BatchMaker& maker, bool shares_memory = false);

  // One batch, with its rows, its header and every array that `batch_transforms` make on the way.
  size_t batch = 0;
  // A stream's plan, ops and tables, and its call in the transport.
  size_t state = 0;
  // If memory is shared: the part of `batch` that the client maps.
  std::optional<size_t> shared_file;
};

// The most that reading a request's YAML takes, and that building its pipeline does.
size_t BytesToParse(std::string_view yaml);
size_t BytesToBuild(const v1::Pipeline& spec);

}  // namespace ladle
