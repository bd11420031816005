#include "core/formats/table/parquet_table.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/formats/parquet/column_roles.h"
#include "core/formats/parquet/rows.h"
#include "core/storage/listing.h"
#include "core/storage/storage.h"

namespace ladle {
namespace {

struct Opened {
  std::shared_ptr<const File> file;
  std::unique_ptr<ParquetFooter> footer;
};

absl::StatusOr<Opened> Open(const std::string& path) {
  Opened opened;
  LADLE_ASSIGN_OR_RETURN(opened.file, File::Open(path, Storage()));
  LADLE_ASSIGN_OR_RETURN(opened.footer, ReadParquetFooter(*opened.file));
  return opened;
}

std::string_view NameInTable(const ParquetColumn& column, const ParquetFooter& footer) {
  const std::string_view holder = absl::StripSuffix(column.key, "/path");
  const bool is_files = std::ranges::any_of(footer.columns, [&](const ParquetColumn& other) {
    return other.traits.is_file && other.key == holder;
  });
  return is_files ? holder : std::string_view(column.key);
}

absl::StatusOr<Table> Read(const std::string& path) {
  LADLE_ASSIGN_OR_RETURN(const Opened opened, Open(path));
  const ParquetFooter& footer = *opened.footer;
  LADLE_ASSIGN_OR_RETURN(const HubFeatures features,
                         HubFeatures::Parse(footer.hugging_face, footer.columns));
  Table table(path, Table::Form::kParquet, '\0');
  std::vector<ColumnPlan> plans;
  // By the table's column.
  std::vector<const ParquetColumn*> sources;
  for (const ParquetColumn& source : footer.columns) {
    // A column that is in place and has no places is not read.
    plans.push_back({.is_in_place = source.traits.is_binary});
    if (source.traits.is_binary) continue;
    LADLE_ASSIGN_OR_RETURN(const int column, table.AddColumn(NameInTable(source, footer)));
    if (features.classes.contains(source.key)) {
      table.NameClasses(column, features.classes.at(source.key));
    }
    sources.push_back(&source);
  }
  PlainRecord record;
  size_t bytes = 0;
  const auto take = [&](const Row& row) -> absl::Status {
    // The table also keeps each row's start and line.
    bytes += row.cells.size() + sizeof(size_t) + sizeof(int);
    if (bytes > Table::kMaxBytes) return Invalid("its rows take over ", Table::kMaxBytes, " bytes");
    table.StartRow(static_cast<int>(table.num_rows()) + 1);
    std::string_view cells = row.cells;
    for (size_t i = 0; i < sources.size(); ++i) {
      const Table::Column& column = table.columns()[i];
      const std::optional<std::string_view> cell = TakeCell(cells);
      if (!cell || (!column.class_names.empty() && IsMinusOne(*cell))) continue;
      record.Clear();
      AddCell(*sources[i], *cell, record);
      LADLE_RETURN_IF_ERROR(table.AddField(record, sources[i]->key, column.name));
    }
    return absl::OkStatus();
  };
  for (int group = 0; group < std::ssize(footer.group_rows) && !sources.empty(); ++group) {
    LADLE_RETURN_IF_ERROR(ReadRowGroup(*opened.file, footer, group, plans, take));
  }
  if (table.num_rows() == 0) return absl::DataLossError("it lists no image");
  return table;
}

}  // namespace

absl::StatusOr<Table> ReadParquetTable(const std::string& path) { return At(path, Read(path)); }

absl::StatusOr<bool> HasParquetColumn(const std::string& path, std::string_view key) {
  LADLE_ASSIGN_OR_RETURN(const Opened opened, At(path, Open(path)));
  return std::ranges::count(opened.footer->columns, key, &ParquetColumn::key) > 0;
}

absl::StatusOr<bool> NamesImageFiles(const std::string& path) {
  LADLE_ASSIGN_OR_RETURN(const Opened opened, Open(path));
  const ParquetFooter& footer = *opened.footer;
  if (footer.group_rows.empty()) return false;
  bool has_name = false;
  bool has_bytes = false;
  const auto look = [&](const Row& row) {
    std::string_view cells = row.cells;
    for (const ParquetColumn& column : footer.columns) {
      const std::optional<std::string_view> cell = TakeCell(cells);
      has_bytes |= cell && column.traits.is_binary;
      // A cell ends with its text.
      has_name |= cell && column.traits.kind == Record::Kind::kBytes && HasImageExtension(*cell);
    }
    return absl::CancelledError();
  };
  absl::Status status =
      ReadRowGroup(*opened.file, footer, 0, std::vector<ColumnPlan>(footer.columns.size()), look);
  if (!status.ok() && !absl::IsCancelled(status)) return status;
  return has_name && !has_bytes;
}

}  // namespace ladle
