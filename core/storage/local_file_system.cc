// FileSystem on a disk, or on anything that is mounted like one.

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <type_traits>

#include "absl/cleanup/cleanup.h"
#include "core/base/status.h"
#include "core/storage/file_system.h"
#include "core/storage/folder.h"
#include "core/storage/glob.h"
#include "core/storage/local_file.h"
#include "core/storage/storage.h"
#include "core/storage/system_error.h"

namespace ladle {
namespace {

namespace fs = std::filesystem;

absl::Status ErrorAt(const std::string& path, int code) {
  absl::Status status = At(path, SystemError(code));
  if (code == EEXIST) return absl::AlreadyExistsError(status.message());
  if (code == ENOSPC || code == EDQUOT || code == EFBIG) {
    return absl::ResourceExhaustedError(status.message());
  }
  return status;
}

absl::Status WriteNewFile(const std::string& draft, const std::string& path,
                          FileSystem::Writer write) {
  const int number = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (number < 0) return ErrorAt(path, errno);
  const absl::Cleanup closer = [number] { close(number); };
  LADLE_RETURN_IF_ERROR(write([&](std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = TEMP_FAILURE_RETRY(::write(number, bytes.data(), bytes.size()));
      if (count < 0) return ErrorAt(path, errno);
      bytes.remove_prefix(count);
    }
    return absl::OkStatus();
  }));
  return fsync(number) == 0 ? absl::OkStatus() : ErrorAt(path, errno);
}

// Unlike a rename, a link never replaces. Mounted buckets and SMB shares have no links.
int NameWithoutReplacing(const std::string& draft, const std::string& path) {
  if (link(draft.c_str(), path.c_str()) == 0) return 0;
  if (errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS) return errno;
  if (access(path.c_str(), F_OK) == 0) return EEXIST;
  return rename(draft.c_str(), path.c_str()) == 0 ? 0 : errno;
}

bool LeadsBackUp(const std::string& link, const std::string& folder) {
  std::error_code ignored;
  const fs::path target = fs::canonical(link, ignored);
  return std::ranges::mismatch(target, fs::canonical(folder, ignored)).in1 == target.end();
}

// glob() passes over whatever it cannot read. That suits a folder of somebody else's, but after a
// fault of the machine it would give a part of the shards as if they were all. So it works through
// calls that note such faults here.
thread_local int glob_fault = 0;

template <typename Call>
auto NotingFaults(Call call) {
  errno = 0;
  const auto result = call();
  const bool failed = std::is_pointer_v<decltype(result)> ? !result : !!result;
  if (failed && IsMachineFault(errno)) glob_fault = errno;
  return result;
}

glob_t WatchfulGlob() {
  glob_fault = 0;
  glob_t calls = {};
  calls.gl_opendir = [](const char* path) -> void* {
    return NotingFaults([&] { return opendir(path); });
  };
  calls.gl_readdir = [](void* stream) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream.
    return NotingFaults([&] { return readdir(static_cast<DIR*>(stream)); });
  };
  calls.gl_closedir = [](void* stream) { closedir(static_cast<DIR*>(stream)); };
  calls.gl_stat = [](const char* path, struct stat* info) {
    return NotingFaults([&] { return stat(path, info); });
  };
  calls.gl_lstat = [](const char* path, struct stat* info) {
    return NotingFaults([&] { return lstat(path, info); });
  };
  return calls;
}

absl::StatusOr<std::string> ReadWholeLocalFile(const std::string& path, size_t max_bytes) {
  const int number = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (number < 0) return LastError();
  const absl::Cleanup closer = [number] { close(number); };
  struct stat info = {};
  fstat(number, &info);
  // One byte more than expected, so that the usual case ends without growing.
  std::string content(std::min<size_t>(info.st_size, max_bytes) + 1, '\0');
  for (size_t done = 0; done <= max_bytes;) {
    if (done == content.size()) content.resize(2 * done);
    const ssize_t count = TEMP_FAILURE_RETRY(read(number, &content[done], content.size() - done));
    if (count < 0) return LastError();
    if (count == 0) {
      content.resize(done);
      return content;
    }
    done += count;
  }
  return LargerThan(max_bytes);
}

class LocalFileSystem final : public FileSystem {
  bool is_remote() const override { return false; }

  bool Exists(const std::string& path) const override { return access(path.c_str(), F_OK) == 0; }

  bool IsFolder(const std::string& path) const override {
    std::error_code unreadable;
    return fs::is_directory(path, unreadable);
  }

