#include "core/formats/parquet/column_roles.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/data/json_fields.h"
#include "core/data/reader.h"

namespace ladle {
namespace {

using Columns = std::vector<ParquetColumn>;

int Find(const Columns& columns, std::string_view key) {
  const auto found = std::ranges::find(columns, key, &ParquetColumn::key);
  return found == columns.end() ? -1 : static_cast<int>(found - columns.begin());
}

template <typename Test>
std::vector<std::string> KeysWhere(const Columns& columns, const Test& test) {
  std::vector<std::string> keys;
  for (const ParquetColumn& column : columns) {
    if (test(column)) keys.push_back(column.key);
  }
  return keys;
}

std::vector<std::string> AllKeys(const Columns& columns) {
  return KeysWhere(columns, [](const ParquetColumn&) { return true; });
}

// The key in the flattened JSON under which a column is described. A list has a `_type` of its own,
// and describes its items under `feature`.
std::string DescriptionOf(std::string_view key, const Record& json) {
  std::string at = "info/features";
  for (const std::string_view name : absl::StrSplit(key, '/')) {
    absl::StrAppend(&at, "/", name);
    for (;;) {
      const std::string_view type = json.Bytes(at + "/_type").value_or("");
      if (type != "Sequence" && !type.ends_with("List")) break;
      at += "/feature";
    }
  }
  return at;
}

absl::Status Several(const std::vector<std::string>& keys, std::string_view what,
                     std::string_view setting) {
  return Invalid("the columns ", QuotedList(keys), " all hold ", what, "; choose one, as in `",
                 setting, ": ", keys[0], "`");
}

}  // namespace

absl::StatusOr<HubFeatures> HubFeatures::Parse(std::string_view json, const Columns& columns) {
  HubFeatures features;
  if (json.empty()) return features;
  PlainRecord fields;
  if (const absl::Status status = AddJsonFields(json, fields); !status.ok()) {
    return absl::DataLossError(absl::StrCat("its `huggingface` metadata: ", status.message()));
  }
  for (const ParquetColumn& column : columns) {
    const std::string at = DescriptionOf(column.key, fields);
    const std::string_view type = fields.Bytes(at + "/_type").value_or("");
    if (type == "Image" && column.traits.is_file) features.images.insert(column.key);
    if (type == "ClassLabel" && column.traits.kind == Record::Kind::kIntegers) {
      const auto names = fields.Strings(at + "/names").value_or(std::vector<std::string_view>());
      features.classes[column.key].assign(names.begin(), names.end());
    }
  }
  return features;
}

absl::StatusOr<int> ChooseImageColumn(const std::string& stated, const Columns& columns,
                                      const HubFeatures& features) {
  if (!stated.empty()) {
    const int found = Find(columns, stated);
    if (found >= 0) return found;
    // Other tools call a file's content image/bytes.
    const int file = Find(columns, absl::StripSuffix(stated, "/bytes"));
    if (file >= 0 && columns[file].traits.is_file) return file;
    return absl::NotFoundError("image_field_key: " +
                               UnknownName("column", stated, AllKeys(columns)));
  }
  const std::vector<std::string> keys = KeysWhere(columns, [&](const ParquetColumn& column) {
    return features.images.empty() ? column.traits.is_binary : features.images.contains(column.key);
  });
  for (const std::string& usual : Declarations().image_keys) {
    if (std::ranges::count(keys, usual) > 0) return Find(columns, usual);
  }
  if (keys.size() == 1) return Find(columns, keys[0]);
  if (keys.size() > 1) {
    return Several(keys, features.images.empty() ? "bytes" : "images", "image_field_key");
  }
  return absl::NotFoundError(absl::StrCat("none of the columns ", QuotedList(AllKeys(columns)),
                                          " holds encoded images; for raw ",
                                          "pixels set image_field_key and raw_shape, and if the "
                                          "rows name image files, set image_path"));
}

absl::StatusOr<std::string> ChooseLabelKey(const std::string& stated,
                                           const std::vector<std::string>& usual,
                                           const Columns& columns, const HubFeatures& features) {
  if (!stated.empty()) {
    if (Find(columns, stated) >= 0) return stated;
    return absl::NotFoundError("label_field_key: " +
                               UnknownName("column", stated, AllKeys(columns)));
  }
  for (const std::string& key : usual) {
    // In segmentation data, the column `label` holds masks.
    if (Find(columns, key) >= 0 && !features.images.contains(key)) return key;
  }
  std::vector<std::string> keys = KeysWhere(columns, [&](const ParquetColumn& column) {
    return features.classes.contains(column.key) && !absl::StrContains(column.key, '/');
  });
  if (keys.empty()) {
    // A nested list has the classes of something else, such as objects.
    keys = KeysWhere(columns, [&](const ParquetColumn& column) {
      return features.classes.contains(column.key) && !column.traits.is_list;
    });
  }
  if (keys.size() > 1) return Several(keys, "classes", "label_field_key");
  return keys.empty() ? "" : keys[0];
}

}  // namespace ladle
