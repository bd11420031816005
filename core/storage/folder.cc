#include "core/storage/folder.h"

#include <algorithm>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "core/base/status.h"

namespace ladle {
namespace {

namespace fs = std::filesystem;

// Ends the name of a file that is not yet whole, which also starts with a dot.
constexpr std::string_view kUnfinished = ".part";
// No writer that is alive leaves its file untouched for so long.
constexpr int64_t kAbandonedSeconds = 24 * 3600;

absl::StatusOr<std::vector<std::string>> AllNames(const std::string& folder) {
  std::vector<std::string> names;
  const auto is_entry = [](std::string_view name) { return name != "." && name != ".."; };
  auto entries = FileSystem::Of(folder).List(folder, is_entry);
  if (absl::IsNotFound(entries.status())) return names;
  LADLE_RETURN_IF_ERROR(entries.status());
  for (FolderEntry& entry : *entries) names.push_back(std::move(entry.name));
  return names;
}

}  // namespace

std::string DraftName(std::string_view name) {
  // Process ids repeat across containers that share a volume, so the name is random.
  return absl::StrCat(".", name, ".", std::random_device()(), kUnfinished);
}

Folder::Folder(const std::string& path, const fs::path& base, Storage storage)
    : path_(ResolvePath(base, path)), storage_(std::move(storage)) {}

std::string Folder::PathOf(std::string_view name) const { return fs::path(path_) / name; }

Folder Folder::Subfolder(std::string_view name) const { return {PathOf(name), "", storage_}; }

absl::StatusOr<std::vector<std::string>> Folder::List() const {
  LADLE_ASSIGN_OR_RETURN(std::vector<std::string> names, AllNames(path_));
  std::erase_if(names, [this](const std::string& name) {
    if (!name.starts_with(".") || !name.ends_with(kUnfinished)) return false;
    const absl::StatusOr<FileInfo> draft = StatFile(PathOf(name));
    if (draft.ok() &&
        absl::ToUnixSeconds(absl::Now()) - draft->modified_seconds > kAbandonedSeconds) {
      Remove(name).IgnoreError();
    }
    return true;
  });
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<std::shared_ptr<const File>> Folder::Open(std::string_view name) const {
  return At(PathOf(name), File::Open(PathOf(name), storage_));
}

absl::Status Folder::Create(std::string_view name, Writer write) const {
  return FileSystem::Of(path_).Create(PathOf(name), write);
}

absl::Status Folder::Touch(std::string_view name) const {
  return FileSystem::Of(path_).Touch(PathOf(name));
}

absl::Status Folder::RemoveUnfinished(std::string_view name) const {
  LADLE_ASSIGN_OR_RETURN(const std::vector<std::string> names, AllNames(path_));
  for (const std::string& each : names) {
    std::string_view rest = each;
    // Only a number may follow the name, or this would be a draft of a longer one.
    if (absl::ConsumePrefix(&rest, absl::StrCat(".", name, ".")) &&
        absl::ConsumeSuffix(&rest, kUnfinished) && std::ranges::all_of(rest, absl::ascii_isdigit)) {
      LADLE_RETURN_IF_ERROR(Remove(each));
    }
  }
  return absl::OkStatus();
}

absl::Status Folder::Remove(std::string_view name) const {
  return FileSystem::Of(path_).Remove(PathOf(name));
}

}  // namespace ladle