  std::string RealPath(const std::string& path) const override {
    std::error_code error;
    const fs::path real = fs::weakly_canonical(AbsolutePath(path), error);
    return error ? path : real.string();
  }

  absl::StatusOr<std::vector<FolderEntry>> List(const std::string& folder,
                                                NameFilter wanted) const override {
    const auto failure = [&] { return At(folder, LastError()); };
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(folder.c_str()), closedir);
    if (stream == nullptr) return failure();
    std::vector<FolderEntry> entries;
    while (true) {
      errno = 0;
      // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream.
      const dirent* entry = readdir(stream.get());
      if (entry == nullptr) break;
      if (!wanted(entry->d_name)) continue;
      bool is_folder = entry->d_type == DT_DIR;
      if (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN) {
        const std::string path = JoinPath(folder, entry->d_name);
        std::error_code error;
        is_folder = fs::is_directory(path, error);
        // A class folder that was taken for a file would renumber the classes after it.
        if (IsMachineFault(error.value())) return At(path, SystemError(error.value()));
        if (is_folder && LeadsBackUp(path, folder)) continue;
      }
      entries.push_back({entry->d_name, is_folder});
    }
    if (errno != 0) return failure();
    return entries;
  }

  absl::Status Glob(const fs::path& base, std::string_view pattern,
                    std::vector<std::string>& paths) const override {
    const bool from_home = pattern.starts_with("~/");
    const fs::path path = from_home ? fs::path(pattern) : base / pattern;
    // A name that exists as written is not a pattern, whatever brackets it has.
    if (Exists(path)) {
      paths.push_back(path);
      return absl::OkStatus();
    }
    glob_t found = WatchfulGlob();
    const absl::Cleanup release = [&found] { globfree(&found); };
    // NOLINTNEXTLINE(concurrency-mt-unsafe): only against changes to the environment or locale.
    const int failure = glob((from_home ? path : EscapeWildcards(base) / pattern).c_str(),
                             GLOB_NOSORT | GLOB_TILDE | GLOB_ALTDIRFUNC, nullptr, &found);
    if (failure == GLOB_NOSPACE) return OutOfMemory();
    if (glob_fault != 0) return At(path.native(), SystemError(glob_fault));
    if (failure == 0) paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    return absl::OkStatus();
  }

  absl::StatusOr<FileInfo> Stat(const std::string& path) const override {
    return StatLocalFile(path);
  }

  absl::StatusOr<std::shared_ptr<const File>> Open(std::string path,
                                                   const Storage& storage) const override {
    return LocalFile::Open(std::move(path), storage.descriptors);
  }

  absl::Status Replace(const std::string& path,
                       std::initializer_list<std::string_view> pieces) const override {
    // A failure here comes up again in the write.
    std::error_code ignored;
    fs::create_directories(FolderOf(path), ignored);
    return ReplaceFile(path, pieces, Readers::kAnyone);
  }

  absl::StatusOr<std::string> ReadWhole(const std::string& path, size_t max_bytes) const override {
    return At(path, ReadWholeLocalFile(path, max_bytes));
  }

  absl::Status Create(const std::string& path, Writer write) const override {
    const fs::path folder = FolderOf(path);
    const std::string draft = folder / DraftName(NameOf(path));
    std::error_code error;
    if (fs::create_directories(folder, error)) SyncEntries(folder.parent_path());
    if (error) return ErrorAt(folder, error.value() == EEXIST ? ENOTDIR : error.value());
    {
      const absl::Cleanup remover = [&draft] { unlink(draft.c_str()); };
      LADLE_RETURN_IF_ERROR(WriteNewFile(draft, path, write));
      if (const int code = NameWithoutReplacing(draft, path)) return ErrorAt(path, code);
    }
    SyncEntries(folder);
    return absl::OkStatus();
  }

  absl::Status Touch(const std::string& path) const override {
    const int number = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (number < 0) return errno == EEXIST ? absl::OkStatus() : ErrorAt(path, errno);
    close(number);
    return absl::OkStatus();
  }

  absl::Status Remove(const std::string& path) const override {
    std::error_code error;
    fs::remove_all(path, error);
    return error && error.value() != ENOENT ? ErrorAt(path, error.value()) : absl::OkStatus();
  }
};

constexpr LocalFileSystem kLocal;

}  // namespace

const FileSystem& FileSystem::Local() { return kLocal; }

}  // namespace ladle
