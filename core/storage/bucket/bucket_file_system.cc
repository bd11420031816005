// FileSystem in buckets, where a prefix with objects below it counts as a folder.

#include <fnmatch.h>

#include <algorithm>
#include <iterator>

#include "absl/strings/strip.h"
#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/storage/bucket/object_store.h"
#include "core/storage/cache/cached_file.h"
#include "core/storage/glob.h"
#include "core/storage/local_file.h"

namespace ladle {
namespace {

constexpr int kRemovalsAtOnce = 32;

absl::Status WriteObject(const std::string& path, IfExists if_exists, FileSystem::Writer write) {
  LADLE_ASSIGN_OR_RETURN(ObjectStore* const store, ObjectStore::Get());
  return store->Write(ResolvePath("", path), if_exists, write);
}

absl::StatusOr<std::string> ReadWholeObject(const std::string& path, size_t max_bytes) {
  LADLE_ASSIGN_OR_RETURN(ObjectStore* const store, ObjectStore::Get());
  absl::StatusOr<std::string> content = store->Load(path, max_bytes);
  if (absl::IsOutOfRange(content.status())) return LargerThan(max_bytes);
  return content;
}

// One listing finds the object itself, all that is below it, and the marks of folders.
absl::Status RemoveObjects(const std::string& path) {
  LADLE_ASSIGN_OR_RETURN(ObjectStore* const store, ObjectStore::Get());
  const std::string folder = path + "/";
  ObjectQuery query = {path, Depth::kTree};
  do {
    LADLE_ASSIGN_OR_RETURN(ObjectPage page, store->List(query));
    std::erase_if(page.objects, [&](const FileInfo& object) {
      return object.path != path && !object.path.starts_with(folder);
    });
    LADLE_RETURN_IF_ERROR(InParallel(std::ssize(page.objects), kRemovalsAtOnce, [&](int64_t i) {
      return store->Remove(page.objects[i].path);
    }));
    query.page = std::move(page.next);
  } while (!query.page.empty());
  return absl::OkStatus();
}

// Lists one level for each part of the pattern that has a wildcard.
absl::Status AddObjects(const std::string& pattern, size_t literal_bytes,
                        std::vector<std::string>& paths) {
  const size_t wildcard = pattern.find_first_of(kWildcards, literal_bytes);
  if (wildcard == std::string::npos) {
    const absl::Status found = StatObject(pattern).status();
    if (absl::IsNotFound(found)) {
      LADLE_ASSIGN_OR_RETURN(const bool is_folder, HasObjectsBelow(pattern));
      if (!is_folder) return absl::OkStatus();
    } else if (!found.ok()) {
      return At(pattern, found);
    }
    paths.push_back(pattern);
    return absl::OkStatus();
  }
  const size_t start = pattern.rfind('/', wildcard) + 1;
  const size_t end = std::min(pattern.find('/', wildcard), pattern.size());
  if (pattern[start - 2] == '/') return Invalid(pattern, ": a bucket's name cannot be a pattern");
  const std::string part = pattern.substr(start, end - start);
  const bool is_last = end == pattern.size();
  // A backslash in a pattern is no part of the names that it matches.
  const std::string name_start = part.substr(0, std::min(wildcard - start, part.find('\\')));
  LADLE_ASSIGN_OR_RETURN(const auto objects,
                         ListBucket(pattern.substr(0, start), Depth::kOneLevel, name_start));
  std::vector<std::string> files;
  std::vector<std::string> folders;
  for (const FileInfo& object : objects) {
    std::string path(absl::StripSuffix(object.path, "/"));
    const std::string name = path.substr(start);
    if (name != part && fnmatch(part.c_str(), name.c_str(), FNM_PERIOD) != 0) continue;
    (object.path.ends_with('/') ? folders : files).push_back(std::move(path));
  }
  if (is_last) {
    // Folders match the last part only if no file does.
    std::ranges::move(files.empty() ? folders : files, std::back_inserter(paths));
    return absl::OkStatus();
  }
  for (const std::string& folder : folders) {
    LADLE_RETURN_IF_ERROR(AddObjects(folder + pattern.substr(end), folder.size(), paths));
  }
  return absl::OkStatus();
}

class BucketFileSystem final : public FileSystem {
  bool is_remote() const override { return true; }

  bool Exists(const std::string& path) const override { return StatObject(path).ok(); }

  bool IsFolder(const std::string& path) const override {
    return HasObjectsBelow(path).value_or(false);
  }

  std::string RealPath(const std::string& path) const override { return path; }

  absl::StatusOr<std::vector<FolderEntry>> List(const std::string& folder,
                                                NameFilter wanted) const override {
    LADLE_ASSIGN_OR_RETURN(std::vector<FileInfo> objects, ListBucket(folder, Depth::kOneLevel));
    std::vector<FolderEntry> entries;
    for (FileInfo& object : objects) {
      const std::string_view name = NameOf(object.path);
      if (!wanted(name)) continue;
      entries.push_back({std::string(name), object.path.ends_with('/'), object.size,
                         std::move(object.version), std::move(object.checksum)});
    }
    return entries;
  }

  absl::Status Glob(const std::filesystem::path& base, std::string_view pattern,
                    std::vector<std::string>& paths) const override {
    return AddObjects(ResolvePath(base, pattern), 0, paths);
  }

  absl::StatusOr<FileInfo> Stat(const std::string& path) const override { return StatObject(path); }

  absl::StatusOr<std::shared_ptr<const File>> Open(std::string path,
                                                   const Storage&) const override {
    LADLE_ASSIGN_OR_RETURN(FileInfo info, StatObject(path));
    return OpenObject(std::move(info));
  }

  absl::Status Replace(const std::string& path,
                       std::initializer_list<std::string_view> pieces) const override {
    return WriteObject(path, IfExists::kReplace, [pieces](Append append) {
      for (const std::string_view piece : pieces) LADLE_RETURN_IF_ERROR(append(piece));
      return absl::OkStatus();
    });
  }

  absl::StatusOr<std::string> ReadWhole(const std::string& path, size_t max_bytes) const override {
    const std::string resolved = ResolvePath("", path);
    return At(resolved, ReadWholeObject(resolved, max_bytes));
  }

  absl::Status Create(const std::string& path, Writer write) const override {
    return At(path, WriteObject(path, IfExists::kFail, write));
  }

  absl::Status Touch(const std::string& path) const override {
    const absl::Status status =
        WriteObject(path, IfExists::kFail, [](Append) { return absl::OkStatus(); });
    return absl::IsAlreadyExists(status) ? absl::OkStatus() : At(path, status);
  }

  absl::Status Remove(const std::string& path) const override {
    const absl::Status status = RemoveObjects(ResolvePath("", path));
    return absl::IsNotFound(status) ? absl::OkStatus() : At(path, status);
  }
};

constexpr BucketFileSystem kBuckets;

}  // namespace

std::shared_ptr<const File> File::OfObject(FileInfo info, const Storage& storage) {
  return Cached(OpenObject(std::move(info)), storage);
}

const FileSystem& FileSystem::Buckets() { return kBuckets; }

}  // namespace ladle
