#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/storage/file_system.h"
#include "core/storage/storage.h"

namespace ladle {

// A name for a file that is not yet whole, which no other writer of `name` will choose.
std::string DraftName(std::string_view name);

// A folder whose files appear whole or not at all, and never change. Any number of threads and
// processes may share it. It need not exist until the first file is made. Errors name the file.
class Folder {
 public:
  // A relative `path` starts at `base`.
  Folder(const std::string& path, const std::filesystem::path& base, Storage storage);

  const std::string& path() const { return path_; }
  std::string PathOf(std::string_view name) const;
  Folder Subfolder(std::string_view name) const;

  // The names of its files and subfolders, sorted.
  absl::StatusOr<std::vector<std::string>> List() const;

  // NOT_FOUND if there is no such file.
  absl::StatusOr<std::shared_ptr<const File>> Open(std::string_view name) const;

  // Makes a file of what `write` appends, and returns once it would outlast a power cut. If `write`
  // fails or the process dies, there is no such file. ALREADY_EXISTS leaves the other in place, and
  // a full disk is RESOURCE_EXHAUSTED.
  using Append = FileSystem::Append;
  using Writer = FileSystem::Writer;
  absl::Status Create(std::string_view name, Writer write) const;

  // Makes an empty file in a folder that exists, unless there is one. That cannot be seen half
  // written, so it costs far less than Create(). It does not wait for the disk.
  absl::Status Touch(std::string_view name) const;

  // Removes a file, or a subfolder with all that is in it. It is no error if there is none.
  absl::Status Remove(std::string_view name) const;
  // Removes what writers of one file have left unfinished on a disk, where one that is still at
  // work will then fail. In a bucket they leave no file.
  absl::Status RemoveUnfinished(std::string_view name) const;

 private:
  std::string path_;
  Storage storage_;
};

}  // namespace ladle
