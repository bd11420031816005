#include <algorithm>
#include <iterator>

#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/storage/bucket/cancel.h"
#include "core/storage/bucket/object_store.h"
#include "core/storage/module.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

class Object final : public File {
 public:
  explicit Object(FileInfo info) : File(std::move(info)) {}

  absl::StatusOr<size_t> ReadAt(uint64_t offset, absl::Span<char> buffer) const override {
    if (offset >= size() || buffer.empty()) return 0;
    LADLE_ASSIGN_OR_RETURN(ObjectStore* const store, ObjectStore::Get());
    LADLE_ASSIGN_OR_RETURN(const ObjectStore::Reader read, store->Open(info_));
    absl::StatusOr<size_t> count = read(offset, buffer.subspan(0, size() - offset));
    if (absl::IsFailedPrecondition(count.status())) return FileChanged();
    return count;
  }

  absl::Status CheckUnchanged() const override {
    LADLE_ASSIGN_OR_RETURN(const FileInfo now, StatObject(path()));
    return now.version == version() ? absl::OkStatus() : FileChanged();
  }
};

// Adds one page after another until the last, or until `is_enough`, which is asked if more follow.
absl::Status AddPages(ObjectQuery query, std::vector<FileInfo>& objects,
                      absl::FunctionRef<bool()> is_enough) {
  LADLE_ASSIGN_OR_RETURN(ObjectStore* const store, ObjectStore::Get());
  while (true) {
    LADLE_ASSIGN_OR_RETURN(ObjectPage page, store->List(query));
    std::ranges::move(page.objects, std::back_inserter(objects));
    if (page.next.empty() || is_enough()) return absl::OkStatus();
    if (page.next == query.page) return absl::DataLossError("the bucket's listing never ends");
    query.page = std::move(page.next);
  }
}

// Sorts a folder's objects, and drops those that no path can name.
std::vector<FileInfo> Tidied(std::vector<FileInfo> objects, const std::string& folder) {
  std::erase_if(objects, [&](const FileInfo& object) {
    return object.path.size() <= folder.size() + 1 ||
           object.path.find("//", folder.size()) != std::string::npos;
  });
  std::ranges::sort(objects, {}, &FileInfo::path);
  const auto repeated = std::ranges::unique(objects, {}, &FileInfo::path);
  objects.erase(repeated.begin(), repeated.end());
  return objects;
}

}  // namespace

absl::StatusOr<ObjectStore*> ObjectStore::Get() {
  return LoadModule<ObjectStore>("buckets", "LadleObjectStore", &IsRequestCancelled);
}

absl::StatusOr<std::vector<FileInfo>> ListBucket(const std::string& folder, Depth depth,
                                                 std::string_view name_start) {
  const std::string path = ResolvePath("", folder);
  std::vector<FileInfo> objects;
  const ObjectQuery query = {absl::StrCat(path, "/", name_start), depth};
  LADLE_RETURN_IF_ERROR(At(path, AddPages(query, objects, [] { return false; })));
  return Tidied(std::move(objects), path);
}

absl::StatusOr<std::vector<FileInfo>> ListBucketTree(const std::string& folder,
                                                     std::span<const std::string> subfolders,
                                                     int threads) {
  const std::string path = ResolvePath("", folder);
  const ObjectQuery whole = {path + "/", Depth::kTree};
  std::vector<FileInfo> objects;
  bool goes_on = false;
  LADLE_RETURN_IF_ERROR(
      At(path, AddPages(whole, objects, [&] { return goes_on = !objects.empty(); })));
  if (!goes_on) return Tidied(std::move(objects), path);

  std::vector<std::string> cuts = {objects.back().path};
  // The first page tells how many folders fill one, and no stretch is meant to be shorter.
  const size_t listed = std::ranges::count_if(
      subfolders, [&](const std::string& name) { return JoinPath(path, name) < cuts[0]; });
  const size_t step = std::max<size_t>({1, listed, subfolders.size() / threads});
  for (size_t i = listed + step; i < subfolders.size(); i += step) {
    cuts.push_back(JoinPath(path, subfolders[i]));
  }
  std::vector<std::vector<FileInfo>> stretches(cuts.size());
  const auto list_stretch = [&](int64_t i) {
    ObjectQuery query = whole;
    query.from = cuts[i];
    return AddPages(query, stretches[i], [&] {
      return i + 1 < std::ssize(cuts) && !stretches[i].empty() &&
             stretches[i].back().path >= cuts[i + 1];
    });
  };
  LADLE_RETURN_IF_ERROR(At(path, InParallel(std::ssize(cuts), threads, list_stretch)));
  for (std::vector<FileInfo>& stretch : stretches) {
    std::ranges::move(stretch, std::back_inserter(objects));
    stretch = std::vector<FileInfo>();
  }
  return Tidied(std::move(objects), path);
}

absl::StatusOr<bool> HasObjectsBelow(const std::string& folder) {
  const std::string path = ResolvePath("", folder);
  std::vector<FileInfo> objects;
  const auto found_one = [&] { return !Tidied(objects, path).empty(); };
  // The first may be the folder's own mark.
  const ObjectQuery query = {.prefix = path + "/", .page_size = 2};
  LADLE_RETURN_IF_ERROR(At(path, AddPages(query, objects, found_one)));
  return found_one();
}

absl::StatusOr<FileInfo> StatObject(const std::string& path) {
  LADLE_ASSIGN_OR_RETURN(ObjectStore* const store, ObjectStore::Get());
  return store->Stat(ResolvePath("", path));
}

std::shared_ptr<const File> OpenObject(FileInfo info) {
  return std::make_shared<Object>(std::move(info));
}

}  // namespace ladle
