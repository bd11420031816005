#include "core/formats/parquet/parquet_record.h"

#include <crc32c/crc32c.h>

#include <algorithm>

#include "core/base/status.h"

namespace ladle {

void ParquetRecord::Reset(const ParquetShard& shard, int64_t row, std::string_view cells) {
  shard_ = &shard;
  row_ = row;
  fields_.clear();
  values_.Clear();
  for (const ParquetShard::Column& column : shard.columns) {
    if (column.is_in_place) {
      fields_.push_back({&column});
      continue;
    }
    const std::optional<std::string_view> cell = TakeCell(cells);
    if (cell && !(column.is_class_label && IsMinusOne(*cell))) fields_.push_back({&column, *cell});
  }
}

absl::StatusOr<ValueFinder::Value> ParquetRecord::ValueOf(const Field& field) const {
  return shard_->values->Find(row_, field.column - shard_->columns.data());
}

// A value that cannot be found counts as present, so that reading it gives the error.
bool ParquetRecord::IsPresent(const Field& field) const {
  if (!field.column->is_in_place) return true;
  const absl::StatusOr<ValueFinder::Value> value = ValueOf(field);
  return !value.ok() || !IsNull(value->entry);
}

const ParquetRecord::Field* ParquetRecord::Find(std::string_view key) const {
  const auto found = std::ranges::find_if(
      fields_, [&](const Field& field) { return field.column->key == key && IsPresent(field); });
  return found == fields_.end() ? nullptr : &*found;
}

absl::Status ParquetRecord::Load(std::string_view key) const {
  if (values_.Has(key)) return absl::OkStatus();
  const Field* field = Find(key);
  if (field == nullptr) return NoSuchField(key);
  if (!field->column->is_in_place) {
    AddCell(*field->column, field->cell, values_);
    return absl::OkStatus();
  }
  LADLE_ASSIGN_OR_RETURN(const ValueFinder::Value value, ValueOf(*field));
  if (IsNull(value.entry)) return NoSuchField(key);
  std::string bytes(value.entry.length, '\0');
  LADLE_RETURN_IF_ERROR(
      ReadExactly(*value.among->pages, value.entry.offset, absl::MakeSpan(bytes)));
  if (crc32c::Crc32c(bytes) != value.entry.checksum) return FileChanged();
  values_.AddBytes(key, values_.Keep(bytes));
  return absl::OkStatus();
}

std::vector<std::string_view> ParquetRecord::Keys() const {
  std::vector<std::string_view> keys;
  keys.reserve(fields_.size());
  for (const Field& field : fields_) {
    if (IsPresent(field)) keys.push_back(field.column->key);
  }
  return keys;
}

Record::Kind ParquetRecord::KindOf(std::string_view key) const {
  const Field* field = Find(key);
  return field == nullptr ? Kind::kNothing : field->column->traits.kind;
}

absl::StatusOr<std::vector<std::string_view>> ParquetRecord::Strings(std::string_view key) const {
  LADLE_RETURN_IF_ERROR(Load(key));
  return values_.Strings(key);
}

absl::StatusOr<std::vector<double>> ParquetRecord::Doubles(std::string_view key) const {
  LADLE_RETURN_IF_ERROR(Load(key));
  return values_.Doubles(key);
}

absl::StatusOr<Record::Integers> ParquetRecord::Int64s(std::string_view key) const {
  LADLE_RETURN_IF_ERROR(Load(key));
  return values_.Int64s(key);
}

}  // namespace ladle
