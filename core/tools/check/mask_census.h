#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/targets/segmentation/stored_masks.h"
#include "core/tools/check/census.h"

namespace ladle {

// Counts the pixels of each class in a dataset's masks. Several threads may call Count() at once;
// the rest is for afterwards.
class MaskCensus {
 public:
  // `dataset` must outlive it.
  MaskCensus(const Dataset& dataset, int ignore_label);

  // Why the dataset's settings let no mask be read, if so.
  const absl::Status& status() const { return masks_.status(); }
  // Returns why the record's mask cannot be read, if so. `finding` is of a sound record.
  absl::Status Count(const Finding& finding);

  // One more than the greatest class; 0 if no pixel has one.
  int num_classes() const;
  // Indented lines, as in DescribeCensus().
  std::string Describe(bool all_classes) const;

 private:
  struct Tally {
    int64_t pixels = 0;
    int64_t masks = 0;
  };

  const int ignore_label_;
  const absl::StatusOr<StoredMasks> masks_;
  absl::Mutex mu_;
  std::map<int, Tally> classes_;
  int64_t ignored_ = 0;
  int64_t pixels_ = 0;
};

}  // namespace ladle
