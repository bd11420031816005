#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "core/fields/field.h"
#include "ladle/v1/plan.pb.h"

namespace ladle {

// Memory straight from the operating system, and back to it on destruction, so that a closed stream
// leaves none behind in the allocator. Throws std::bad_alloc.
class BatchMemory {
 public:
  explicit BatchMemory(size_t bytes);
  BatchMemory(const BatchMemory&) = delete;
  BatchMemory& operator=(const BatchMemory&) = delete;
  ~BatchMemory();

  uint8_t* data() const { return data_; }

 private:
  size_t bytes_;
  uint8_t* data_;
};

// Seconds of worker time.
struct StageTimes {
  double read = 0;
  double decode = 0;
  double transform = 0;
};

struct SkippedRecord {
  int source;
  int64_t record;
  absl::Status cause;
};

// What is known about one row besides its pixels. As constructed, it describes padding.
struct Row {
  int source = -1;
  int64_t index = -1;

  // Under `pad_batch`, the size of each of its images, by the field's name and the draw.
  std::map<std::pair<std::string_view, int>, Size> sizes;

  // These two are kept in the first of a sample's rows.
  std::vector<SkippedRecord> skipped;
  StageTimes times;

  bool valid() const { return index >= 0; }
};

// One rank's slice of one step. Workers fill different rows at the same time.
struct Batch {
  Batch(size_t bytes, int row_count) : memory(bytes), rows(row_count) {}

  int64_t step = 0;
  BatchMemory memory;
  std::vector<Row> rows;

  // Once it is complete: its fields, the time that they took, the header, and the bytes of each
  // chunked tensor.
  Fields fields;
  double seconds_to_complete = 0;
  v1::BatchHeader header;
  std::vector<std::string_view> payloads;
};

}  // namespace ladle
