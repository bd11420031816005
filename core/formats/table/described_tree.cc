#include "core/formats/table/described_tree.h"

#include <algorithm>
#include <filesystem>

#include "absl/container/flat_hash_set.h"
#include "core/base/status.h"
#include "core/formats/files/image_folder.h"
#include "core/storage/listing.h"

namespace ladle {
namespace {

using Place = TableReader::Rows::Place;

std::string Normal(const std::string& path) {
  return std::filesystem::path(path).lexically_normal();
}

// The table may give the folder's name or its number.
bool Contradicts(const ImageTable& images, int64_t row, int32_t label, const ImageList& tree) {
  const Table& table = images.table;
  const std::string& folder = tree.class_names[label];
  bool differs = false;
  table.ForEachValue(row, [&](int column, std::string_view text) {
    if (column == images.label) {
      differs |= text != folder && ParseWholeOrTruth(text) != label;
    } else if (std::ranges::count(images.label_columns, column) > 0) {
      differs |= (ParseWholeOrTruth(text) == 1) != (table.columns()[column].name == folder);
    }
  });
  return differs;
}

}  // namespace

absl::StatusOr<std::optional<ImageList>> ListClassFolders(const Input& input) {
  const v1::Dataset& spec = input.spec;
  const auto columns = StatedColumns(spec);
  if (spec.has_file_type() || !columns.ok() || !columns->empty() ||
      !spec.label_separator().empty() || !input.AreFolders()) {
    return std::nullopt;
  }
  absl::StatusOr<ImageList> tree = ListImageFolders(input);
  if (absl::IsUnavailable(tree.status())) return tree.status();
  const auto differs = [&](const ImageFile& file) { return file.label != tree->files[0].label; };
  if (!tree.ok() || std::ranges::none_of(tree->files, differs)) return std::nullopt;
  return *std::move(tree);
}

bool JoinRows(ImageList& tree, TableReader::Rows& rows) {
  std::optional<OpenQuestion> repeat;
  absl::flat_hash_map<std::string, Place> by_path;
  for (int32_t number = 0; const ImageTable& images : rows.tables) {
    const std::filesystem::path folder = FolderOf(images.table.path());
    for (uint32_t row = 0; row < images.table.num_rows(); ++row) {
      const auto name = images.path.Fill(images.table, row, images.path_columns);
      if (!name.ok() || by_path.emplace(Normal(folder / *name), Place{number, row}).second)
        continue;
      if (repeat) continue;
      repeat = FoldersOrTable(images.table.PlaceOf(row) + " names an image again", false);
    }
    ++number;
  }

  std::optional<OpenQuestion> conflict;
  absl::flat_hash_set<int32_t> listed_classes;
  std::vector<Place> places;
  // This row is yet to be added, and has no values.
  const Place unlisted = {0, static_cast<uint32_t>(rows.tables[0].table.num_rows())};
  for (const ImageFile& file : tree.files) {
    const auto found = by_path.find(Normal(tree.PathOf(file)));
    const auto [table, row] =
        places.emplace_back(found == by_path.end() ? unlisted : found->second);
    if (found == by_path.end() || !file.label) continue;
    listed_classes.insert(*file.label);
    if (conflict || !Contradicts(rows.tables[table], row, *file.label, tree)) continue;
    conflict =
        FoldersOrTable(absl::StrCat(rows.tables[table].table.PlaceOf(row), " gives ",
                                    Quoted(file.name), " another label than its folder does"),
                       /*is_about_labels=*/true);
  }
  if (listed_classes.size() < 2 && !tree.questions.empty()) return false;

  for (OpenQuestion& question : tree.questions) {
    question.text += "; or set `file_type: table` to go by " + rows.tables[0].table.path();
  }
  if (repeat) tree.questions.push_back(*repeat);
  if (conflict) tree.questions.insert(tree.questions.begin(), *conflict);
  tree.notes.push_back(absl::StrCat("the folders are the classes, and ",
                                    rows.tables[0].table.path(), " only adds its columns"));
  rows.tables[0].table.StartRow(0);
  rows.places = std::move(places);
  return true;
}

OpenQuestion FoldersOrTable(std::string_view cause, bool is_about_labels) {
  return {absl::StrCat(cause, "; set `file_type: image_folder` to go by the class folders, or ",
                       "`file_type: table` to go by the table"),
          is_about_labels};
}

}  // namespace ladle
