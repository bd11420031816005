// Class folders with a `metadata` table beside them. The folders give the records, their order and
// their labels, just as without the table, which only adds its columns as fields.

#pragma once

#include <optional>

#include "core/formats/table/table_reader.h"

namespace ladle {

// Nothing unless the input is class folders, and its settings ask for nothing that only a table
// has. Fails only in an outage.
absl::StatusOr<std::optional<ImageList>> ListClassFolders(const Input& input);

// Gives each image its row, and the tree a question where the tables contradict it. False, with
// nothing changed, if the tables show that the folders are no classes, as `images` and `masks` are
// not.
bool JoinRows(ImageList& tree, TableReader::Rows& rows);

// Asks whether the folders or the table are meant, since `cause` keeps them from being joined.
OpenQuestion FoldersOrTable(std::string_view cause, bool is_about_labels);

}  // namespace ladle
