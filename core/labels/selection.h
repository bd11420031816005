#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/labels/top_labels.h"
#include "core/sampling/permutation.h"
#include "ladle/v1/labels.pb.h"
#include "ladle/v1/selection.pb.h"

namespace ladle {

// Checks what can be checked without the labels. `num_classes` is 0 if it is not known.
absl::Status CheckRules(const v1::Labels& rules, int num_classes);

// The least confidence that `rules` want of a label of this class. They must have passed that
// check. It is a float32, as confidences are, since a limit of 0.3 must keep a confidence of 0.3.
inline float MinConfidenceOf(const v1::Labels& rules, int label) {
  if (rules.min_confidence().empty()) return 0;
  return static_cast<float>(rules.min_confidence(rules.min_confidence_size() == 1 ? 0 : label));
}

// The records that a source keeps, in slots: first each of them once, in stored order, then the
// repeats that balance or weigh the classes. Immutable.
class Selection {
 public:
  // Exactly these records, which must be in rising order.
  explicit Selection(std::vector<uint32_t> records);
  // `num_classes` is 0 if it is not known.
  static absl::StatusOr<Selection> Make(const TopLabels& labels, const v1::Labels& rules,
                                        int num_classes);
  // The same, as if there were no records but those that this selection keeps.
  absl::StatusOr<Selection> Narrow(const TopLabels& labels, const v1::Labels& rules,
                                   int num_classes) const;

  bool Keeps(int64_t record) const;

  int64_t num_slots() const { return report_.pass_records(); }
  int64_t RecordAt(int64_t slot) const;
  // Numbers the slots that hold the same record, from 0.
  int64_t CopyAt(int64_t slot) const;
  // The slots in runs that an order may treat as it would the dataset's shards.
  std::vector<int64_t> RunSizes(const std::vector<int64_t>& shard_sizes) const;

  const v1::SelectionReport& report() const { return report_; }

 private:
  struct ShortClass {
    // Among all classes' repeats.
    int64_t first_repeat;
    // The most confident first.
    std::vector<uint32_t> records;
  };

  Selection() = default;

  // For a slot after the kept records: its class, and which of that class's repeats it is.
  std::pair<const ShortClass&, int64_t> RepeatAt(int64_t slot) const;

  std::vector<uint32_t> kept_;
  std::vector<ShortClass> short_classes_;
  // So that no run of slots is all of one class.
  Permutation repeat_order_{1, Rng(0)};
  v1::SelectionReport report_;
};

}  // namespace ladle
