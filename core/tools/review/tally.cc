#include "core/tools/review/tally.h"

#include <algorithm>
#include <tuple>

namespace ladle {

Tally Tally::Of(const TopLabels& labels, int num_classes) {
  Tally tally = {std::vector<LabelCount>(num_classes)};
  for (int64_t record = 0, end = labels.size(); record < end; ++record) {
    if (const TopLabel top = labels[record]; top.label >= 0) tally.Add(top);
  }
  return tally;
}

void Tally::Add(TopLabel label, int64_t times) {
  by_class[label.label].Add(label.confidence, times);
  all.Add(label.confidence, times);
  histogram[ConfidenceBin(label.confidence)] += times;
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
  FlowCounts counts;
  for (int64_t record = 0, end = newer.size(); record < end; ++record) {
    changes.Add(older[record], newer[record], 1, counts);
  }
  changes.SetFlows(counts);
  return changes;
}

void Changes::Add(TopLabel was, TopLabel is, int64_t times, FlowCounts& counts) {
  if (was.label < 0 || is.label < 0) {
    if (is.label >= 0) newly_scored += times;
    if (was.label >= 0) dropped += times;
    return;
  }
  before.Add(was.confidence, times);
  after.Add(is.confidence, times);
  if (is.confidence > was.confidence) more_confident += times;
  if (is.confidence < was.confidence) less_confident += times;
  (was.label == is.label ? same_class : changed_class) += times;
  if (was.label != is.label) counts[{was.label, is.label}] += times;
}

void Changes::SetFlows(const FlowCounts& counts) {
  flows.reserve(counts.size());
  for (const auto& [ends, count] : counts) flows.push_back({ends.first, ends.second, count});
  std::ranges::sort(flows, {},
                    [](const Flow& flow) { return std::tuple(-flow.count, flow.from, flow.to); });
}

}  // namespace ladle
