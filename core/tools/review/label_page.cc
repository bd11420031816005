#include "core/tools/review/label_page.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/tools/review/mask_review.h"

namespace ladle {
namespace {

// A class takes about 100 bytes of the page.
constexpr size_t kMaxClassesListed = 50'000;

bool HasOneLabelEach(const Review& review) {
  return !review.version.labels->format().is_variable();
}

ClassGallery GalleryOf(const Review& review, const PageOptions& options) {
  if (HasOneLabelEach(review)) {
    const TopLabels& labels = review.version.labels->top_labels();
    ClassGallery gallery(review.version.tally, options.classes, options.max_images);
    for (int64_t record = 0, end = labels.size(); record < end; ++record) {
      if (const TopLabel top = labels[record]; top.label >= 0) gallery.Offer(top, record);
    }
    return gallery;
  }
  Tally records = {std::vector<LabelCount>(review.version.tally.by_class.size())};
  for (const Review::Sighting& each : review.of_classes) records.Add(each.is);
  ClassGallery gallery(records, options.classes, options.max_images);
  for (const Review::Sighting& each : review.of_classes) gallery.Offer(each.is, each.record);
  return gallery;
}

void AddClasses(const Review& review, const PageOptions& options, Page& page) {
  const Tally& tally = review.version.tally;
  const ClassGallery gallery = GalleryOf(review, options);
  std::vector<int> classes = tally.BySize();
  const int64_t with_records = std::ssize(classes);
  for (int label = 0; label < std::ssize(tally.by_class); ++label) {
    if (tally.by_class[label].count == 0) classes.push_back(label);
  }
  const bool has_masks = review.version.labels->format().kind == v1::LABEL_KIND_MASKS;
  if (has_masks) page.note_on_classes = "Class 0 is not tinted, and what has no class is hatched. ";
  int64_t with_images = 0;
  for (const int label : classes) {
    const ClassGallery::Ends* const ends = gallery.Of(label);
    if (ends == nullptr && page.classes.size() >= kMaxClassesListed) continue;
    Page::Class& entry =
        page.classes.emplace_back(label, std::string(review.NameOf(label)), tally.by_class[label]);
    if (has_masks) entry.colour = OverlayColour(label);
    if (review.older) {
      const std::vector<LabelCount>& before = review.older->tally.by_class;
      entry.old_count = label < std::ssize(before) ? before[label].count : 0;
    }
    if (ends == nullptr) continue;
    entry.most = ends->most.Sorted();
    entry.least = ends->least.Sorted();
    if (!entry.least.empty()) ++with_images;
  }

  if (page.classes.size() < classes.size()) {
    absl::StrAppend(&page.note_on_classes, "Only ", page.classes.size(), " classes are listed. ");
  }
  if (with_images < with_records && options.classes.empty()) {
    absl::StrAppend(&page.note_on_classes, "Only ", with_images, " classes have images here: the ",
                    "largest and the least confident. For others, give --class or raise --images.");
  }
}

void AddChanges(const Review& review, const Review::Version& older, const PageOptions& options,
                Page& page) {
  const Changes& changes = review.changes;
  page.title = absl::StrCat(review.dataset, ": from ", older.name, " to ", review.version.name);
  page.figures.insert(page.figures.end(), {{"changed class", changes.changed_class},
                                           {"kept their class", changes.same_class},
                                           {"newly scored", changes.newly_scored},
                                           {"dropped", changes.dropped}});
  page.histograms.push_back({older.name, older.tally.histogram});
  const auto list_changes = [&](OfferChange offer) {
    for (const auto& [record, is, was] : review.of_changes) offer(record, was, is);
    if (!HasOneLabelEach(review)) return;
    const TopLabels& before = older.labels->top_labels();
    const TopLabels& after = review.version.labels->top_labels();
    for (int64_t record = 0, end = after.size(); record < end; ++record) {
      offer(record, before[record], after[record]);
    }
  };
  int64_t shown = 0;
  for (const ShownFlow& change :
       PickChanges(list_changes, changes.flows, options.classes, options.max_images / 4)) {
    page.changes.push_back({change, std::string(review.NameOf(change.flow.from)),
                            std::string(review.NameOf(change.flow.to))});
    shown += std::ssize(change.examples);
  }
  if (shown == changes.changed_class || !HasOneLabelEach(review)) return;
  page.note_on_changes =
      absl::StrCat("These are ", shown, " of the ", changes.changed_class, " records that changed ",
                   "class, from the largest flows. `ladle labels diff --export` lists them all.");
}

}  // namespace

Page PageOf(const Review& review, const PageOptions& options) {
  const Tally& tally = review.version.tally;
  const auto empty = std::ranges::count(tally.by_class, 0, &LabelCount::count);
  Page page = {absl::StrCat(review.dataset, ": ", review.version.name)};
  const TopLabels& labels = review.version.labels->top_labels();
  int64_t labeled = 0;
  for (int64_t record = 0, end = labels.size(); record < end; ++record) {
    labeled += labels[record].label >= 0 ? 1 : 0;
  }
  page.unit = {review.unit().one, review.unit().many};
  page.figures = {{"with a label", labeled},
                  {"without one", labels.size() - labeled},
                  {"mean confidence", tally.all.mean_confidence()},
                  {"empty classes", empty}};
  if (!HasOneLabelEach(review)) page.figures.emplace_back(review.unit().many, tally.all.count);
  page.histograms.push_back({review.version.name, tally.histogram});
  AddClasses(review, options, page);
  if (review.older) AddChanges(review, *review.older, options, page);
  return page;
}

}  // namespace ladle
