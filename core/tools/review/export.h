#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "core/labels/label_rows.h"

namespace ladle {

struct ExportFile {
  // On a disk or in a bucket. It ends in .csv or .parquet.
  std::string path;
  // A file that is there already may hold somebody's corrections, so it is refused without this.
  bool overwrite = false;

  bool is_csv() const;
  // Finds the mistakes that need no rows to be read.
  absl::Status Check() const;
};

// Writes the rows a piece at a time, into a file that appears whole or not at all, and counts them.
// `class_names` may be empty. If `older` is not null, its labels get columns too. A CSV file of
// labels ends in the empty column `correction`, for people to fill in.
absl::StatusOr<int64_t> ExportLabels(LabelRows& rows, std::span<const std::string> class_names,
                                     const TopLabels* older, const ExportFile& file);

}  // namespace ladle
