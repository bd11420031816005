// Tables with a row for each image file, and map files, which are tables without a header.

#pragma once

#include "core/data/reader.h"

namespace ladle {

// Files that name their columns, or folders that hold a `metadata` table.
absl::StatusOr<bool> AreTables(const Input& input);
absl::StatusOr<bool> AreMapFiles(const Input& input);

// Opens either. The images are taken in the order of the rows.
ReaderOrError OpenTables(const Input& input);

// Parquet files that only name their images are tables.
ReaderOrError OpenParquetShardsOrTables(const Input& input);

// Whether the dataset's tables can be read, and no path that `image_path` makes of their rows
// depends on the config's folder.
bool ListsAbsolutePaths(const v1::Dataset& spec, const std::filesystem::path& base);

}  // namespace ladle
