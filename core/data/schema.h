#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/codec/decoder.h"
#include "core/data/label_map.h"
#include "core/data/object_keys.h"
#include "core/data/reader.h"

namespace ladle {

// The most that is spent on decoding an image while a dataset is opened, which is outside the
// memory budget.
inline constexpr size_t kMaxProbeBytes = 64 << 20;

// Which fields a dataset's records have, and the role of each. It follows from the settings, from
// what the format declares, and from the first records, in that order.
struct Schema {
  // As the record with the most values for it has it.
  struct Field {
    Record::Kind kind = Record::Kind::kNothing;
    int64_t count = 0;
    // Of all the values of a field of bytes.
    int64_t bytes = 0;
    // Whether another of the first records has fewer values, but some.
    bool varies = false;
  };
  std::map<std::string, Field, std::less<>> fields;

  std::string image_key;
  ImageSettings image_settings;

  // Empty if the first records have no label.
  std::string label_key;
  // Integers if any of the first labels is; a label of another kind is then a bad record.
  Record::Kind label_kind = Record::Kind::kIntegers;
  // Whether the first labels are all lists of 0 and 1, of one length.
  bool labels_look_multi_hot = false;
  // That length, if each of them has a single 1, and otherwise 0.
  int one_hot_width = 0;

  // By class, before `label_offset`. Empty unless the data names its classes.
  std::vector<std::string> class_names;
  // The class of each name, if the labels are text.
  absl::flat_hash_map<std::string, int> class_of_text;
  // The class of each stored number, if `classes_from` orders the classes otherwise than the files.
  std::vector<int> class_of_stored;
  // Why labels of text could not be numbered. That stops only the pipelines that read them.
  absl::Status class_fault;
  bool names_decide_labels() const { return !class_of_text.empty() || !class_of_stored.empty(); }

  // Null if the first records have no boxes. ObjectLayout applies the settings to these.
  const ObjectKeys* object_keys = nullptr;
  // Numbers the objects by their names.
  std::optional<LabelMap> label_map;

  // The first sound record, preferring one with a label.
  struct First {
    // These two are for messages.
    std::string place;
    std::string keys;
    Size image_size;
    bool can_seek = false;
    // Whether its image has more than 8 bits a sample.
    bool is_deep = false;
  };
  First first;
};

// Passes over bad records, so that damage at the start does not keep `on_error: skip` from working.
// An error of storage is the result at once, since what is learnt here must not depend on one.
absl::StatusOr<Schema> InferSchema(const v1::Dataset& spec, const Reader& reader);

// The integers of a label field, or its floats if `kind` says so; those must be whole.
absl::StatusOr<Record::Integers> WholeNumbers(const Record& record, std::string_view key,
                                              Record::Kind kind);

// Whether a list of labels might be a 0 or 1 for each class.
bool IsListOfBits(const Record::Integers& labels);

}  // namespace ladle
