#include "core/formats/yolo/yolo_text.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/status.h"
#include "core/config/yaml.h"
#include "core/data/text_table.h"
#include "core/formats/annotated/polygons.h"

namespace ladle {
namespace {

constexpr int kMaxUnnamedClasses = 1 << 20;

absl::Status ReadNames(const Setting& names, YoloConfig& config) {
  const bool is_map = names.kind == Setting::Kind::kSection;
  if (!is_map && names.kind != Setting::Kind::kList) return names.Expected("a list of names");
  for (const auto& name : names.children) {
    if (!name->fault.empty()) return name->NameError(name->fault);
    const std::optional<int64_t> number =
        is_map ? ParseWholeNumber(name->name) : std::ssize(config.names);
    if (!number) return name->NameError(Quoted(name->name) + " is no class's number");
    LADLE_ASSIGN_OR_RETURN(config.names[*number], name->As<std::string>());
  }
  return absl::OkStatus();
}

absl::Status ReadCount(const Setting& count, YoloConfig& config) {
  LADLE_ASSIGN_OR_RETURN(const int32_t classes, count.As<int32_t>());
  if (!config.names.empty()) {
    if (classes == std::ssize(config.names)) return absl::OkStatus();
    return count.Error(absl::StrCat("it is ", classes, ", but names has ", config.names.size()));
  }
  if (classes > kMaxUnnamedClasses) {
    return count.Error(absl::StrCat("the limit is ", kMaxUnnamedClasses));
  }
  for (int i = 0; i < classes; ++i) config.names[i] = absl::StrCat(i);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<double>> NumbersIn(std::string_view text) {
  std::vector<double> numbers;
  for (const std::string_view word :
       absl::StrSplit(text, absl::ByAnyChar(" \t"), absl::SkipEmpty())) {
    double& number = numbers.emplace_back();
    if (!absl::SimpleAtod(word, &number) || !std::isfinite(number)) {
      return Invalid(Quoted(word),
                     " is no number; a row has numbers like 0.5, with spaces between");
    }
  }
  return numbers;
}

// Calls `use` with the numbers of each line that has any.
absl::Status ForEachRow(std::string_view text,
                        absl::FunctionRef<absl::Status(std::span<const double>)> use) {
  LADLE_ASSIGN_OR_RETURN(const std::vector<std::string_view> lines, LinesOf(text));
  for (size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].empty() || IsBlankOrComment(lines[i])) continue;
    const absl::StatusOr<std::vector<double>> numbers = NumbersIn(lines[i]);
    const absl::Status status = numbers.ok() ? use(*numbers) : numbers.status();
    if (!status.ok()) return At(absl::StrCat("line ", i + 1), status);
  }
  return absl::OkStatus();
}

absl::Status ReadPolygon(std::span<const double> corners, v1::AnnotatedObject& object) {
  v1::ObjectShape shape;
  shape.set_in_shares(true);
  if (!AddPolygon(corners, shape)) return Invalid("its corners are no shares of the image");
  object.set_shape(shape.SerializeAsString());
  object.mutable_box()->Resize(4, 0);
  for (int axis = 0; axis < 2; ++axis) {
    double low = corners[axis];
    double high = low;
    for (size_t i = axis; i < corners.size(); i += 2) {
      low = std::min(low, corners[i]);
      high = std::max(high, corners[i]);
    }
    object.set_box(axis, (low + high) / 2);
    object.set_box(axis + 2, high - low);
  }
  return absl::OkStatus();
}

// A row is a class, then pairs of numbers, and in a model's predictions then a score.
absl::Status ReadRow(std::span<const double> row, bool has_keypoints, v1::AnnotatedObject& object) {
  constexpr size_t kWithBox = 5;
  if (row.size() < kWithBox) {
    return Invalid("it has ", row.size(), " numbers, but a box takes a class and four more");
  }
  if (row[0] != std::floor(row[0]) || std::abs(row[0]) > INT32_MAX) {
    return Invalid(row[0], " is no class");
  }
  object.set_category_id(static_cast<int64_t>(row[0]));
  if (has_keypoints) row = row.first(kWithBox);
  if (row.size() % 2 == 0) {
    if (row.back() < 0 || row.back() > 1) {
      return Invalid("its last number, ", row.back(), ", is in no pair, and is no score either");
    }
    object.set_score(static_cast<float>(row.back()));
    row = row.first(row.size() - 1);
  }
  if (row.size() > kWithBox) return ReadPolygon(row.subspan(1), object);
  object.mutable_box()->Assign(row.begin() + 1, row.end());
  return absl::OkStatus();
}

absl::Status ReadLabels(std::string_view text, std::optional<std::string_view> confidences,
                        bool has_keypoints, v1::AnnotatedImage& image) {
  std::vector<double> scores;
  LADLE_RETURN_IF_ERROR(
      At("its confidence file", ForEachRow(confidences.value_or(""), [&](auto row) {
           scores.insert(scores.end(), row.begin(), row.end());
           return absl::OkStatus();
         })));
  absl::flat_hash_set<std::string> seen;
  size_t rows = 0;
  LADLE_RETURN_IF_ERROR(ForEachRow(text, [&](std::span<const double> row) -> absl::Status {
    v1::AnnotatedObject object;
    LADLE_RETURN_IF_ERROR(ReadRow(row, has_keypoints, object));
    if (rows < scores.size()) object.set_score(static_cast<float>(scores[rows]));
    ++rows;
    // YOLO's own loaders drop a row that comes again.
    if (seen.insert(object.SerializeAsString()).second) *image.add_objects() = std::move(object);
    return absl::OkStatus();
  }));
  if (!confidences || rows == scores.size()) return absl::OkStatus();
  return Invalid("it has ", rows, " rows, but its confidence file has ", scores.size(), " numbers");
}

}  // namespace

