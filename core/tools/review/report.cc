#include "core/tools/review/report.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"

namespace ladle {
namespace {

constexpr int kBarWidth = 40;
constexpr size_t kEmptyClassesNamed = 10;

double Percent(int64_t part, int64_t whole) { return whole == 0 ? 0 : 100.0 * part / whole; }

// "3 'cat'". Quoted() keeps a name from giving the terminal orders.
std::string ClassText(const Review& review, int label) {
  const std::string_view name = review.NameOf(label);
  return name.empty() ? absl::StrCat(label) : absl::StrCat(label, " ", Quoted(name));
}

std::string BinText(int bin) {
  return absl::StrFormat("%.2f-%.2f", 1.0 * bin / kConfidenceBins, (bin + 1.0) / kConfidenceBins);
}

template <typename Row, typename Describe>
void AppendRows(const std::vector<Row>& rows, size_t max_rows, Describe describe,
                std::string& text) {
  const size_t shown = std::min(rows.size(), max_rows);
  for (const Row& row : std::span(rows).first(shown)) text += describe(row);
  if (shown < rows.size()) {
    absl::StrAppendFormat(&text, "  and %d more, which --top 0 lists\n", rows.size() - shown);
  }
}

void AppendHistogram(const Review& review, std::string& text) {
  const Tally& tally = review.version.tally;
  absl::StrAppendFormat(&text, "\nConfidence: mean %.3f\n%11s %11s %9s\n",
                        tally.all.mean_confidence(), "", review.unit().many, "and above");
  const int64_t tallest = std::max<int64_t>(std::ranges::max(tally.histogram), 1);
  int64_t from_here = tally.all.count;
  for (int bin = 0; const int64_t count : tally.histogram) {
    const std::string bar((count * kBarWidth + tallest - 1) / tallest, '#');
    absl::StrAppendFormat(&text, "  %s %11d %8.1f%%%s%s\n", BinText(bin++), count,
                          Percent(from_here, tally.all.count), bar.empty() ? "" : "  ", bar);
    from_here -= count;
  }
}

void AppendEmptyClasses(const Review& review, std::string& text) {
  std::vector<std::string> named;
  int64_t empty = 0;
  for (int label = 0; const LabelCount& labels : review.version.tally.by_class) {
    if (labels.count == 0 && ++empty <= int64_t{kEmptyClassesNamed}) {
      named.push_back(ClassText(review, label));
    }
    ++label;
  }
  if (empty == 0) return;
  if (empty > std::ssize(named))
    named.push_back(absl::StrCat("and ", empty - named.size(), " more"));
  absl::StrAppend(&text, "Empty: ", absl::StrJoin(named, ", "), "\n");
}

void AppendShift(const Review& review, std::string& text) {
  const Changes& changes = review.changes;
  absl::StrAppendFormat(
      &text, "\nConfidence of the %s in both: mean %.3f -> %.3f; %d rose and %d fell\n",
      review.unit().many, changes.before.mean_confidence(), changes.after.mean_confidence(),
      changes.more_confident, changes.less_confident);
  absl::StrAppendFormat(&text, "%-11s %11s %11s\n", absl::StrCat("All ", review.unit().many),
                        "older", "newer");
  for (int bin = 0; bin < kConfidenceBins; ++bin) {
    const int64_t before = review.older->tally.histogram[bin];
    const int64_t after = review.version.tally.histogram[bin];
    absl::StrAppendFormat(&text, "  %s %11d %11d %+11d\n", BinText(bin), before, after,
                          after - before);
  }
}

}  // namespace

std::string DescribeLabels(const Review& review, size_t max_rows) {
  const Tally& tally = review.version.tally;
  std::string text;
  AppendHistogram(review, text);
  const std::vector<int> classes = tally.BySize();
  absl::StrAppendFormat(&text, "\nClasses: %d of %d have %s\n%11s %7s %11s  %s\n", classes.size(),
                        tally.by_class.size(), review.unit().many, review.unit().many, "share",
                        "confidence", "class");
  const auto describe = [&](int label) {
    const LabelCount& labels = tally.by_class[label];
    return absl::StrFormat("%11d %6.1f%% %11.3f  %s\n", labels.count,
                           Percent(labels.count, tally.all.count), labels.mean_confidence(),
                           ClassText(review, label));
  };
  AppendRows(classes, max_rows, describe, text);
  AppendEmptyClasses(review, text);
  return text;
}

std::string DescribeChanges(const Review& review, size_t max_rows) {
  const Changes& changes = review.changes;
  std::string text = absl::StrFormat(
      "\nFrom %s to %s\n%11d  same class\n%11d  changed class (%.1f%% of the %s in both)\n"
      "%11d  newly scored\n%11d  dropped\n",
      review.older->name, review.version.name, changes.same_class, changes.changed_class,
      Percent(changes.changed_class, changes.after.count), review.unit().many, changes.newly_scored,
      changes.dropped);
  AppendShift(review, text);
  if (changes.flows.empty()) return text;
  absl::StrAppendFormat(&text, "\nLargest flows\n%11s %10s  %s\n", review.unit().many, "of class",
                        "from -> to");
  const auto describe = [&](const Flow& flow) {
    return absl::StrFormat("%11d %9.1f%%  %s -> %s\n", flow.count,
                           Percent(flow.count, review.older->tally.by_class[flow.from].count),
                           ClassText(review, flow.from), ClassText(review, flow.to));
  };
  AppendRows(changes.flows, max_rows, describe, text);
  return text;
}

}  // namespace ladle
