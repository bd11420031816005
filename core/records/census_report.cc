#include "core/records/census_report.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/choices.h"
#include "core/base/status.h"

namespace ladle {
namespace {

constexpr size_t kShownClasses = 20;
constexpr size_t kShownSizes = 3;
constexpr int kBarWidth = 30;

using Classes = std::map<int64_t, Census::Class>;
using Class = Classes::value_type;
using IdsByName = std::map<std::string, int64_t, std::less<>>;

std::string Spread(const std::map<int, int64_t>& counts, int64_t total) {
  auto median = counts.begin();
  for (int64_t seen = median->second; 2 * seen < total; seen += median->second) ++median;
  return absl::StrCat(counts.begin()->first, " to ", counts.rbegin()->first, ", median ",
                      median->first);
}

std::string DescribeImages(const Dataset& dataset, const Census& census) {
  std::map<int, int64_t> heights;
  std::map<int, int64_t> widths;
  int64_t total = 0;
  std::vector<std::pair<std::pair<int, int>, int64_t>> sizes(census.sizes.begin(),
                                                             census.sizes.end());
  for (const auto& [size, count] : sizes) {
    heights[size.first] += count;
    widths[size.second] += count;
    total += count;
  }
  std::ranges::stable_sort(sizes, std::greater(), [](const auto& size) { return size.second; });
  sizes.resize(std::min(sizes.size(), kShownSizes));
  const auto format_size = [](std::string* out, const auto& size) {
    absl::StrAppend(out, size.first.first, "x", size.first.second, " (", size.second, ")");
  };
  std::string text =
      absl::StrCat("  formats: ", absl::StrJoin(census.formats, ", ", absl::PairFormatter(" ")),
                   "\n  heights: ", Spread(heights, total), "\n  widths: ", Spread(widths, total),
                   "\n  commonest sizes: ", absl::StrJoin(sizes, ", ", format_size), "\n");
  if (census.turned > 0) {
    const bool applied = dataset.image_settings().apply_exif_orientation;
    absl::StrAppend(
        &text, "  with an EXIF orientation: ", census.turned,
        applied ? ", turned upright\n" : ", left as stored (see apply_exif_orientation)\n");
  }
  if (census.with_stray_bytes > 0) {
    absl::StrAppend(&text, "  with harmless stray bytes: ", census.with_stray_bytes, "\n");
  }
  return text;
}

std::string Histogram(const Classes& classes, bool all_classes) {
  std::vector<const Class*> shown;
  shown.reserve(classes.size());
  for (const Class& each : classes) shown.push_back(&each);
  const auto count_of = [](const Class* each) { return each->second.count; };
  const int64_t most = count_of(std::ranges::max(shown, {}, count_of));
  std::string text;
  if (!all_classes && shown.size() > kShownClasses) {
    std::ranges::stable_sort(shown, std::greater(), count_of);
    shown.erase(shown.begin() + kShownClasses / 2, shown.end() - kShownClasses / 2);
    text = "    the commonest and the rarest; --all-classes shows all\n";
  }
  for (const Class* each : shown) {
    const auto& [label, tally] = *each;
    const std::string bar((tally.count * kBarWidth + most - 1) / most, '#');
    absl::StrAppendFormat(
        &text, "  %7d %9d  %s\n", label, tally.count,
        tally.name.empty() ? bar : absl::StrFormat("%-*s  %s", kBarWidth, bar, Quoted(tally.name)));
  }
  return text;
}

std::string DescribeLabels(const Dataset& dataset, const Census& census, bool all_classes) {
  if (census.classes.empty()) return absl::StrCat("  labels: none; ", dataset.probe().keys, "\n");
  std::string text = absl::StrCat("  labels: ", census.classes.size(), " classes, stored as ",
                                  StoredLabelRange(census));
  if (const int offset = dataset.spec().label_offset()) {
    absl::StrAppend(&text, ", with label_offset ", offset);
  }
  if (census.without_label > 0) {
    absl::StrAppend(&text, "; records without a label: ", census.without_label);
  }
  if (census.not_one_label > 0) {
    absl::StrAppend(&text, "; records with several or an empty list: ", census.not_one_label);
  }
  absl::StrAppend(&text, "\n", Histogram(census.classes, all_classes));
  const std::vector<std::string>& names = dataset.source().class_names;
  std::vector<std::string> empty;
  for (int64_t label = 0; label < std::ssize(names); ++label) {
    if (!census.classes.contains(label)) empty.push_back(names[label]);
  }
  if (!empty.empty())
    absl::StrAppend(&text, "  classes without an image: ", QuotedList(empty), "\n");
  return text;
}

std::string DescribeObjects(const Census& census, const IdsByName* label_map, bool all_classes) {
  Classes classes = label_map == nullptr ? census.object_classes : Classes();
  std::vector<std::string> unknown;
  int64_t without_class = 0;
  for (const auto& [name, count] : census.object_names) {
    if (label_map != nullptr && label_map->contains(name)) {
      classes.try_emplace(label_map->at(name), Census::Class{0, name}).first->second.count += count;
    } else if (label_map != nullptr || census.object_classes.empty()) {
      unknown.push_back(name);
      without_class += count;
    }
  }
  int64_t total = without_class;
  for (const Class& each : classes) total += each.second.count;
  std::string text = absl::StrCat("  objects: ", total, ", in ", classes.size(), " classes\n",
                                  classes.empty() ? "" : Histogram(classes, all_classes));
  if (unknown.empty()) return text;
  return absl::StrCat(text,
                      label_map != nullptr
                          ? "  objects whose names the label map lacks: "
                          : "  objects that have only names, and need decoder.label_map: ",
                      without_class, ", named ", QuotedList(unknown), "\n");
}

}  // namespace

std::string DescribeCensus(const Dataset& dataset, const Census& census, bool all_classes,
                           const IdsByName* label_map) {
  if (census.sizes.empty()) return "";
  const bool has_objects = !census.object_classes.empty() || !census.object_names.empty();
  std::string text = DescribeImages(dataset, census);
  if (!has_objects || !census.classes.empty()) text += DescribeLabels(dataset, census, all_classes);
  if (has_objects) text += DescribeObjects(census, label_map, all_classes);
  return text;
}

std::string StoredLabelRange(const Census& census) {
  return absl::StrCat(census.classes.begin()->first, " to ", census.classes.rbegin()->first);
}

}  // namespace ladle
