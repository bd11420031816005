#include "core/storage/cache/cache_space.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "core/base/status.h"

namespace ladle {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kPageBytes = 4096;
constexpr absl::Duration kRecountEvery = absl::Minutes(5);
// After a refusal or a failed write, the cache waits this long before it tries again.
constexpr absl::Duration kPause = absl::Seconds(30);
// An entry that has not been marked for so long is open nowhere.
constexpr absl::Duration kIdle = absl::Minutes(10);

// Users may point the cache at a folder that has files of their own.
constexpr auto kKinds = std::to_array<std::string_view>(
    {"block1", "copies1", "fields1", "fields2", "files1", "filter1", "identities1", "index1",
     "labels1", "objects1", "places1", "seek1", "zindex1", "zip1"});

// How long an unused entry outlasts an unused block.
absl::Duration HeadStart(Priority priority) {
  if (priority == Priority::kBlock) return absl::ZeroDuration();
  return absl::Hours(priority == Priority::kIndex ? 7 * 24 : 24);
}

struct Entry {
  std::string name;
  uint64_t bytes;
  absl::Time used;
  Priority priority;
  bool is_draft;

  // The lowest goes first.
  absl::Time rank() const { return is_draft ? absl::InfinitePast() : used + HeadStart(priority); }

  bool YieldsTo(Priority other, absl::Time now) const {
    if (is_draft) return now - used > kIdle;
    // Seek points that are in use would only drive each other out.
    if (priority == Priority::kSeekPoints && other == priority) return now - used > kIdle;
    return priority <= other || rank() < now + HeadStart(other);
  }
};

// An entry is HASH.KIND, and its draft HASH.KIND.NUMBER.part.
std::optional<Entry> EntryAt(const fs::path& path) {
  const std::string name = path.filename();
  const std::vector<std::string_view> parts = absl::StrSplit(name, '.');
  const bool is_draft = parts.size() == 4 && parts[3] == "part";
  if (parts.size() != 2 && !is_draft) return std::nullopt;
  const std::string_view kind = parts[1];
  if (parts[0].size() != 16 || !std::ranges::all_of(parts[0], absl::ascii_isxdigit) ||
      std::ranges::find(kKinds, kind) == kKinds.end()) {
    return std::nullopt;
  }
  struct stat info = {};
  if (lstat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
  // Copies of images rank with seek points.
  const Priority priority = kind.starts_with("block") ? Priority::kBlock
                            : kind.starts_with("seek") || kind.starts_with("copies")
                                ? Priority::kSeekPoints
                                : Priority::kIndex;
  return Entry{name, static_cast<uint64_t>(info.st_blocks) * 512,
               absl::TimeFromTimespec(info.st_mtim), priority, is_draft};
}

std::vector<Entry> EntriesIn(const fs::path& folder) {
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    if (std::optional<Entry> entry = EntryAt(file->path())) entries.push_back(*std::move(entry));
  }
  std::ranges::sort(entries, {}, &Entry::rank);
  return entries;
}

bool Evict(const fs::path& path, Priority priority) {
  // A server may hold seek points open, which would keep their space taken.
  const int number =
      priority == Priority::kSeekPoints
          ? open(path.c_str(), O_WRONLY | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
          : -1;
  if (number >= 0) close(number);
  return unlink(path.c_str()) == 0 || errno == ENOENT;
}

}  // namespace

CacheSpace::CacheSpace(fs::path folder, uint64_t max_bytes)
    : folder_(std::move(folder)), max_bytes_(max_bytes) {
  // Seek points hold the colours of a small copy of each image, and an earlier release left them
  // readable by all.
  std::error_code error;
  for (fs::directory_iterator file(folder_, error), end; !error && file != end;
       file.increment(error)) {
    struct stat info = {};
    if (file->path().extension() == ".seek1" && lstat(file->path().c_str(), &info) == 0 &&
        S_ISREG(info.st_mode) && (info.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
      chmod(file->path().c_str(), info.st_mode & S_IRWXU);
    }
  }
}

void CacheSpace::MakeFolder() const {
  // A failure here comes up again in the write.
  std::error_code ignored;
  const fs::path named = folder_.has_filename() ? folder_ : folder_.parent_path();
  fs::create_directories(named.parent_path(), ignored);
  mkdir(named.c_str(), S_IRWXU);
}

void CacheSpace::Recount(uint64_t needed, Priority priority) {
  MakeFolder();
  const std::vector<Entry> entries = EntriesIn(folder_);
  const absl::Time now = counted_ = absl::Now();
  written_ = found_ = 0;
  for (const Entry& entry : entries) found_ += entry.bytes;
  // The disk's other users keep a fifth of what they would have without us.
  std::error_code error;
  const fs::space_info disk = fs::space(folder_, error);
  limit_ = error || disk.capacity == 0 ? max_bytes_
                                       : std::min(max_bytes_, (found_ + disk.available) / 5 * 4);

  // Removing more than is needed makes the next count come later.
  const uint64_t target = limit_ / 10 * 9;
  if (needed > limit_) needed = 0;
  const bool crowded = found_ + writing_ + needed > limit_ / 20 * 19;
  room_for_blocks_ = access(folder_.c_str(), W_OK) == 0 ? target : 0;
  for (const Entry& entry : entries) {
    const bool yields = entry.YieldsTo(priority, now);
    const bool goes = entry.is_draft ? yields
                                     : found_ > limit_ || (crowded && yields &&
                                                           found_ + writing_ + needed > target);
    if (goes && Evict(folder_ / entry.name, entry.priority)) {
      found_ -= entry.bytes;
    } else if (!entry.is_draft && !entry.YieldsTo(Priority::kBlock, now)) {
      room_for_blocks_ -= std::min(room_for_blocks_, entry.bytes);
    }
  }
}

absl::Status CacheSpace::Spend(uint64_t bytes, Priority priority,
                               absl::FunctionRef<absl::Status()> write) {
  // A write into a sparse file may begin and end in a page of its own.
  bytes = (bytes + 2 * kPageBytes - 1) / kPageBytes * kPageBytes;
  {
    const absl::MutexLock lock(mu_);
    const absl::Time now = absl::Now();
    const auto fits = [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
      return found_ + written_ + writing_ + bytes <= limit_;
    };
    const bool in_vain = now - refused_ < kPause && priority <= refused_priority_;
    // What other processes write is noticed after a small share of the limit.
    if (now - counted_ > kRecountEvery || written_ > limit_ / 16 || (!fits() && !in_vain)) {
      Recount(bytes, priority);
      if (!fits() && writing_ < limit_ / 16) {
        refused_ = now;
        refused_priority_ = priority;
      }
    }
    if (!fits()) {
      return absl::ResourceExhaustedError(limit_ < max_bytes_ ? "its disk is nearly full"
                                                              : "it has reached --cache-bytes");
    }
    writing_ += bytes;
  }
  absl::Status status = Guarded(write);
  const absl::MutexLock lock(mu_);
  writing_ -= bytes;
  if (status.ok()) {
    written_ += bytes;
  } else {
    failed_ = absl::Now();
  }
  return status;
}

uint64_t CacheSpace::Limit() {
  if (folder_.empty()) return 0;
  const absl::MutexLock lock(mu_);
  if (absl::Now() - counted_ > kRecountEvery) Recount(0, Priority::kBlock);
  return access(folder_.c_str(), W_OK) == 0 ? limit_ : 0;
}

uint64_t CacheSpace::RoomForBlocks() {
  if (folder_.empty()) return 0;
  const absl::MutexLock lock(mu_);
  const absl::Time now = absl::Now();
  if (now - counted_ > kRecountEvery) Recount(0, Priority::kBlock);
  return now - failed_ < kPause ? 0 : room_for_blocks_;
}

void MarkUsed(const fs::path& entry) {
  utimensat(AT_FDCWD, entry.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

}  // namespace ladle
