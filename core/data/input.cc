#include "core/data/input.h"

#include <algorithm>
#include <map>

#include "absl/strings/strip.h"
#include "absl/synchronization/mutex.h"
#include "core/base/status.h"
#include "core/data/file_marks.h"
#include "core/storage/glob.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

using Entries = std::vector<FolderEntry>;

std::string KeyOf(std::string_view folder) { return std::string(absl::StripSuffix(folder, "/")); }

}  // namespace

// Errors are not kept.
struct Input::Answers {
  // Whether the listing of the file's folder is known, and shows that there is no such file.
  bool RuleOut(const std::string& path) {
    const absl::MutexLock lock(mu);
    const auto folder = listings.find(KeyOf(FolderOf(path)));
    // Listings leave out hidden files.
    return folder != listings.end() && !NameOf(path).starts_with('.') &&
           !std::ranges::binary_search(folder->second, NameOf(path), {}, &FolderEntry::name);
  }

  absl::Mutex mu;
  std::map<std::string, Entries> listings ABSL_GUARDED_BY(mu);
  std::map<std::string, std::string> starts ABSL_GUARDED_BY(mu);
  // Outlasts a listing that is taken.
  std::map<std::string, bool> has_entries ABSL_GUARDED_BY(mu);
};

absl::StatusOr<Input> Input::Of(const v1::Dataset& spec, const std::filesystem::path& base,
                                const Storage& storage) {
  Input input = {spec, base, storage, {}, std::make_shared<Answers>()};
  // ExpandPaths() would list a bucket's folder just to learn that it exists.
  if (spec.input_path_size() == 1 &&
      spec.input_path(0).find_first_of("*?[{,") == std::string::npos) {
    const std::string path = ResolvePath(base, spec.input_path(0));
    const absl::StatusOr<Entries> entries = IsBucketPath(path) ? input.List(path) : Entries();
    if (absl::IsUnavailable(entries.status())) return entries.status();
    if (entries.ok() && !entries->empty()) {
      input.paths = {path};
      return input;
    }
  }
  LADLE_ASSIGN_OR_RETURN(input.paths,
                         ExpandPaths({spec.input_path().begin(), spec.input_path().end()}, base));
  return input;
}

bool Input::IsFolder(const std::string& path) const {
  if (!IsBucketPath(path)) return ladle::IsFolder(path);
  {
    const absl::MutexLock lock(answers->mu);
    const auto known = answers->has_entries.find(KeyOf(path));
    if (known != answers->has_entries.end()) return known->second;
  }
  // A bucket has no folders but those with objects in them, so only a listing can tell.
  return !List(path).value_or(Entries()).empty();
}

bool Input::AreFolders() const {
  return std::ranges::all_of(paths, [this](const std::string& path) { return IsFolder(path); });
}

absl::StatusOr<Entries> Input::List(const std::string& folder) const {
  {
    const absl::MutexLock lock(answers->mu);
    const auto known = answers->listings.find(KeyOf(folder));
    if (known != answers->listings.end()) return known->second;
  }
  LADLE_ASSIGN_OR_RETURN(Entries entries, ListFolder(folder));
  const absl::MutexLock lock(answers->mu);
  answers->has_entries[KeyOf(folder)] = !entries.empty();
  return answers->listings[KeyOf(folder)] = std::move(entries);
}

absl::StatusOr<Entries> Input::TakeList(const std::string& folder) const {
  {
    const absl::MutexLock lock(answers->mu);
    if (auto known = answers->listings.extract(KeyOf(folder))) return std::move(known.mapped());
  }
  return ListFolder(folder);
}

absl::StatusOr<std::string> Input::Start(const std::string& path) const {
  if (IsBucketPath(path) && answers->RuleOut(path))
    return absl::NotFoundError(path + ": no such file");
  {
    const absl::MutexLock lock(answers->mu);
    const auto known = answers->starts.find(path);
    if (known != answers->starts.end()) return known->second;
  }
  LADLE_ASSIGN_OR_RETURN(std::string start, StartOf(path, storage));
  const absl::MutexLock lock(answers->mu);
  return answers->starts[path] = std::move(start);
}

}  // namespace ladle
