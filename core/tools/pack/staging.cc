#include "core/tools/pack/staging.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/data/class_names.h"
#include "core/formats/tfrecord/packed_index.h"
#include "core/storage/local_file.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

namespace fs = std::filesystem;

absl::Status Failure(const std::string& path, std::error_code error) {
  return error ? absl::DataLossError(absl::StrCat(path, ": ", error.message())) : absl::OkStatus();
}

bool IsShardOf(const std::string& name, std::string_view file) {
  if (!absl::ConsumePrefix(&file, name + "-")) return false;
  const std::pair<std::string_view, std::string_view> numbers =
      absl::StrSplit(file, absl::MaxSplits("-of-", 1));
  unsigned number = 0;
  return absl::SimpleAtoi(numbers.first, &number) && absl::SimpleAtoi(numbers.second, &number);
}

absl::Status Move(const Folder& from, const Folder& to, const std::string& name) {
  std::error_code error;
  fs::rename(from.PathOf(name), to.PathOf(name), error);
  return Failure(to.PathOf(name), error);
}

}  // namespace

std::string ShardName(const std::string& name, int shard, int total) {
  return absl::StrFormat("%s-%05d-of-%05d", name, shard, total);
}

std::string ClassListName(const std::string& name) { return absl::StrCat(name, kClassListEnd); }

Staging::Staging(const std::string& output, std::string name, bool overwrite)
    : name_(std::move(name)),
      overwrite_(overwrite),
      output_(output, "", {}),
      draft_(output_.Subfolder(absl::StrCat(".", name_, ".packing"))) {}

absl::StatusOr<std::unique_ptr<Staging>> Staging::Begin(const std::string& output,
                                                        const std::string& name, bool overwrite) {
  if (IsBucketPath(output)) {
    return Invalid(output, ": a bucket cannot take a set of shards at once; pack into a local ",
                   "folder and copy that");
  }
  std::unique_ptr<Staging> staging(new Staging(output, name, overwrite));
  LADLE_RETURN_IF_ERROR(staging->FilesToReplace().status());
  LADLE_RETURN_IF_ERROR(staging->Lock());
  return staging;
}

absl::Status Staging::Lock() {
  std::error_code error;
  fs::create_directories(draft_.path(), error);
  LADLE_RETURN_IF_ERROR(Failure(output_.path(), error));
  const int number = open(draft_.path().c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (number < 0) return Failure(draft_.path(), {errno, std::generic_category()});
  // A file system without locks gives another error, and has to do without.
  if (flock(number, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(number);
    return absl::FailedPreconditionError(
        absl::StrCat(output_.path(), ": another process is packing ", Quoted(name_), " there"));
  }
  lock_ = number;
  for (const fs::directory_entry& left_over : fs::directory_iterator(draft_.path(), error)) {
    LADLE_RETURN_IF_ERROR(draft_.Remove(left_over.path().filename().string()));
  }
  return Failure(draft_.path(), error);
}

Staging::~Staging() {
  if (lock_ < 0) return;
  std::error_code ignored;
  fs::remove_all(draft_.path(), ignored);
  close(lock_);
}

absl::StatusOr<std::vector<std::string>> Staging::FilesToReplace() const {
  LADLE_ASSIGN_OR_RETURN(std::vector<std::string> files, output_.List());
  std::erase_if(files, [&](const std::string& file) {
    return !IsShardOf(name_, file) && file != ClassListName(name_);
  });
  if (files.empty() || overwrite_) return files;
  return absl::AlreadyExistsError(absl::StrCat(
      output_.PathOf(files[0]), " exists; give --overwrite to replace it, or another --name"));
}

absl::Status Staging::Publish() const {
  LADLE_ASSIGN_OR_RETURN(const std::vector<std::string> old_files, FilesToReplace());
  LADLE_ASSIGN_OR_RETURN(std::vector<std::string> new_files, draft_.List());
  // The old set goes first, so that a crash leaves one that is plainly incomplete, never a mixture.
  // The class list sorts after the shards. It leaves last and arrives first, so that no whole set
  // is ever without its own.
  std::ranges::reverse(new_files);
  // Moving is quick where removing large files is not.
  const Folder replaced = draft_.Subfolder("replaced");
  std::error_code error;
  fs::create_directory(replaced.path(), error);
  LADLE_RETURN_IF_ERROR(Failure(replaced.path(), error));
  for (const std::string& file : old_files) LADLE_RETURN_IF_ERROR(Move(output_, replaced, file));
  // The index is hidden, so it may have outlasted its shards. It sorts first, and arrives last.
  LADLE_RETURN_IF_ERROR(output_.Remove(PackedIndexName(name_)));
  SyncEntries(output_.path());
  for (const std::string& file : new_files) LADLE_RETURN_IF_ERROR(Move(draft_, output_, file));
  // The new names must be on the disk before the old files go.
  SyncEntries(output_.path());
  return absl::OkStatus();
}

}  // namespace ladle
