#include "core/tools/review/box_review.h"

#include <algorithm>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_format.h"
#include "core/base/status.h"
#include "core/storage/cache/read_plan.h"
#include "core/targets/objects/taught_objects.h"
#include "core/tools/explain/overlay.h"

namespace ladle {
namespace {

constexpr float kSameObjectIou = 0.5;
constexpr float kAlwaysDrawn = 0.5;

using Boxes = std::vector<ScoredBox>;

// Without a size or boxes for a record that has no label.
absl::StatusOr<BoxRow> ReadAndCount(Review::Version& version, int64_t record) {
  if (version.labels->top_labels()[record].label < 0) return BoxRow();
  LADLE_ASSIGN_OR_RETURN(BoxRow row, BoxRow::Read(*version.labels, record));
  for (const ScoredBox& box : row.boxes) version.tally.Add(box.top());
  return row;
}

// The dataset's `apply_exif_orientation` may have changed between the two teachers.
absl::Status TurnAlike(BoxRow& a, BoxRow& b, const Dataset& dataset, int64_t record) {
  if (a.boxes.empty() || b.boxes.empty() || (a.is_upright == b.is_upright && a.width == b.width)) {
    return absl::OkStatus();
  }
  LADLE_RETURN_IF_ERROR(TurnAsServed(a, dataset, record));
  return TurnAsServed(b, dataset, record);
}

float Iou(const ScoredBox& a, const ScoredBox& b) {
  const auto overlap = [&](int axis) {
    return std::max(0.F, std::min(a.sides[axis + 2], b.sides[axis + 2]) -
                             std::max(a.sides[axis], b.sides[axis]));
  };
  const float both = overlap(0) * overlap(1);
  return both == 0 ? 0 : both / (a.width() * a.height() + b.width() * b.height() - both);
}

// Each box's label in the older version and in the newer, of which one may be none. Boxes pair up
// within their classes first, since a detector may put several classes on one object.
std::vector<std::pair<TopLabel, TopLabel>> Match(Boxes older, const Boxes& newer) {
  std::vector<std::pair<TopLabel, TopLabel>> pairs;
  pairs.reserve(older.size() + newer.size());
  for (const ScoredBox& box : newer) pairs.emplace_back(TopLabel(), box.top());
  for (const bool any_class : {false, true}) {
    for (size_t i = 0; i < newer.size() && !older.empty(); ++i) {
      if (pairs[i].first.label >= 0) continue;
      const auto fit = [&](const ScoredBox& box) {
        return any_class || box.label == newer[i].label ? Iou(box, newer[i]) : 0;
      };
      const auto best = std::ranges::max_element(older, {}, fit);
      if (fit(*best) < kSameObjectIou) continue;
      pairs[i].first = best->top();
      older.erase(best);
    }
  }
  for (const ScoredBox& box : older) pairs.emplace_back(box.top(), TopLabel());
  return pairs;
}

// The record, class and score of each box for which the page has an image.
absl::flat_hash_set<std::tuple<int64_t, int64_t, float>> ExamplesOf(const Page& page) {
  absl::flat_hash_set<std::tuple<int64_t, int64_t, float>> boxes;
  const auto add = [&](int label, const std::vector<Example>& examples) {
    for (const Example& each : examples) boxes.emplace(each.index, label, each.confidence);
  };
  for (const Page::Class& each : page.classes) {
    add(each.label, each.most);
    add(each.label, each.least);
  }
  for (const Page::Change& each : page.changes) add(each.shown.flow.to, each.shown.examples);
  return boxes;
}

}  // namespace

absl::StatusOr<std::vector<bool>> CountBoxes(Review& review, const Dataset& dataset,
                                             bool for_page) {
  const ReadScope scope(ReadScope::Mode::kInOrder);
  const auto clear = [](Review::Version& version) {
    version.tally = {std::vector<LabelCount>(version.labels->num_classes())};
  };
  clear(review.version);
  if (review.older) clear(*review.older);
  review.changes = {};
  FlowCounts flows;
  std::vector<bool> has_changed(review.version.labels->top_labels().size());
  for (int64_t record = 0; record < std::ssize(has_changed); ++record) {
    LADLE_ASSIGN_OR_RETURN(BoxRow row, ReadAndCount(review.version, record));
    // The first box of a class or a flow is its most confident.
    absl::flat_hash_set<std::pair<int, int>> seen;
    for (const ScoredBox& box : row.boxes) {
      if (for_page && seen.emplace(-1, box.label).second) {
        review.of_classes.push_back({record, box.top()});
      }
    }
    if (!review.older) continue;
    LADLE_ASSIGN_OR_RETURN(BoxRow before, ReadAndCount(*review.older, record));
    LADLE_RETURN_IF_ERROR(TurnAlike(before, row, dataset, record));
    for (const auto& [was, is] : Match(std::move(before.boxes), row.boxes)) {
      review.changes.Add(was, is, 1, flows);
      if (was.label == is.label) continue;
      has_changed[record] = true;
      if (for_page && was.label >= 0 && is.label >= 0 && seen.emplace(was.label, is.label).second) {
        review.of_changes.push_back({record, is, was});
      }
    }
  }
  review.changes.SetFlows(flows);
  return has_changed;
}

Overlay BoxOverlay(const Review& review, const Page& page, const Dataset& dataset) {
  return [&, examples = ExamplesOf(page)](int64_t index, const Record& record, Size served,
                                          MutableImageView picture) {
    LADLE_ASSIGN_OR_RETURN(const BoxRow row, BoxRow::Read(*review.version.labels, index));
    LADLE_ASSIGN_OR_RETURN(const std::vector<StoredObject> objects,
                           ObjectsOf(row, {}, dataset, record, served));
    std::vector<ShownObject> shown;
    for (const StoredObject& object : objects) {
      if (object.score < kAlwaysDrawn &&
          !examples.contains({index, object.class_id, object.score})) {
        continue;
      }
      const std::string_view name = review.NameOf(static_cast<int>(object.class_id));
      shown.push_back(
          {object.box, object.class_id,
           absl::StrFormat("%s %.2f",
                           name.empty() ? absl::StrCat(object.class_id) : std::string(name),
                           object.score)});
    }
    // The most confident lie on top.
    std::ranges::reverse(shown);
    DrawObjects(shown, served, picture);
    return absl::OkStatus();
  };
}

}  // namespace ladle
