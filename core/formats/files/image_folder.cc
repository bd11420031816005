#include "core/formats/files/image_folder.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/formats/files/file_reader.h"
#include "core/formats/files/image_tree.h"
#include "core/storage/listing.h"
#include "core/storage/paths.h"

namespace ladle {

absl::StatusOr<bool> AreImageFolders(const Input& input) {
  return std::ranges::all_of(input.paths, HasImageExtension) || input.AreFolders();
}

absl::StatusOr<ImageList> ListImageFolders(const Input& input) {
  const auto& [spec, base, storage, paths, answers] = input;
  TreeOptions tree = {.spec = spec,
                      .written = {{"--cache-dir", storage.cache.folder()},
                                  {"--index-dir", storage.cache.shared_folder()}}};
  if (!spec.labels_dir().empty()) tree.written["labels_dir"] = ResolvePath(base, spec.labels_dir());
  if (!spec.classes_from().empty()) tree.classes_from = ResolvePath(base, spec.classes_from());
  return ListImageTrees(input, tree);
}

ReaderOrError OpenImageFolders(const Input& input) {
  LADLE_ASSIGN_OR_RETURN(ImageList list, ListImageFolders(input));
  if (list.files.empty()) {
    return Invalid(input.paths[0],
                   ": is a folder without images; if it holds shards, name them, as in ",
                   "folder/*, and if a table or a map file, name that");
  }
  return FileReader::Open(std::move(list), input);
}

}  // namespace ladle
