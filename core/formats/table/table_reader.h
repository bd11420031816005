#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/data/label_column.h"
#include "core/data/plain_record.h"
#include "core/formats/files/file_reader.h"
#include "core/formats/table/columns.h"

namespace ladle {

// Reads the images that tables list. A record is that of the image file, with the row's columns as
// further fields. A column is parsed only when it is asked for, so unused ones cost a sample
// nothing.
//
// `records_hash` covers the images and their labels but no other column, so that a new caption
// outdates neither label versions nor the runs that do not use it. A run that does use a column
// holds its entry in `field_hashes`.
class TableReader final : public FileReader, public LabelColumn {
 public:
  // The rows that became records, in the order of the list's files.
  struct Rows {
    struct Place {
      int32_t table = 0;
      // No table is large enough for more.
      uint32_t row = 0;
    };

    std::vector<ImageTable> tables;
    std::vector<Place> places = {};
    // The classes of those records whose label is a list of other than one, by record: each has the
    // stretch of `classes` between two numbers.
    absl::flat_hash_map<int64_t, std::pair<size_t, size_t>> lists = {};
    std::vector<int32_t> classes = {};
  };

  static ReaderOrError Open(ImageList list, Rows rows, const Input& input);

  absl::StatusOr<const Record*> Read(int64_t index, Wanted wanted,
                                     ReadBuffer& buffer) const override;

  int64_t first_labeled() const override { return first_labeled_; }

 private:
  class RowRecord;
  struct Field {
    std::string key;
    Record::Kind kind = Record::Kind::kNothing;
    uint64_t hash = 0;
  };

  TableReader(Indexed indexed, Rows rows, const v1::Dataset& spec);

  void DeclareFields(const v1::Dataset& spec);
  void HashFields(const v1::Dataset& spec);

  const Rows rows_;
  int64_t first_labeled_ = 0;
  std::vector<Field> fields_;
  absl::flat_hash_map<std::string, int> field_by_key_;
  // By table and column; -1 for a column that is no field.
  std::vector<std::vector<int>> field_of_column_;
};

}  // namespace ladle
