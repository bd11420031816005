// Counts of one version's labels, and of the changes between two.

#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/labels/confidence_bins.h"
#include "core/labels/top_labels.h"

namespace ladle {

// Some labels, and how confident they are.
struct LabelCount {
  void Add(float confidence, int64_t times = 1) {
    count += times;
    total_confidence += 1.0 * confidence * times;
  }
  double mean_confidence() const { return count == 0 ? 0 : total_confidence / count; }

  int64_t count = 0;
  double total_confidence = 0;
};

// A record may add any number of labels to it.
struct Tally {
  static Tally Of(const TopLabels& labels, int num_classes);
  void Add(TopLabel label, int64_t times = 1);

  // The classes that have labels, the largest first and then by number.
  std::vector<int> BySize() const;

  std::vector<LabelCount> by_class;
  LabelCount all = {};
  std::array<int64_t, kConfidenceBins> histogram = {};
};

// The labels that went from one class to another.
struct Flow {
  int from = 0;
  int to = 0;
  int64_t count = 0;
};

// By the classes that they went from and to.
using FlowCounts = absl::flat_hash_map<std::pair<int, int>, int64_t>;

struct Changes {
  // Both have a label or none for the same records.
  static Changes Between(const TopLabels& older, const TopLabels& newer);
  // Counts what has become of one label, of which either side may be none, and adds to `counts`.
  void Add(TopLabel was, TopLabel is, int64_t times, FlowCounts& counts);
  void SetFlows(const FlowCounts& counts);

  int64_t same_class = 0;
  int64_t changed_class = 0;
  int64_t newly_scored = 0;
  int64_t dropped = 0;
  // These four are of the records that have a label in both.
  LabelCount before;
  LabelCount after;
  int64_t more_confident = 0;
  int64_t less_confident = 0;
  // The largest first, and then by their classes.
  std::vector<Flow> flows;
};

}  // namespace ladle
