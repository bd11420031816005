// A record's objects, whatever format they are stored in.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/data/dataset.h"
#include "core/render/scene.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

// In one record, and in one row.
inline constexpr int kMaxObjects = 10000;

// The objects that a row has room for.
inline int ObjectSlots(const v1::Detection& detection) {
  return detection.has_max_num_instances() ? detection.max_num_instances() : 100;
}

// Points into the record's bytes.
struct StoredObject {
  // In the image's pixels.
  Box box;
  // May be kNoClass, with a label map.
  int64_t class_id;
  // Empty if the record has none.
  std::string_view class_name = {};
  float area;
  float score = 1;
  bool is_crowd = false;
  // A PNG, or a shape as core/data/shapes.h has it; read only with `include_mask`.
  std::string_view mask = {};
  // False if `skip_crowd` or `min_score` drops it.
  bool is_wanted = true;
};

}  // namespace ladle
