#include "core/labels/selection.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>

#include "core/base/portable_math.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/labels/confidence_bins.h"

namespace ladle {
namespace {

// These keep a description far below every client's message limit.
constexpr int kMaxClassesCounted = 1 << 15;
constexpr int kMaxEmptyClassesNamed = 1000;
// Enough to spread the repeats, however small the shards are.
constexpr int64_t kMaxRunsOfRepeats = 1 << 16;
// The most that `balance` can make of 2^32 records, and far from overflowing.
constexpr double kMaxPassRecords = 0x1p32 * kMaxClasses;

absl::StatusOr<int> CountClasses(const TopLabels& labels, int num_classes) {
  const int limit = num_classes > 0 ? num_classes : kMaxClasses;
  int highest = 0;
  for (int64_t record = 0; record < labels.size(); ++record) {
    highest = std::max(highest, labels[record].label);
    if (highest >= limit) {
      return absl::DataLossError(absl::StrCat("index ", record, " has class ", highest,
                                              ", which is outside 0 to ", limit - 1,
                                              "; check num_classes and label_offset"));
    }
  }
  return num_classes > 0 ? num_classes : highest + 1;
}

// One for each class. They are float32, as the confidences are, since a limit of 0.3 must keep a
// record whose confidence is 0.3.
std::vector<float> LimitsByClass(std::span<const double> given, int num_classes, float fallback) {
  std::vector<float> limits(given.begin(), given.end());
  limits.resize(num_classes, limits.empty() ? fallback : float{limits[0]});
  return limits;
}

// How many classes `min_confidence` or `max_confidence` lists; 0 if neither is a list.
int ClassesInLimits(const v1::Labels& rules) {
  if (rules.min_confidence_size() > 1) return rules.min_confidence_size();
  return rules.max_confidence_size() > 1 ? rules.max_confidence_size() : 0;
}

absl::Status CheckLimits(std::string_view name, std::span<const double> limits, int num_classes) {
  for (const double limit : limits) LADLE_RETURN_IF_ERROR(CheckRange(name, limit, kProbability));
  if (limits.size() <= 1 || num_classes == 0 || std::ssize(limits) == num_classes) {
    return absl::OkStatus();
  }
  return Invalid(name, " has ", limits.size(), " values; give one, or one for each of the ",
                 num_classes, " classes");
}

absl::Status CheckConfidenceLimits(const v1::Labels& rules, int num_classes) {
  if (num_classes == 0) num_classes = ClassesInLimits(rules);
  LADLE_RETURN_IF_ERROR(CheckLimits("min_confidence", rules.min_confidence(), num_classes));
  LADLE_RETURN_IF_ERROR(CheckLimits("max_confidence", rules.max_confidence(), num_classes));
  const int count = std::max(ClassesInLimits(rules), 1);
  const std::vector<float> lowest = LimitsByClass(rules.min_confidence(), count, 0);
  const std::vector<float> highest = LimitsByClass(rules.max_confidence(), count, 1);
  for (int label = 0; label < count; ++label) {
    if (lowest[label] <= highest[label]) continue;
    return Invalid("min_confidence, ", lowest[label], ", is above max_confidence, ", highest[label],
                   count > 1 ? absl::StrCat(", for class ", label) : "");
  }
  return absl::OkStatus();
}

// The records whose confidence is within the limits, grouped by class.
struct Candidates {
  std::vector<uint32_t> records;
  std::vector<std::span<uint32_t>> by_class;
};

Candidates GatherCandidates(const TopLabels& labels, const v1::Labels& rules, int num_classes,
                            v1::SelectionReport& report) {
  const std::vector<float> lowest = LimitsByClass(rules.min_confidence(), num_classes, 0);
  const std::vector<float> highest = LimitsByClass(rules.max_confidence(), num_classes, 1);
  // Rounding in a teacher's softmax can give a little more than 1, which a limit of 1 must keep.
  const auto is_above = [&](TopLabel top) {
    return std::min(top.confidence, 1.F) > highest[top.label];
  };
  const auto passes = [&](TopLabel top) {
    return top.label >= 0 && top.confidence >= lowest[top.label] && !is_above(top);
  };

  std::vector<int64_t> histogram(kConfidenceBins);
  std::vector<uint32_t> counts(num_classes);
  int64_t above = 0;
  for (int64_t record = 0; record < labels.size(); ++record) {
    const TopLabel top = labels[record];
    if (top.label < 0) continue;
    ++histogram[ConfidenceBin(top.confidence)];
    if (passes(top)) ++counts[top.label];
    if (is_above(top)) ++above;
  }
  const int64_t scored = std::reduce(histogram.begin(), histogram.end());
  const int64_t passed = std::reduce(counts.begin(), counts.end(), int64_t{0});
  report.mutable_confidence_histogram()->Assign(histogram.begin(), histogram.end());
  report.set_unscored(labels.size() - scored);
  report.set_below_confidence(scored - passed - above);
  report.set_above_confidence(above);

  Candidates candidates = {std::vector<uint32_t>(passed), {}};
  for (uint32_t start = 0; uint32_t& count : counts) {
    candidates.by_class.push_back(std::span(candidates.records).subspan(start, count));
    start += std::exchange(count, 0);
  }
  for (int64_t record = 0; record < labels.size(); ++record) {
    const TopLabel top = labels[record];
    if (passes(top)) candidates.by_class[top.label][counts[top.label]++] = record;
  }
  return candidates;
}

// Narrows `records` to the `count` with the lowest keys.
template <typename Key>
void KeepLowest(std::span<uint32_t>& records, size_t count, Key key) {
  if (records.size() <= count) return;
  std::ranges::nth_element(records, records.begin() + count, {}, key);
  records = records.first(count);
}

std::vector<uint32_t> InStoredOrder(Candidates candidates, int64_t num_records) {
  std::vector<bool> is_kept(num_records);
  for (const std::span<uint32_t> records : candidates.by_class) {
    for (const uint32_t record : records) is_kept[record] = true;
  }
  std::vector<uint32_t> kept = std::move(candidates.records);
  kept.clear();
  for (int64_t record = 0; record < num_records; ++record) {
    if (is_kept[record]) kept.push_back(record);
  }
  kept.shrink_to_fit();
  return kept;
}

void ReportClasses(const Candidates& candidates, v1::SelectionReport& report) {
  for (int label = 0; const std::span<uint32_t> records : candidates.by_class) {
    report.set_kept(report.kept() + std::ssize(records));
    if (candidates.by_class.size() <= kMaxClassesCounted) report.add_kept_per_class(records.size());
    if (records.empty()) {
      report.set_num_empty_classes(report.num_empty_classes() + 1);
      if (report.empty_classes_size() < kMaxEmptyClassesNamed) report.add_empty_classes(label);
    }
    ++label;
  }
  report.set_over_class_limit(std::ssize(candidates.records) - report.kept());
}

// How many slots of a pass each class gets, which is never fewer than its records. Balancing fills
// classes up towards `full`.
absl::StatusOr<std::vector<int64_t>> SlotsByClass(const Candidates& candidates,
                                                  const v1::Labels& rules, int64_t full) {
  const auto weight = [&](size_t label) {
    return rules.class_weights().empty() ? 1 : rules.class_weights(static_cast<int>(label));
  };
  double lightest = std::numeric_limits<double>::infinity();
  for (size_t label = 0; label < candidates.by_class.size(); ++label) {
    if (!candidates.by_class[label].empty()) lightest = std::min(lightest, weight(label));
  }
  const double power = rules.balance() ? 1 : rules.balance_power();
  std::vector<int64_t> slots(candidates.by_class.size());
  double total = 0;
  for (size_t label = 0; label < slots.size(); ++label) {
    const auto records = static_cast<double>(candidates.by_class[label].size());
    if (records == 0) continue;
    auto balanced = static_cast<double>(full);
    if (power != 1) balanced = records * portable::Exp(power * portable::Log(balanced / records));
    const double wanted = std::round(balanced * (weight(label) / lightest));
    total += wanted;
    if (total > kMaxPassRecords) {
      return Invalid("class_weights: the lightest, ", lightest, ", is so far below the others ",
                     "that a pass would never end; give 0 to drop a class");
    }
    slots[label] = static_cast<int64_t>(wanted);
  }
  return slots;
}

absl::Status NothingKept(const TopLabels& labels, const v1::SelectionReport& report) {
  const int64_t below = report.below_confidence();
  const int64_t above = report.above_confidence();
  if (below == 0 && above == 0) return Invalid("keeps no record: none has a label");
  if (below > 0 && above > 0) {
    return Invalid("keeps no record: ", below, " labels are below min_confidence, and the other ",
                   above, " are above max_confidence");
  }
  float lowest = 1;
  float highest = 0;
  for (int64_t record = 0; record < labels.size(); ++record) {
    if (labels[record].label < 0) continue;
    lowest = std::min(lowest, labels[record].confidence);
    highest = std::max(highest, labels[record].confidence);
  }
  if (above > 0) {
    return Invalid("keeps no record: all ", above, " labels are above max_confidence, and the ",
                   "lowest confidence is ", lowest);
  }
  return Invalid("keeps no record: all ", below, " labels are below min_confidence, and the ",
                 "highest confidence is ", highest);
}

}  // namespace

absl::Status CheckRules(const v1::Labels& rules, int num_classes) {
  LADLE_RETURN_IF_ERROR(CheckConfidenceLimits(rules, num_classes));
  if (rules.has_per_class()) LADLE_RETURN_IF_ERROR(CheckRange("per_class", rules.per_class(), {1}));
  if (rules.has_subset_per_class()) {
    LADLE_RETURN_IF_ERROR(CheckRange("subset_per_class", rules.subset_per_class(), {1}));
  } else if (rules.subset_seed() != 0) {
    return Invalid("subset_seed needs subset_per_class");
  }
  if (rules.has_balance_power()) {
    if (rules.balance()) return Invalid("`balance` is balance_power 1; give one of the two");
    LADLE_RETURN_IF_ERROR(CheckRange("balance_power", rules.balance_power(), {0, 1}));
  }
  for (const double weight : rules.class_weights()) {
    LADLE_RETURN_IF_ERROR(CheckRange("class_weights", weight, {}));
  }
  if (!rules.class_weights().empty() && num_classes > 0 &&
      rules.class_weights_size() != num_classes) {
    return Invalid("class_weights has ", rules.class_weights_size(), " values; give one for each ",
                   "of the ", num_classes, " classes");
  }
  return CheckRange("num_classes", num_classes, {0, kMaxClasses});
}

absl::StatusOr<Selection> Selection::Make(const TopLabels& labels, const v1::Labels& rules,
                                          int num_classes) {
  LADLE_RETURN_IF_ERROR(CheckRange("the number of records", labels.size(), {0, UINT32_MAX}));
  if (num_classes == 0) num_classes = ClassesInLimits(rules);
  if (num_classes == 0) num_classes = rules.class_weights_size();
  LADLE_RETURN_IF_ERROR(CheckRules(rules, num_classes));
  LADLE_ASSIGN_OR_RETURN(num_classes, CountClasses(labels, num_classes));
  Selection selection;
  v1::SelectionReport& report = selection.report_;
  Candidates candidates = GatherCandidates(labels, rules, num_classes, report);
  if (candidates.records.empty()) return NothingKept(labels, report);

  const auto by_confidence = [&](uint32_t record) {
    return std::pair(-labels[record].confidence, record);
  };
  const auto by_chance = [rng = Rng(rules.subset_seed())](uint32_t record) {
    return rng.Fork(record).Bits();
  };
  int64_t target = 0;
  for (int label = 0; std::span<uint32_t>& records : candidates.by_class) {
    if (!rules.class_weights().empty() && rules.class_weights(label++) == 0) records = {};
    if (rules.has_per_class()) KeepLowest(records, rules.per_class(), by_confidence);
    if (rules.has_subset_per_class()) KeepLowest(records, rules.subset_per_class(), by_chance);
    target = std::max(target, std::ssize(records));
  }
  if (rules.has_per_class()) target = rules.per_class();
  if (rules.has_subset_per_class()) target = rules.subset_per_class();
  ReportClasses(candidates, report);
  if (report.kept() == 0)
    return Invalid("keeps no record: class_weights is 0 for all their classes");
  LADLE_ASSIGN_OR_RETURN(const std::vector<int64_t> slots, SlotsByClass(candidates, rules, target));

  int64_t repeats = 0;
  report.set_max_repeat_factor(1);
  for (int label = 0; const std::span<uint32_t> records : candidates.by_class) {
    const int64_t wanted = slots[label++];
    if (std::ssize(records) >= wanted) continue;
    std::ranges::sort(records, {}, by_confidence);
    selection.short_classes_.push_back({repeats, {records.begin(), records.end()}});
    repeats += wanted - std::ssize(records);
    report.set_max_repeat_factor(
        std::max(report.max_repeat_factor(), static_cast<double>(wanted) / records.size()));
  }
  if (repeats > 0) selection.repeat_order_ = Permutation(repeats, Rng(0));
  report.set_pass_records(report.kept() + repeats);
  if (repeats > 0 && slots.size() <= kMaxClassesCounted) {
    report.mutable_pass_records_per_class()->Assign(slots.begin(), slots.end());
  }
  selection.kept_ = InStoredOrder(std::move(candidates), labels.size());
  return selection;
}

Selection::Selection(std::vector<uint32_t> records) : kept_(std::move(records)) {
  report_.set_kept(std::ssize(kept_));
  report_.set_pass_records(std::ssize(kept_));
}

absl::StatusOr<Selection> Selection::Narrow(const TopLabels& labels, const v1::Labels& rules,
                                            int num_classes) const {
  TopLabels own = TopLabels::Blank(labels.format, labels.size());
  for (const uint32_t record : kept_) own.Set(record, labels[record]);
  LADLE_ASSIGN_OR_RETURN(Selection narrowed, Make(own, rules, num_classes));
  const int64_t others = labels.size() - std::ssize(kept_);
  narrowed.report_.set_unscored(narrowed.report_.unscored() - others);
  return narrowed;
}

bool Selection::Keeps(int64_t record) const { return std::ranges::binary_search(kept_, record); }

std::pair<const Selection::ShortClass&, int64_t> Selection::RepeatAt(int64_t slot) const {
  const int64_t repeat = repeat_order_(slot - std::ssize(kept_));
  const ShortClass& short_class =
      *std::prev(std::ranges::upper_bound(short_classes_, repeat, {}, &ShortClass::first_repeat));
  return {short_class, repeat - short_class.first_repeat};
}

int64_t Selection::RecordAt(int64_t slot) const {
  if (slot < std::ssize(kept_)) return kept_[slot];
  const auto [short_class, repeat] = RepeatAt(slot);
  return short_class.records[repeat % short_class.records.size()];
}

int64_t Selection::CopyAt(int64_t slot) const {
  if (slot < std::ssize(kept_)) return 0;
  const auto [short_class, repeat] = RepeatAt(slot);
  return 1 + repeat / std::ssize(short_class.records);
}

std::vector<int64_t> Selection::RunSizes(const std::vector<int64_t>& shard_sizes) const {
  std::vector<int64_t> sizes;
  auto start = kept_.begin();
  for (int64_t end = 0; const int64_t size : shard_sizes) {
    const auto stop = std::lower_bound(start, kept_.end(), end += size);
    sizes.push_back(stop - start);
    start = stop;
  }
  int64_t repeats = num_slots() - std::ssize(kept_);
  const int64_t run = std::max(std::ranges::max(sizes), repeats / kMaxRunsOfRepeats);
  for (; repeats > 0; repeats -= sizes.back()) sizes.push_back(std::min(run, repeats));
  return sizes;
}

}  // namespace ladle
