#include "core/formats/table/tables.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/data/file_marks.h"
#include "core/data/shard_checks.h"
#include "core/data/split_choice.h"
#include "core/formats/files/split_names.h"
#include "core/formats/hub/hub_folder.h"
#include "core/formats/parquet/parquet_folder.h"
#include "core/formats/parquet/parquet_reader.h"
#include "core/formats/table/described_tree.h"
#include "core/formats/table/listed_files.h"
#include "core/formats/table/parquet_table.h"
#include "core/formats/table/parse_table.h"
#include "core/formats/table/table_labels.h"
#include "core/formats/table/table_reader.h"
#include "core/storage/glob.h"
#include "core/storage/listing.h"
#include "core/storage/paths.h"
#include "utf8_validity.h"

namespace ladle {
namespace {

using Rows = TableReader::Rows;

bool AreLists(const Input& input) {
  constexpr auto kExtensions = std::to_array<std::string_view>(
      {"txt", "tsv", "csv", "map", "lst", "list", "jsonl", "ndjson", "parquet"});
  return std::ranges::all_of(input.paths, [&](const std::string& path) {
    return std::ranges::count(kExtensions, ExtensionOf(path)) > 0;
  });
}

std::string BaseOf(const Input& input) { return input.base.empty() ? "." : input.base.string(); }

// The table that describes the folder's images, or empty. Any file may be called metadata.csv, so
// it must also have the column that its kind has.
absl::StatusOr<std::string> TableIn(const std::string& folder, const Input& input) {
  if (!input.IsFolder(folder)) return "";
  for (const std::string_view name : {kMetadataJsonLines, kMetadataCsv, kClassesCsv}) {
    std::string path = JoinPath(folder, name);
    const absl::StatusOr<std::string> start = input.Start(path);
    if (absl::IsUnavailable(start.status())) return start.status();
    if (start.ok() && absl::StrContains(*start, name == kClassesCsv ? "filename" : "file_name")) {
      return path;
    }
  }
  std::string path = JoinPath(folder, kMetadataParquet);
  const absl::StatusOr<std::string> start = input.Start(path);
  const absl::StatusOr<bool> has_names =
      start.ok() ? HasParquetColumn(path, "file_name") : start.status();
  if (absl::IsUnavailable(has_names.status())) return has_names.status();
  return has_names.value_or(false) ? path : "";
}

struct TablePath {
  // Empty if a folder holds no table.
  std::string path;
  // Whether `split` has named its folder, and so does not choose among its rows.
  bool is_one_split = false;
};

absl::StatusOr<TablePath> FindTable(const std::string& path, const Input& input) {
  if (!input.IsFolder(path)) return TablePath{path};
  if (!input.spec.split().empty()) {
    LADLE_ASSIGN_OR_RETURN(std::string table, TableIn(JoinPath(path, input.spec.split()), input));
    if (!table.empty()) return TablePath{std::move(table), true};
  }
  LADLE_ASSIGN_OR_RETURN(std::string table, TableIn(path, input));
  return TablePath{std::move(table)};
}

std::string_view FirstFolderOf(const ImageTable& images, int64_t row) {
  const std::string_view path =
      absl::StripPrefix(images.table.Cell(row, images.path_columns[0]), "./");
  const size_t slash = path.find('/');
  return slash == std::string_view::npos ? "" : path.substr(0, slash);
}

// In Hugging Face's layout, one table may list the images of the folders train/ and test/.
bool FoldersTellSplits(const ImageTable& images) {
  if (images.split || images.path_columns.empty() || images.table.form() == Table::Form::kMapFile)
    return false;
  for (int64_t row = 0; row < images.table.num_rows(); ++row) {
    const std::optional<SplitName> split = ParseSplitName(FirstFolderOf(images, row));
    if (!split || !split->rest.empty()) return false;
  }
  return true;
}

// The rows of the stated split, or all.
absl::StatusOr<std::vector<uint32_t>> RowsOfSplit(const ImageTable& images,
                                                  const std::string& split, ImageList& list) {
  const Table& table = images.table;
  const bool by_folder = FoldersTellSplits(images);
  if (!images.split && !by_folder && !split.empty()) {
    return Invalid(table.path(), ": it has no column of splits; remove split, or keep rows by ",
                   "another column with the source's `where`");
  }
  const auto name_of = [&](uint32_t row) {
    return absl::AsciiStrToLower(images.split ? images.SplitOf(row) : FirstFolderOf(images, row));
  };
  std::vector<uint32_t> rows(table.num_rows());
  std::iota(rows.begin(), rows.end(), 0);
  if (!images.split && !by_folder) return rows;
  std::set<std::string> seen;
  for (const uint32_t row : rows) seen.insert(name_of(row));
  const std::vector<std::string> splits(seen.begin(), seen.end());
  if (!split.empty()) {
    LADLE_ASSIGN_OR_RETURN(const std::vector<std::string> wanted,
                           At(table.path(), ChooseSplits(splits, absl::AsciiStrToLower(split))));
    std::erase_if(rows,
                  [&](uint32_t row) { return std::ranges::count(wanted, name_of(row)) == 0; });
  } else if (splits.size() > 1) {
    const std::string& column =
        table.columns()[by_folder ? images.path_columns[0] : *images.split].name;
    list.questions.push_back(
        {.text = absl::StrCat(table.path(), ": its column ", Quoted(column), " holds the splits ",
                              QuotedList(splits), "; set split to one of them, as in `split: ",
                              seen.contains("train") ? "train" : splits.back(),
                              "`, or join several with +"),
         .settled_by_where = column});
  }
  return rows;
}

// A table that is not where its images are, or whose header was missed, shows in its first row.
absl::Status CheckFirstImage(const ImageTable& images, const ImageList& list, const Input& input) {
  const ImageFile& file = list.files.back();
  if (list.origins[file.origin].archive) return absl::OkStatus();
  const absl::Status status = StatFile(list.PathOf(file)).status();
  if (!absl::IsNotFound(status)) return absl::OkStatus();
  if (images.table.form() == Table::Form::kMapFile && !images.label &&
      file.name.find_first_of(",;|") != std::string::npos) {
    return Invalid("there is no file ", Quoted(file.name), "; if these are columns, put the class ",
                   "last, or name them in a header such as label,path");
  }
  const std::string suggestion = SuggestImagePath(images.table, BaseOf(input));
  if (suggestion.empty()) return absl::OkStatus();
  return WithMessage(status, absl::StrCat(list.PathOf(file), ": ", status.message(), suggestion));
}

absl::Status AddRows(int table, const std::vector<uint32_t>& chosen, const TableLabels& labels,
                     const Input& input, Rows& rows, ImageList& list) {
  const ImageTable& images = rows.tables[table];
  const std::string base = BaseOf(input);
  ListedFiles files(images.table.path(), input.spec.image_path().empty() ? "" : base, base,
                    input.storage, list);
  const auto add = [&](uint32_t row) -> absl::Status {
    LADLE_ASSIGN_OR_RETURN(std::string path,
                           images.path.Fill(images.table, row, images.path_columns));
    if (input.spec.image_path().starts_with("~/")) path = ResolvePath(base, path);
    LADLE_RETURN_IF_ERROR(files.Add(path, images.table.LineOf(row)));
    if (row == chosen.front()) LADLE_RETURN_IF_ERROR(CheckFirstImage(images, list, input));
    LADLE_ASSIGN_OR_RETURN(const auto classes, labels.ClassesOf(images, row));
    if (classes && classes->size() == 1) {
      list.files.back().label = static_cast<int32_t>(classes->front());
    } else if (classes) {
      const size_t start = rows.classes.size();
      rows.lists[std::ssize(rows.places)] = {start, start + classes->size()};
      rows.classes.insert(rows.classes.end(), classes->begin(), classes->end());
    }
    rows.places.push_back({table, row});
    return absl::OkStatus();
  };
  for (const uint32_t row : chosen) {
    if (const absl::Status status = add(row); !status.ok())
      return At(images.table.PlaceOf(row), status);
  }
  return absl::OkStatus();
}

// A table with a row for each box, or for each of an image's classes, would teach a classifier that
// one image has several answers. `files` are those of this table.
void AskAboutRepeats(const ImageTable& images, std::span<const ImageFile> files,
                     const v1::Dataset& spec, ImageList& list) {
  constexpr auto kBoxHeadings = std::to_array<std::string_view>(
      {"xmin", "x1", "bbox", "box", "bboxx", "bboxx1", "xcenter", "cx", "x", "left"});
  const bool has_boxes = std::ranges::any_of(images.table.columns(), [&](const auto& column) {
    return std::ranges::count(kBoxHeadings, column.heading) > 0;
  });
  if (!has_boxes && (!images.label || !spec.label_field_key().empty())) return;
  absl::flat_hash_map<std::pair<int, std::string_view>, const ImageFile*> first_of;
  first_of.reserve(files.size());
  size_t repeats = 0;
  std::string first;
  for (const ImageFile& file : files) {
    const auto [earlier, is_new] =
        first_of.emplace(std::pair<int, std::string_view>(file.origin, file.name), &file);
    if (is_new || (!has_boxes && earlier->second->label == file.label) || repeats++ > 0) continue;
    first = absl::StrCat(images.table.path(), ": lines ", earlier->second->line, " and ", file.line,
                         " both name ", Quoted(file.name));
  }
  // A few repeats are noise in the labels.
  if (repeats * 100 <= files.size()) return;
  list.questions.push_back(
      {.text = has_boxes
                   ? first +
                         ", so it has a row for each box, which Ladle does not read; `detection` "
                         "takes TFRecords, and classification a table with one row an image"
                   : first + ", with different labels; give each image one row and set "
                             "label_separator, or state label_field_key if each row is a sample",
       .is_about_labels = true});
}

// Text in another encoding would reach the trainer garbled. A path may be any bytes.
void AskAboutEncoding(const ImageTable& images, ImageList& list) {
  for (int64_t row = 0; row < images.table.num_rows(); ++row) {
    bool is_utf8 = true;
    images.table.ForEachValue(row, [&](int column, std::string_view text) {
      is_utf8 &= utf8_range::IsStructurallyValid(text) ||
                 std::ranges::count(images.path_columns, column) > 0;
    });
    if (is_utf8) continue;
    list.questions.push_back(
        {images.table.PlaceOf(row) + ": it is not UTF-8; save the table as that"});
    return;
  }
}

std::string DescribeRoles(const ImageTable& images) {
  const auto name = [&](int column) { return Quoted(images.table.columns()[column].name); };
  std::string label =
      images.label ? "the label is column " + name(*images.label) : "no column is the label";
  if (!images.label_columns.empty()) {
    label = absl::StrCat("the label is in ", images.label_columns.size(), " columns of 0 and 1");
  }
  return absl::StrCat("the image is named by column ", name(images.path_columns[0]), ", and ",
                      label);
}

struct FoundTables {
  std::vector<ImageTable> tables;
  // The split to take from each.
  std::vector<std::string> splits;
};

absl::StatusOr<FoundTables> ReadTables(const Input& input) {
  FoundTables found;
  for (const std::string& path : input.paths) {
    LADLE_ASSIGN_OR_RETURN(const TablePath table, FindTable(path, input));
    std::vector<std::string> files = {table.path};
    if (table.path.empty()) {
      LADLE_ASSIGN_OR_RETURN(files, FindInHubFolder(input, path, HasParquetName));
    }
    if (files.empty()) {
      return Invalid(path, ": is a folder with no ", kMetadataCsv, " or ", kMetadataJsonLines,
                     " that has a column file_name; name the table or map file in it");
    }
    for (const std::string& file : files) {
      LADLE_ASSIGN_OR_RETURN(ImageTable images, ReadImageTable(file, input.spec, BaseOf(input)));
      found.tables.push_back(std::move(images));
      found.splits.push_back(table.is_one_split || table.path.empty() ? "" : input.spec.split());
    }
  }
  return found;
}

// Null if the tables are not beside class folders. Otherwise it takes them out of `found`.
ReaderOrError OpenIfClassFolders(const Input& input, absl::StatusOr<FoundTables>& found) {
  if (absl::IsUnavailable(found.status())) return found.status();
  LADLE_ASSIGN_OR_RETURN(std::optional<ImageList> tree, ListClassFolders(input));
  if (!tree) return nullptr;
  if (!found.ok()) {
    tree->questions.push_back(FoldersOrTable(found.status().message(), /*is_about_labels=*/false));
    return FileReader::Open(*std::move(tree), input);
  }
  ImageList asked;
  for (const ImageTable& images : found->tables) {
    if (images.split && input.spec.split().empty()) {
      LADLE_RETURN_IF_ERROR(RowsOfSplit(images, "", asked).status());
    }
  }
  Rows rows = {std::move(found->tables)};
  if (!JoinRows(*tree, rows)) {
    found->tables = std::move(rows.tables);
    return nullptr;
  }
  tree->questions.insert(tree->questions.end(), asked.questions.begin(), asked.questions.end());
  return TableReader::Open(*std::move(tree), std::move(rows), input);
}

ReaderOrError OpenRows(const Input& input, std::optional<v1::Dataset::FileType> file_type) {
  LADLE_RETURN_IF_ERROR(CheckShardNames(input.paths, input));
  absl::StatusOr<FoundTables> found = ReadTables(input);
  if (ReaderOrError tree = OpenIfClassFolders(input, found); !tree.ok() || *tree != nullptr) {
    return tree;
  }
  LADLE_RETURN_IF_ERROR(found.status());
  Rows rows = {std::move(found->tables)};
  LADLE_ASSIGN_OR_RETURN(const TableLabels labels,
                         TableLabels::Number(rows.tables, input.spec, BaseOf(input)));
  ImageList list;
  list.file_type = file_type;
  list.class_names = labels.class_names();
  list.questions = labels.questions();
  std::vector<std::vector<uint32_t>> chosen;
  size_t total = 0;
  for (size_t i = 0; i < rows.tables.size(); ++i) {
    LADLE_ASSIGN_OR_RETURN(chosen.emplace_back(),
                           RowsOfSplit(rows.tables[i], found->splits[i], list));
    total += chosen.back().size();
  }
  list.files.reserve(total);
  rows.places.reserve(total);
  bool has_columns = false;
  for (int i = 0; i < std::ssize(rows.tables); ++i) {
    const ImageTable& images = rows.tables[i];
    LADLE_RETURN_IF_ERROR(AddRows(i, chosen[i], labels, input, rows, list));
    if (images.table.form() == Table::Form::kMapFile) continue;
    if (!std::exchange(has_columns, true)) list.notes.push_back(DescribeRoles(images));
    list.questions.insert(list.questions.end(), images.questions.begin(), images.questions.end());
    AskAboutRepeats(images, std::span(list.files).last(chosen[i].size()), input.spec, list);
    AskAboutEncoding(images, list);
  }
  if (has_columns || !rows.lists.empty())
    return TableReader::Open(std::move(list), std::move(rows), input);
  rows = {};
  return FileReader::Open(std::move(list), input);
}

}  // namespace

absl::StatusOr<bool> AreTables(const Input& input) {
  if (input.spec.file_type() == v1::Dataset::FILE_TYPE_MAP_FILE) return false;
  if (AreLists(input) && !input.IsFolder(input.paths[0])) {
    if (HasParquetName(input.paths[0])) return true;
    LADLE_ASSIGN_OR_RETURN(const std::string start, input.Start(input.paths[0]));
    return NamesItsColumns(start, StatedColumns(input.spec).value_or(std::vector<std::string>()));
  }
  for (const std::string& path : input.paths) {
    LADLE_ASSIGN_OR_RETURN(const TablePath table, FindTable(path, input));
    if (table.path.empty() || table.path == path) return false;
  }
  return true;
}

absl::StatusOr<bool> AreMapFiles(const Input& input) {
  return input.spec.file_type() != v1::Dataset::FILE_TYPE_TABLE && AreLists(input);
}

bool ListsAbsolutePaths(const v1::Dataset& spec, const std::filesystem::path& base) {
  const Storage storage;
  const absl::StatusOr<Input> input = Input::Of(spec, base, storage);
  if (!input.ok()) return false;
  const absl::StatusOr<FoundTables> found = ReadTables(*input);
  if (!found.ok()) return false;
  return std::ranges::all_of(found->tables, [](const ImageTable& images) {
    for (int64_t row = 0; row < images.table.num_rows(); ++row) {
      const std::string path =
          images.path.Fill(images.table, row, images.path_columns).value_or("/");
      if (!path.starts_with('/') && !path.starts_with(".../") && !IsBucketPath(path)) return false;
    }
    return true;
  });
}

ReaderOrError OpenTables(const Input& input) { return OpenRows(input, std::nullopt); }

ReaderOrError OpenParquetShardsOrTables(const Input& input) {
  ReaderOrError shards = OpenParquetFiles(input);
  if (shards.ok() || !input.spec.raw_shape().empty()) return shards;
  // This reads a footer again, so it is left until the files have failed as shards.
  const absl::StatusOr<Split> files = FindParquetFiles(input);
  if (!files.ok() || !NamesImageFiles(files->shards[0]).value_or(false)) return shards;
  return OpenRows(input, v1::Dataset::FILE_TYPE_TABLE);
}

}  // namespace ladle
