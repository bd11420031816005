#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "core/data/dataset.h"

namespace ladle {

// The number of a record's objects. Only the readers of annotation files give this field.
inline constexpr std::string_view kObjectCountKey = "objects/count";

inline bool TellsObjectFields(const v1::ObjectDecoder& decoder) {
  return decoder.has_box_format() || !decoder.box_field_key().empty() ||
         !decoder.class_field_key().empty();
}

// In which fields a dataset's records keep their objects, and what the numbers there mean.
//
// Records as Model Garden or TFDS writes them speak for themselves, each by the keys that it has.
// Any other layout is *told*, by the settings or by the format, and holds for all the records.
// Thread-safe. The dataset must outlive it.
class ObjectLayout {
 public:
  explicit ObjectLayout(const Dataset& dataset);
  ObjectLayout(const ObjectLayout&) = delete;
  ObjectLayout& operator=(const ObjectLayout&) = delete;

  const Dataset& dataset() const { return dataset_; }
  bool is_told() const { return is_told_; }
  // Those of the first records; null if they have no boxes.
  const ObjectKeys* keys() const { return keys_; }
  const ObjectKeys& KeysOf(const Record& record) const {
    return is_told_ ? told_ : ObjectKeysOf(record);
  }
  // Of a list with four numbers for each box. Empty if nothing tells.
  std::optional<v1::BoxFormat> box_format() const;
  // By stored class. Empty unless the files name the classes; a number that is no class has "".
  std::span<const std::string> class_names() const;
  // Those by class, after `label_offset`. Empty too if a label map numbers the classes.
  std::vector<std::string> NamesAfterOffset() const;

  // Fails, with the settings that are needed, if the boxes or their classes would be a guess.
  absl::Status CheckIsSettled() const;

 private:
  // Those of `names` that the first records have beside their boxes, as keys.
  std::vector<std::string> FindBeside(std::initializer_list<std::string_view> names) const;

  const Dataset& dataset_;
  const bool is_told_;
  // The text of `told_`.
  std::string boxes_, classes_, class_names_, areas_, crowds_, scores_, masks_;
  ObjectKeys told_;
  const ObjectKeys* keys_ = nullptr;
};

}  // namespace ladle