absl::StatusOr<YoloConfig> YoloConfig::Parse(const std::string& text, std::string_view origin) {
  LADLE_ASSIGN_OR_RETURN(const std::unique_ptr<Setting> root, ParseYamlSettings(text, origin));
  YoloConfig config;
  const Setting* count = nullptr;
  for (const auto& setting : root->children) {
    const std::string& key = setting->name;
    if (!setting->fault.empty()) return setting->NameError(setting->fault);
    if (setting->kind == Setting::Kind::kNothing) continue;
    if (key == "path") {
      LADLE_ASSIGN_OR_RETURN(config.path, setting->As<std::string>());
    } else if (key == "names") {
      LADLE_RETURN_IF_ERROR(ReadNames(*setting, config));
    } else if (key == "nc") {
      count = setting.get();
    } else if (key == "kpt_shape") {
      config.has_keypoints = true;
    } else if (key == "train" || key == "val" || key == "valid" || key == "validation" ||
               key == "test" || key == "minival") {
      for (const Setting* item : setting->Items()) {
        LADLE_ASSIGN_OR_RETURN(std::string place, item->As<std::string>());
        if (!place.empty()) config.splits[key].push_back(std::move(place));
      }
    }
  }
  if (count != nullptr) LADLE_RETURN_IF_ERROR(ReadCount(*count, config));
  if (config.splits.empty()) return Invalid(origin, ": it has neither `train` nor `val`");
  if (config.names.empty()) return Invalid(origin, ": it has neither `names` nor `nc`");
  return config;
}

v1::AnnotatedImage ParseYoloLabels(std::string_view text,
                                   std::optional<std::string_view> confidences,
                                   bool has_keypoints) {
  v1::AnnotatedImage image;
  if (const absl::Status read = ReadLabels(text, confidences, has_keypoints, image); !read.ok()) {
    image.Clear();
    image.set_fault(read.message());
  }
  return image;
}

}  // namespace ladle
