#include "core/tools/review/coco_export.h"

#include "absl/strings/str_format.h"
#include "core/base/json_string.h"
#include "core/base/status.h"
#include "core/storage/cache/read_plan.h"
#include "core/targets/objects/taught_objects.h"

namespace ladle {
namespace {

// Writes a JSON object of lists, an item to a line, in pieces.
class ListWriter {
 public:
  explicit ListWriter(FileSystem::Append append) : append_(append) {}

  void Begin(std::string_view name) {
    absl::StrAppend(&text_, std::exchange(closing_, "\n]"), ",\n\"", name, "\": [");
    separator_ = "\n";
  }
  absl::Status Add(std::string_view item) {
    absl::StrAppend(&text_, std::exchange(separator_, ",\n"), item);
    return text_.size() < LabelRows::kPieceBytes ? absl::OkStatus()
                                                 : append_(std::exchange(text_, {}));
  }
  absl::Status Finish() { return append_(absl::StrCat(text_, closing_, "}\n")); }

 private:
  const FileSystem::Append append_;
  // pycocotools wants `info` when it evaluates.
  std::string text_ = R"({"info": {})";
  std::string_view closing_;
  std::string_view separator_;
};

using VisitRow = absl::FunctionRef<absl::Status(int64_t record, const BoxRow& row)>;

absl::Status ForEachRow(const LabelVersion& version, const Dataset& dataset,
                        const LabelRows::Query& query, VisitRow visit) {
  const ReadScope scope(ReadScope::Mode::kInOrder);
  const TopLabels& labels = version.top_labels();
  for (int64_t record = 0, end = labels.size(); record < end; ++record) {
    if (labels[record].label < 0 || (query.wants && !query.wants(record))) continue;
    LADLE_ASSIGN_OR_RETURN(BoxRow row, BoxRow::Read(version, record));
    // The teachers of a version and of its base may differ in this, and the file could not say so.
    if (row.is_upright != dataset.schema.image_settings.apply_exif_orientation) {
      LADLE_RETURN_IF_ERROR(TurnAsServed(row, dataset, record));
    }
    LADLE_RETURN_IF_ERROR(visit(record, row));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<int64_t> ExportCoco(const LabelVersion& version, const Dataset& dataset,
                                   const LabelRows::Query& query,
                                   std::span<const std::string> class_names,
                                   const ExportFile& file) {
  int64_t count = 0;
  LADLE_RETURN_IF_ERROR(file.Create([&](FileSystem::Append append) {
    ListWriter lists(append);
    ReadBuffer buffer;
    lists.Begin("images");
    LADLE_RETURN_IF_ERROR(
        ForEachRow(version, dataset, query, [&](int64_t record, const BoxRow& row) {
          LADLE_ASSIGN_OR_RETURN(const std::string key, query.keys->Of(record, buffer));
          return lists.Add(
              absl::StrFormat(R"({"id": %d, "file_name": %s, "height": %d, "width": %d})", record,
                              JsonString(key), row.height, row.width));
        }));
    std::vector<bool> is_used(version.num_classes());
    lists.Begin("annotations");
    LADLE_RETURN_IF_ERROR(
        ForEachRow(version, dataset, query, [&](int64_t record, const BoxRow& row) {
          for (const ScoredBox& box : row.boxes) {
            if (query.wants_box && !query.wants_box(box.top())) continue;
            is_used[box.label] = true;
            // COCO's metrics take an id of 0 for no match. Nine digits bring back the same float32.
            LADLE_RETURN_IF_ERROR(lists.Add(absl::StrFormat(
                R"({"id": %d, "image_id": %d, "category_id": %d, "bbox": [%.7g, %.7g, %.7g, %.7g], )"
                R"("area": %.7g, "iscrowd": 0, "score": %.9g})",
                ++count, record, box.label, box.sides[0], box.sides[1], box.width(), box.height(),
                box.width() * box.height(), box.score)));
          }
          return absl::OkStatus();
        }));
    lists.Begin("categories");
    for (int label = 0; label < version.num_classes(); ++label) {
      const std::string name =
          label < std::ssize(class_names) ? class_names[label] : absl::StrCat(label);
      // A gap among COCO's ids has no name, and is no class.
      if (name.empty() && !is_used[label]) continue;
      LADLE_RETURN_IF_ERROR(
          lists.Add(absl::StrFormat(R"({"id": %d, "name": %s})", label,
                                    JsonString(name.empty() ? absl::StrCat(label) : name))));
    }
    return lists.Finish();
  }));
  return count;
}

}  // namespace ladle
