#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "core/labels/label_rows.h"
#include "core/storage/file_system.h"

namespace ladle {

struct ExportFile {
  // On a disk or in a bucket. It ends in .csv or .parquet, or for boxes in .json.
  std::string path;
  // A file that is there already may hold somebody's corrections, so it is refused without this.
  bool overwrite = false;

  bool is_csv() const;
  bool is_table() const;
  bool is_coco() const;
  // Finds the mistakes that need no rows to be read.
  absl::Status Check() const;
  // Checks, and then makes the file, which appears whole or not at all.
  absl::Status Create(FileSystem::Writer write) const;
};

// Writes the rows as a table, a piece at a time, and counts them.
// `class_names` may be empty. If `older` is not null, its labels get columns too. A CSV file of
// labels ends in the empty column `correction`, for people to fill in.
absl::StatusOr<int64_t> ExportLabels(LabelRows& rows, std::span<const std::string> class_names,
                                     const TopLabels* older, const ExportFile& file);

}  // namespace ladle
