#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/formats/parquet/parquet_index.h"

namespace ladle {

// An indexed Parquet file, ready to be read. rows.h explains cells and columns in place.
struct ParquetShard {
  struct Column : ParquetColumn {
    // In such a column Hugging Face writes -1 for no label.
    bool is_class_label = false;
    // These are for a column in place. The image's entries are the ShardSet's.
    std::shared_ptr<const File> pages = nullptr;
    Kept<PagePiece> pieces = {};
    Kept<RecordEntry> entries = {};
  };

  const Column& image() const { return columns[image_column]; }

  std::vector<Column> columns;
  size_t image_column = 0;
  std::shared_ptr<const File> cells;
  Kept<uint64_t> row_starts;
};

// One row. A column is decoded, or read from its place, only when its values are asked for, so
// those that a pipeline does not use cost next to nothing. A null is an absent field.
class ParquetRecord final : public Record {
 public:
  // `image` is the entry of the shard's image if that is in place. The shard and the `cells` must
  // outlive the record's use.
  void Reset(const ParquetShard& shard, int64_t row, const RecordEntry& image,
             std::string_view cells);
  // Room for the caller to read the cells into, before Reset().
  absl::Span<char> RoomForCells(size_t bytes) { return cells_.Reset(bytes); }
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
    RecordEntry entry = {};
  };

  const Field* Find(std::string_view key) const;
  // Adds the field to `values_`, unless it is there.
  absl::Status Load(std::string_view key) const;

  const ParquetShard* shard_ = nullptr;
  ReadBuffer cells_;
  std::vector<Field> fields_;
  mutable PlainRecord values_;
};

}  // namespace ladle
