// Which of a table's columns give the image, the label and the split.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/data/reader.h"
#include "core/formats/table/path_template.h"
#include "core/formats/table/table.h"
#include "ladle/v1/dataset.pb.h"

namespace ladle {

// The tables that describe the folder they lie in: Hugging Face's three, and Roboflow's.
inline constexpr std::string_view kMetadataCsv = "metadata.csv";
inline constexpr std::string_view kMetadataJsonLines = "metadata.jsonl";
inline constexpr std::string_view kMetadataParquet = "metadata.parquet";
inline constexpr std::string_view kClassesCsv = "_classes.csv";

// A table, and the roles of its columns.
struct ImageTable {
  // The name of the row's split. Needs `split`.
  std::string_view SplitOf(int64_t row) const;

  Table table;
  PathTemplate path = {};
  // Those that `path` names.
  std::vector<int> path_columns = {};
  // At most one of these two is set.
  std::optional<int> label = {};
  std::vector<int> label_columns = {};
  std::optional<int> split = {};
  // If that is a column of true and false, all such columns, as in `is_val,is_test`.
  std::vector<int> split_flags = {};
  std::vector<OpenQuestion> questions = {};
};

// The columns that the settings name.
absl::StatusOr<std::vector<std::string>> StatedColumns(const v1::Dataset& spec);

// Reads the file, and goes by the settings and then by the columns' names. `base` is the config's
// folder. Errors name the file.
absl::StatusOr<ImageTable> ReadImageTable(const std::string& path, const v1::Dataset& spec,
                                          const std::string& base);

// "; the images seem to lie at `image_path: ...`" if the first row's image is found near the table,
// and otherwise empty.
std::string SuggestImagePath(const Table& table, const std::string& base);

}  // namespace ladle
