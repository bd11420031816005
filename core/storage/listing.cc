#include "core/storage/listing.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "core/base/status.h"
#include "core/storage/bucket/object_store.h"
#include "core/storage/file_system.h"
#include "core/storage/tree_listing.h"

namespace ladle {
namespace {

constexpr auto kImageExtensions = std::to_array<std::string_view>(
    {"jpg", "jpeg", "png",   "webp", "bmp",  "gif",  "tif", "tiff", "jpe", "jfif",
     "jif", "jfi",  "pjpeg", "pjp",  "mpo",  "apng", "dib", "btf",  "tf8", "ppm",
     "pgm", "pbm",  "pnm",   "avif", "heic", "heif", "jp2", "jxl",  "dcm"});
constexpr auto kSystemNames =
    std::to_array<std::string_view>({"__MACOSX", "__pycache__", "@eaDir", "lost+found",
                                     "$RECYCLE.BIN", "System Volume Information"});

bool IsVisible(std::string_view name) {
  return !name.empty() && name[0] != '.' && std::ranges::count(kSystemNames, name) == 0;
}

std::string_view WithoutFinalSlashes(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path;
}

}  // namespace

absl::StatusOr<std::vector<FolderEntry>> ListFolder(const std::string& folder) {
  LADLE_ASSIGN_OR_RETURN(std::vector<FolderEntry> entries,
                         FileSystem::Of(folder).List(folder, IsVisible));
  std::ranges::sort(entries, {}, &FolderEntry::name);
  return entries;
}

absl::StatusOr<TreeListing> TreeListing::Of(const std::string& root,
                                            std::span<const std::string> subfolders, int threads) {
  TreeListing tree;
  tree.root_ = root;
  if (!IsBucketPath(root) || subfolders.empty()) return tree;
  LADLE_ASSIGN_OR_RETURN(std::vector<FileInfo> objects, ListBucketTree(root, subfolders, threads));
  const size_t root_bytes = ResolvePath("", root).size() + 1;
  for (FileInfo& object : objects) {
    const std::string path = std::exchange(object.path, {}).substr(root_bytes);
    // An object makes each folder on the way to it known to the one above.
    std::vector<FolderEntry>* entries = &tree.listed_[""];
    for (size_t start = 0; start < path.size();) {
      const size_t end = std::min(path.find('/', start), path.size());
      std::string name = path.substr(start, end - start);
      if (!IsVisible(name)) break;
      if (end == path.size()) {
        entries->push_back({std::move(name), false, object.size, std::move(object.version)});
        break;
      }
      const auto [folder, is_new] = tree.listed_.try_emplace(path.substr(0, end));
      if (is_new) entries->push_back({std::move(name), true});
      entries = &folder->second;
      start = end + 1;
    }
  }
  return tree;
}

absl::StatusOr<std::vector<FolderEntry>> TreeListing::Take(const std::string& below) {
  const auto found = listed_.find(below);
  if (found == listed_.end()) return ListFolder(JoinPath(root_, below));
  std::ranges::sort(found->second, {}, &FolderEntry::name);
  return std::move(found->second);
}

bool IsFolder(const std::string& path) { return FileSystem::Of(path).IsFolder(path); }

std::string JoinPath(std::string_view folder, std::string_view name) {
  return absl::StrCat(folder, folder.empty() || folder.ends_with('/') ? "" : "/", name);
}

std::string_view FolderOf(std::string_view path) {
  path = WithoutFinalSlashes(path);
  const size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "." : path.substr(0, std::max<size_t>(slash, 1));
}

std::string_view NameOf(std::string_view path) {
  path = WithoutFinalSlashes(path);
  return path.substr(path.rfind('/') + 1);
}

std::string ExtensionOf(std::string_view path) {
  const std::string_view name = NameOf(path);
  const size_t dot = name.rfind('.');
  return dot == std::string_view::npos ? "" : absl::AsciiStrToLower(name.substr(dot + 1));
}

bool HasImageExtension(std::string_view path) {
  const std::string extension = ExtensionOf(path);
  return std::ranges::find(kImageExtensions, extension) != kImageExtensions.end();
}

}  // namespace ladle
