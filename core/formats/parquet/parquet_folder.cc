#include "core/formats/parquet/parquet_folder.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/data/file_marks.h"
#include "core/data/shard_checks.h"
#include "core/data/shard_name.h"
#include "core/formats/hub/hub_folder.h"
#include "core/formats/parquet/library.h"
#include "core/storage/listing.h"

namespace ladle {
namespace {

using Paths = std::vector<std::string>;

// What writers leave beside their files, and a glob takes in with them.
bool IsCompanion(std::string_view path) {
  const std::string extension = ExtensionOf(path);
  return extension == "md" || extension == "json" || extension == "crc" ||
         (NameOf(path).starts_with('_') && !HasParquetName(path));
}

}  // namespace

bool HasParquetName(std::string_view path) {
  const std::string extension = ExtensionOf(path);
  return extension == "parquet" || extension == "parq" || extension == "pq";
}

absl::StatusOr<bool> AreParquetFiles(const Input& input) {
  // These are settings of a table, which may be in Parquet too.
  if (!input.spec.image_path().empty() || !input.spec.label_columns().empty()) return false;
  const auto first = std::ranges::find_if_not(input.paths, IsCompanion);
  if (first == input.paths.end()) return false;
  if (!input.IsFolder(*first)) {
    // By its name too, so that a Git LFS pointer or an empty file gets this format's error.
    if (HasParquetName(*first)) return true;
    if (HasImageExtension(*first)) return false;
    LADLE_ASSIGN_OR_RETURN(const std::string start, input.Start(*first));
    return start.starts_with(kParquetMark);
  }
  LADLE_ASSIGN_OR_RETURN(const FolderSurvey search, GlanceAtFolder(input, *first, HasParquetName));
  // img2dataset writes a table beside each tar, and people keep tables beside their images. A
  // repository of Hugging Face's may have pictures for its card.
  const auto is_named_as_data = [&](const std::string& path) {
    return NumberedName::Parse(NameOf(path)) ||
           (search.has_card && FolderOf(path) != *first && NameOf(path) != "metadata.parquet");
  };
  return !search.files.empty() && !search.met_tars &&
         (!search.met_images || std::ranges::any_of(search.files, is_named_as_data));
}

absl::StatusOr<Split> FindParquetFiles(const Input& input) {
  Paths shards;
  Paths files;
  for (const std::string& path : input.paths) {
    if (input.IsFolder(path)) {
      LADLE_ASSIGN_OR_RETURN(const Paths found, FindInHubFolder(input, path, HasParquetName));
      if (found.empty()) return absl::NotFoundError(path + ": holds no .parquet file");
      shards.insert(shards.end(), found.begin(), found.end());
    } else if (input.paths.size() == 1 || !IsCompanion(path)) {
      files.push_back(path);
    }
  }
  LADLE_ASSIGN_OR_RETURN(files, FilesOfSplit(files, input.spec.split()));
  shards.insert(shards.end(), files.begin(), files.end());
  if (shards.empty()) return absl::NotFoundError("input_path matches no Parquet file");
  LADLE_RETURN_IF_ERROR(CheckShardNames(shards, input));
  return Split{shards};
}

}  // namespace ladle
