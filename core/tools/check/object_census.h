#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "core/data/label_map.h"
#include "core/data/object_layout.h"
#include "core/targets/objects/drawn_image.h"
#include "core/tools/check/census.h"

namespace ladle {

// What a dataset's records say of their objects, whatever pipeline reads them. Several threads may
// call Count() at once; the rest is for afterwards.
class ObjectCensus {
 public:
  explicit ObjectCensus(const Dataset& dataset) : layout_(dataset) {}

  // Returns why the record's objects cannot be read, if so. `finding` is of a sound record.
  absl::Status Count(const Finding& finding);

  // Likewise for their masks, if the record has any.
  absl::Status CheckMasks(const Finding& finding) const;

  // In any one record.
  int64_t most() const { return most_; }
  bool empty() const { return most_ == 0 && classes_.empty() && names_.empty(); }

  // Indented lines, as in DescribeCensus(). `label_map` numbers the objects by their names, and may
  // be null.
  std::string Describe(const LabelMap* label_map, bool all_classes) const;

 private:
  std::string DescribeClasses(const LabelMap* label_map, bool all_classes) const;

  absl::StatusOr<DrawnImage> DrawnOn(const Finding& finding) const;

  const ObjectLayout layout_;
  absl::Mutex mu_;
  // By stored class, and by name.
  Census::Classes classes_;
  std::map<std::string, int64_t> names_;
  int64_t most_ = 0;
  // The boxes that reach outside their image, and those of them that lie wholly outside.
  int64_t outside_ = 0;
  int64_t wholly_outside_ = 0;
  int64_t first_record_outside_ = INT64_MAX;
};

}  // namespace ladle
