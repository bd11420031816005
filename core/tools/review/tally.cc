#include "core/tools/review/tally.h"

#include <algorithm>
#include <tuple>

#include "absl/container/flat_hash_map.h"

namespace ladle {

Tally Tally::Of(const TopLabels& labels, int num_classes) {
  Tally tally = {std::vector<LabelCount>(num_classes)};
  for (int64_t record = 0, end = labels.size(); record < end; ++record) {
    if (const TopLabel top = labels[record]; top.label >= 0) tally.Add(top);
  }
  return tally;
}

void Tally::Add(TopLabel label) {
  by_class[label.label].Add(label.confidence);
  all.Add(label.confidence);
  ++histogram[ConfidenceBin(label.confidence)];
}

std::vector<int> Tally::BySize() const {
  std::vector<int> classes;
  for (int label = 0; label < std::ssize(by_class); ++label) {
    if (by_class[label].count > 0) classes.push_back(label);
  }
  std::ranges::stable_sort(classes, {}, [this](int label) { return -by_class[label].count; });
  return classes;
}

Changes Changes::Between(const TopLabels& older, const TopLabels& newer) {
  Changes changes;
  absl::flat_hash_map<std::pair<int, int>, int64_t> flows;
  for (int64_t record = 0, end = newer.size(); record < end; ++record) {
    const TopLabel was = older[record];
    const TopLabel is = newer[record];
    if (was.label < 0 || is.label < 0) {
      if (is.label >= 0) ++changes.newly_scored;
      if (was.label >= 0) ++changes.dropped;
      continue;
    }
    changes.before.Add(was.confidence);
    changes.after.Add(is.confidence);
    if (is.confidence > was.confidence) ++changes.more_confident;
    if (is.confidence < was.confidence) ++changes.less_confident;
    ++(was.label == is.label ? changes.same_class : changes.changed_class);
    if (was.label != is.label) ++flows[{was.label, is.label}];
  }
  changes.flows.reserve(flows.size());
  for (const auto& [ends, count] : flows) changes.flows.push_back({ends.first, ends.second, count});
  std::ranges::sort(changes.flows, {},
                    [](const Flow& flow) { return std::tuple(-flow.count, flow.from, flow.to); });
  return changes;
}

}  // namespace ladle
