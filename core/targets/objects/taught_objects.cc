#include "core/targets/objects/taught_objects.h"

#include <algorithm>
#include <cmath>

#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/data/stated_size.h"
#include "core/labels/label_writer.h"
#include "core/labels/selection.h"
#include "core/storage/cache/read_plan.h"
#include "core/targets/objects/box_format.h"
#include "core/targets/objects/drawn_image.h"
#include "core/targets/objects/read_objects.h"
#include "core/targets/row_geometry.h"
#include "ladle/v1/label_messages.pb.h"

namespace ladle {
namespace {

// Where each row's boxes start, and then where the last row's end.
absl::StatusOr<std::vector<int>> RowStarts(const v1::WriteLabelsRequest& request) {
  const v1::PredictedBoxes& given = request.boxes();
  std::vector<int> starts = {0};
  int64_t total = 0;
  for (const int count : given.counts()) {
    LADLE_RETURN_IF_ERROR(CheckRange("the number of a row's boxes", count, {0, kMaxObjects}));
    total += count;
    starts.push_back(static_cast<int>(total));
  }
  const int rows = request.index_size();
  if (given.counts_size() == rows && request.geometry_size() == rows &&
      given.numbers_size() == 4 * total && given.classes_size() == total &&
      given.scores_size() == total && v1::BoxFormat_IsValid(given.format())) {
    return starts;
  }
  return Invalid("each row needs a geometry and a count of boxes, and each box four numbers in a ",
                 "known format, a class and a score");
}

// Shares that were taken for pixels would put every object into the top left corner, unnoticed.
absl::Status CheckUnits(const v1::PredictedBoxes& given) {
  const auto is_small = [](float number) { return std::abs(number) < 1.5F; };
  if (IsNormalized(given.format()) || given.numbers().empty() ||
      !std::ranges::all_of(given.numbers(), is_small)) {
    return absl::OkStatus();
  }
  return Invalid("the boxes should be in pixels, but look like shares of the image; give a ",
                 "box_format such as normalized_cxcywh");
}

absl::Status CheckShowsWholeImage(const RowGeometry& seen) {
  // A resize may round the last row or column away.
  constexpr double kSlack = 1;
  const Box shown = Mapped({0, 0, 1.0 * seen.image.height, 1.0 * seen.image.width}, seen.forward);
  if (shown.ymin >= -kSlack && shown.xmin >= -kSlack && shown.ymax <= seen.view.height + kSlack &&
      shown.xmax <= seen.view.width + kSlack) {
    return absl::OkStatus();
  }
  return Invalid("its row shows only a part of the image, so a student would take the objects in ",
                 "the rest for background; score with ops that only resize, flip and pad");
}

// Under `pad_batch` a teacher sees each row at the size of the largest, and may put a box anywhere.
Size SizeOfBatch(const v1::WriteLabelsRequest& request) {
  Size batch = {};
  for (const v1::RowGeometry& row : request.geometry()) {
    batch = {std::max(batch.height, row.height()), std::max(batch.width, row.width())};
  }
  return batch;
}

// As ScoredBox has them, cut at the image's edges.
std::array<float, 4> SidesIn(Size image, const Box& box) {
  const auto cut = [](double place, int extent) {
    return static_cast<float>(place > 0 ? std::min<double>(place, extent) : 0);
  };
  const auto [height, width] = image;
  return {cut(box.xmin, width), cut(box.ymin, height), cut(box.xmax, width), cut(box.ymax, height)};
}

absl::StatusOr<ScoredBox> InImage(const v1::PredictedBoxes& given, int i, const RowGeometry& seen,
                                  Size batch, int num_classes) {
  LADLE_RETURN_IF_ERROR(CheckRange("its class", given.classes(i), {0, num_classes - 1.0}));
  LADLE_RETURN_IF_ERROR(CheckRange("its score", given.scores(i), kProbability));
  BoxNumbers numbers = {};
  std::copy_n(given.numbers().begin() + ptrdiff_t{4} * i, 4, numbers.begin());
  const Box in_view = BoxOf(numbers, given.format(), seen.view);
  if (const std::string fault = FaultOfBox(in_view, batch); !fault.empty()) {
    return Invalid("it ", fault, "; boxes refer to the batch's image, in the loader's box_format ",
                   "unless add() is given another");
  }
  return ScoredBox{SidesIn(seen.image, Mapped(in_view, Inverse(seen.forward))),
                   static_cast<int32_t>(given.classes(i)), given.scores(i)};
}

bool Passes(TopLabel box, const v1::Labels& rules) {
  return box.confidence >= MinConfidenceOf(rules, box.label);
}

}  // namespace

absl::Status AddBoxes(const v1::WriteLabelsRequest& request, const Dataset& dataset,
                      LabelWriter& writer) {
  LADLE_ASSIGN_OR_RETURN(const std::vector<int> starts, RowStarts(request));
  LADLE_RETURN_IF_ERROR(CheckUnits(request.boxes()));
  const Size batch = SizeOfBatch(request);
  const auto row_at = [&](size_t r, int num_classes) -> absl::StatusOr<OpaqueRow> {
    LADLE_ASSIGN_OR_RETURN(const RowGeometry seen,
                           RowGeometry::Of(request.geometry(static_cast<int>(r))));
    LADLE_RETURN_IF_ERROR(CheckShowsWholeImage(seen));
    BoxRow row = {seen.image.height, seen.image.width,
                  dataset.schema.image_settings.apply_exif_orientation};
    for (int i = starts[r]; i < starts[r + 1]; ++i) {
      const absl::StatusOr<ScoredBox> box = InImage(request.boxes(), i, seen, batch, num_classes);
      if (!box.ok()) return At(absl::StrCat("box ", i - starts[r]), box.status());
      // Nothing is left of a box that lay in the padding.
      if (box->width() > 0 && box->height() > 0) row.boxes.push_back(*box);
    }
    // So that `max_num_instances` drops the least confident.
    std::ranges::stable_sort(row.boxes, std::greater(), &ScoredBox::score);
    return row.Encode();
  };
  return writer.AddOpaque(v1::LABEL_KIND_BOXES, request.index(), row_at);
}

absl::Status CheckKeepsBoxes(const LabelVersion& version, const v1::Labels& rules) {
  if (rules.min_confidence().empty()) return absl::OkStatus();
  const TopLabels& best_boxes = version.top_labels();
  float highest = 0;
  for (int64_t record = 0; record < best_boxes.size(); ++record) {
    const TopLabel best = best_boxes[record];
    if (best.label < 0) continue;
    if (Passes(best, rules)) return absl::OkStatus();
    highest = std::max(highest, best.confidence);
  }
  // Only with a threshold for each class can a box pass where its image's best does not.
  const auto lowest = static_cast<float>(std::ranges::min(rules.min_confidence()));
  const ReadScope scope(ReadScope::Mode::kInOrder);
  for (int64_t record = 0; record < best_boxes.size(); ++record) {
    if (best_boxes[record].label < 0 || best_boxes[record].confidence < lowest) continue;
    LADLE_ASSIGN_OR_RETURN(const BoxRow row, BoxRow::Read(version, record));
    const auto passes = [&](const ScoredBox& box) { return Passes(box.top(), rules); };
    if (std::ranges::any_of(row.boxes, passes)) return absl::OkStatus();
  }
  return Invalid("min_confidence keeps no box of label version ", Quoted(rules.version()),
                 ", whose highest score is ", highest);
}

absl::StatusOr<std::vector<StoredObject>> ObjectsOf(const BoxRow& row, const v1::Labels& rules,
                                                    const Dataset& dataset, const Record& record,
                                                    Size served) {
  LADLE_ASSIGN_OR_RETURN(
      const DrawnImage drawn,
      DrawnImage::Scored(dataset, record, served, {row.height, row.width}, row.is_upright));
  std::vector<StoredObject> objects;
  objects.reserve(row.boxes.size());
  for (const ScoredBox& each : row.boxes) {
    const auto [left, top, right, bottom] = each.sides;
    const Box box = {top, left, bottom, right};
    objects.push_back({.box = drawn.turn ? Mapped(box, *drawn.turn) : box,
                       .class_id = each.label,
                       .area = each.width() * each.height(),
                       .score = each.score,
                       .is_wanted = Passes(each.top(), rules)});
  }
  return objects;
}

absl::Status TurnAsServed(BoxRow& row, const Dataset& dataset, int64_t index) {
  const Schema& schema = dataset.schema;
  const auto turn = [&]() -> absl::Status {
    ReadBuffer buffer;
    Decoder decoder;
    LADLE_ASSIGN_OR_RETURN(const Record* record,
                           dataset.reader->Read(index, Wanted::kAllFields, buffer));
    LADLE_ASSIGN_OR_RETURN(const Size served, OpenAsStated(*record, schema.image_key, dataset.spec,
                                                           schema.image_settings, decoder));
    LADLE_ASSIGN_OR_RETURN(const auto objects, ObjectsOf(row, {}, dataset, *record, served));
    for (size_t i = 0; i < objects.size(); ++i)
      row.boxes[i].sides = SidesIn(served, objects[i].box);
    row.height = served.height;
    row.width = served.width;
    row.is_upright = schema.image_settings.apply_exif_orientation;
    return absl::OkStatus();
  };
  return At(dataset.reader->Place(index), turn());
}

}  // namespace ladle
