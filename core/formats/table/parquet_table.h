// Parquet files whose rows name image files, rather than hold the images.

#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/formats/table/table.h"

namespace ladle {

// Leaves out the binary columns. The paths of Hugging Face's `Image` take the name of that column.
// Rows count as lines, from 1. Errors name the file.
absl::StatusOr<Table> ReadParquetTable(const std::string& path);

absl::StatusOr<bool> HasParquetColumn(const std::string& path, std::string_view key);

// Whether the first row has the name of an image file, and no binary value.
absl::StatusOr<bool> NamesImageFiles(const std::string& path);

}  // namespace ladle
