// Writes tables a piece at a time. Parquet's writer lives in the module that has libparquet.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "absl/status/statusor.h"

namespace ladle {

// One column's values for some rows. They belong to the caller, and text must be UTF-8.
struct TableColumn {
  using Values = std::variant<std::span<const int64_t>, std::span<const int32_t>,
                              std::span<const float>, std::span<const std::string_view>>;

  std::string name;
  Values values;
  // If above 0, each row has a list of this many values.
  int list_size = 0;
};

// Not thread-safe.
class TableWriter {
 public:
  // Takes the file's bytes, in order.
  using Sink = std::function<absl::Status(std::string_view bytes)>;

  virtual ~TableWriter() = default;

  // Every call has the same columns. The first declares them, so there must be one, even of no
  // rows.
  virtual absl::Status Write(std::span<const TableColumn> columns, size_t rows) = 0;
  virtual absl::Status Finish() = 0;
};

// Thread-safe.
class ParquetWriters {
 public:
  virtual ~ParquetWriters() = default;

  // The writer holds one row group in memory.
  virtual std::unique_ptr<TableWriter> Make(TableWriter::Sink sink) = 0;
};

}  // namespace ladle

// What the module exports for writing.
extern "C" [[gnu::visibility("default")]] ladle::ParquetWriters* LadleParquetWriters();
