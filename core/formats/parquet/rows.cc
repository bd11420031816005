#include "core/formats/parquet/rows.h"

#include <crc32c/crc32c.h>

#include <bit>
#include <deque>
#include <functional>

#include "absl/container/flat_hash_map.h"
#include "core/base/hash.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/base/varint.h"

namespace ladle {
namespace {

std::string_view Take(std::string_view& bytes, size_t count) {
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(taken.size());
  return taken;
}

template <typename T>
void AppendFloat(T value, std::string& out) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

template <typename T>
T TakeFloat(std::string_view& bytes) {
  T value = 0;
  Take(bytes, sizeof(value)).copy(reinterpret_cast<char*>(&value), sizeof(value));
  return value;
}

// Gathers one column's part of each row.
class Gatherer final : public ColumnSink {
 public:
  Gatherer(const ParquetColumn& column, ValuePlaces* places)
      : column_(column), key_hash_(Hash(column.key)), places_(places) {}

  const std::string& key() const { return column_.key; }

  absl::Status Open(const File& file, const ParquetFooter& footer, int group, int column) {
    LADLE_ASSIGN_OR_RETURN(cursor_, footer.Open(file, group, column, *this));
    return absl::OkStatus();
  }

  absl::Status AddNextTo(std::string& cells, Row& row) {
    hash_ = key_hash_;
    cell_.clear();
    entry_ = kNullEntry;
    LADLE_ASSIGN_OR_RETURN(const bool present, cursor_->NextRow());
    if (is_lost_) return absl::DataLossError("a value is not encoded as the footer says");
    row.bytes += entry_.length + cell_.size();
    if (places_ != nullptr) {
      places_->entries.push_back(entry_);
    } else {
      if (present) row.hash += Scramble(hash_);
      AppendVarint(present ? cell_.size() + 1 : 0, cells);
      cells += cell_;
    }
    return absl::OkStatus();
  }

  void AddPage(const ParquetPage& page) override {
    if (places_ == nullptr) return;
    page_ = page.content;
    page_offset_ = column_.is_compressed ? AppendPage(page, places_->pieces) : page.stored_offset;
    for (const std::string_view value : page.dictionary) {
      dictionary_.emplace(Hash(value), OffsetInPage(value));
    }
  }

  void AddInteger(int64_t value) override {
    const auto bits = static_cast<uint64_t>(value);
    hash_ = Scramble(hash_ + bits);
    // The sign goes to the lowest bit, which keeps small negative numbers short.
    AppendVarint(value < 0 ? ~(bits << 1U) : bits << 1U, cell_);
  }

  void AddFloat(double value) override {
    hash_ = Scramble(hash_ + std::bit_cast<uint64_t>(value));
    if (column_.traits.is_narrow) return AppendFloat(static_cast<float>(value), cell_);
    AppendFloat(value, cell_);
  }

  void AddBytes(std::string_view value) override {
    RecordEntry entry = {0, static_cast<uint32_t>(value.size()),
                         crc32c::Crc32c(value.data(), value.size())};
    hash_ = Scramble(hash_ + entry.digest());
    if (places_ == nullptr) {
      AppendVarint(value.size(), cell_);
      cell_ += value;
      return;
    }
    if (IsInPage(value)) {
      entry.offset = OffsetInPage(value);
    } else if (const auto found = dictionary_.find(Hash(value)); found != dictionary_.end()) {
      // libparquet gives a dictionary's values from a copy of its own.
      entry.offset = found->second;
    } else {
      is_lost_ = !value.empty();
    }
    entry_ = entry;
  }

 private:
  bool IsInPage(std::string_view value) const {
    return std::less_equal()(page_.data(), value.data()) &&
           std::less_equal()(value.data() + value.size(), page_.data() + page_.size());
  }
  uint64_t OffsetInPage(std::string_view value) const {
    return page_offset_ + (value.data() - page_.data());
  }

  const ParquetColumn& column_;
  const uint64_t key_hash_;
  ValuePlaces* const places_;
  std::unique_ptr<ColumnCursor> cursor_;

  std::string_view page_;
  uint64_t page_offset_ = 0;
  // Where each value lies, by its hash.
  absl::flat_hash_map<uint64_t, uint64_t> dictionary_;
  bool is_lost_ = false;

  // Of the row that is being read.
  uint64_t hash_ = 0;
  std::string cell_;
  RecordEntry entry_;
};

}  // namespace

absl::Status ReadRowGroup(const File& file, const ParquetFooter& footer, int group,
                          const std::vector<ColumnPlan>& plans,
                          absl::FunctionRef<absl::Status(const Row&)> take) {
  if (footer.group_rows[group] == 0) return absl::OkStatus();
  const auto in_column = [&](const Gatherer& column, const absl::Status& status) {
    if (status.ok()) return status;
    return At(absl::StrCat("row group ", group, ", column ", Quoted(column.key())), status);
  };
  // Cursors point to their gatherers, and a deque never moves those.
  std::deque<Gatherer> columns;
  for (size_t i = 0; i < plans.size(); ++i) {
    if (plans[i].is_in_place && plans[i].places == nullptr) continue;
    Gatherer& column = columns.emplace_back(footer.columns[i], plans[i].places);
    LADLE_RETURN_IF_ERROR(in_column(column, column.Open(file, footer, group, i)));
  }
  std::string cells;
  for (int64_t i = 0; i < footer.group_rows[group]; ++i) {
    Row row;
    cells.clear();
    for (Gatherer& column : columns) {
      LADLE_RETURN_IF_ERROR(in_column(column, column.AddNextTo(cells, row)));
      if (cells.size() > kMaxRecordBytes) {
        return absl::DataLossError(absl::StrCat("row group ", group, ": row ", i, " has more than ",
                                                kMaxRecordBytes, " bytes"));
      }
    }
    row.cells = cells;
    LADLE_RETURN_IF_ERROR(take(row));
  }
  return absl::OkStatus();
}

std::optional<std::string_view> TakeCell(std::string_view& cells) {
  uint64_t mark = 0;
  if (!TakeVarint(cells, mark) || mark == 0) return std::nullopt;
  return Take(cells, mark - 1);
}

void AddCell(const ParquetColumn& column, std::string_view cell, PlainRecord& record) {
  record.AddField(column.key);
  while (!cell.empty()) {
    if (column.traits.kind == Record::Kind::kFloats) {
      record.AddFloat(column.key,
                      column.traits.is_narrow ? TakeFloat<float>(cell) : TakeFloat<double>(cell));
      continue;
    }
    uint64_t number = 0;
    if (!TakeVarint(cell, number)) return;
    if (column.traits.kind == Record::Kind::kBytes) {
      record.AddBytes(column.key, Take(cell, number));
    } else {
      record.AddInteger(column.key, number % 2 == 0 ? number >> 1U : ~(number >> 1U));
    }
  }
}

bool IsMinusOne(std::string_view cell) { return cell == "\x01"; }

}  // namespace ladle
