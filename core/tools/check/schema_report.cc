#include "core/tools/check/schema_report.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "core/base/status.h"
#include "core/config/message_reader.h"
#include "core/data/object_layout.h"

namespace ladle {
namespace {

std::string TypeOf(const Schema::Field& field) {
  if (field.count == 0) return "empty";
  const std::string_view one = field.kind == Record::Kind::kIntegers ? "integer"
                               : field.kind == Record::Kind::kFloats ? "float"
                                                                     : "string";
  if (field.count == 1) return std::string(one);
  return absl::StrCat(field.varies ? "up to " : "", field.count, " ", one, "s");
}

// Empty for a field that only `where` and `features` can use.
std::string_view RoleOf(const Dataset& dataset, const std::string& key,
                        const Schema::Field& field) {
  const v1::Dataset& spec = dataset.spec;
  if (key == dataset.schema.image_key) return "the image";
  if (key == dataset.schema.label_key) return "the label";
  if (key == dataset.reader->declarations().identity_key) return "the record's name";
  const bool has_floats = field.kind == Record::Kind::kFloats;
  if (spec.has_probabilities_field_key() ? key == spec.probabilities_field_key()
                                         : key == "probabilities" && has_floats) {
    return "a teacher's probabilities";
  }
  if (key == spec.top_classes_field_key()) return "a teacher's top classes";
  if (spec.has_confidence_field_key() ? key == spec.confidence_field_key()
                                      : key == "prob" && has_floats) {
    return "the label's confidence";
  }
  const ObjectLayout layout(dataset);
  if (const ObjectKeys* objects = layout.keys()) {
    if (key == objects->boxes || key.starts_with("image/object/bbox/")) return "the boxes";
    if (key == (dataset.schema.label_map ? objects->class_names : objects->classes)) {
      return "the objects' classes";
    }
    if (key == objects->masks) return "the objects' masks";
  }
  return "";
}

}  // namespace

std::string DescribeSchema(const Dataset& dataset) {
  auto fields = dataset.schema.fields;
  // A reader may leave the image out when it is asked only for the fields.
  fields.emplace(dataset.schema.image_key, Schema::Field{Record::Kind::kBytes, 1});
  int width = 0;
  for (const auto& [key, field] : fields) width = std::max<int>(width, Quoted(key).size());
  const auto* type = v1::Dataset::FileType_descriptor()->FindValueByNumber(dataset.file_type);
  std::string text = absl::StrCat("  file_type: ", ShortName(*type), "\n  fields:\n");
  for (const auto& [key, field] : fields) {
    absl::StrAppendFormat(&text, "    %-*s  %-12s  %s", width, Quoted(key), TypeOf(field),
                          RoleOf(dataset, key, field));
    absl::StripTrailingAsciiWhitespace(&text);
    text += '\n';
  }
  return text;
}

}  // namespace ladle
