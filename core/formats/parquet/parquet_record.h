#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/formats/parquet/value_finder.h"

namespace ladle {

// An indexed Parquet file, ready to be read. rows.h explains cells and columns in place.
struct ParquetShard {
  struct Column : ParquetColumn {
    // In such a column Hugging Face writes -1 for no label.
    bool is_class_label = false;
    bool is_in_place = false;
  };

  const Column& image() const { return columns[image_column]; }

  std::vector<Column> columns;
  size_t image_column = 0;
  std::unique_ptr<const ValueFinder> values;
};

// One row. A column is decoded, or read from its place, only when its values are asked for, so
// those that a pipeline does not use cost next to nothing. A null is an absent field.
class ParquetRecord final : public Record {
 public:
  // The shard and the `cells` must outlive the record's use.
  void Reset(const ParquetShard& shard, int64_t row, std::string_view cells);
  // For the caller to read the cells into, before Reset().
  ReadBuffer& room_for_cells() { return cells_; }
  // Hands over the image in place, which the caller has read.
  void SetImage(std::string_view bytes) { values_.AddBytes(shard_->image().key, bytes); }

  std::vector<std::string_view> Keys() const override;
  bool Has(std::string_view key) const override { return Find(key) != nullptr; }
  Kind KindOf(std::string_view key) const override;
  absl::StatusOr<std::vector<std::string_view>> Strings(std::string_view key) const override;
  absl::StatusOr<std::vector<double>> Doubles(std::string_view key) const override;
  absl::StatusOr<Integers> Int64s(std::string_view key) const override;

 private:
  struct Field {
    const ParquetShard::Column* column;
    std::string_view cell = {};
  };

  absl::StatusOr<ValueFinder::Value> ValueOf(const Field& field) const;
  bool IsPresent(const Field& field) const;
  const Field* Find(std::string_view key) const;
  // Adds the field to `values_`, unless it is there.
  absl::Status Load(std::string_view key) const;

  const ParquetShard* shard_ = nullptr;
  int64_t row_ = 0;
  ReadBuffer cells_;
  // Those in place are listed even if they are null, since telling may take a download.
  std::vector<Field> fields_;
  mutable PlainRecord values_;
};

}  // namespace ladle
