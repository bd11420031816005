#include "core/storage/cache/entry_log.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <ctime>
#include <span>
#include <tuple>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/log/log.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/storage/cache/cache_space.h"
#include "core/storage/local_file.h"
#include "core/storage/system_error.h"

namespace ladle {
namespace {

// A packed place has the size in its low bits, and the offset above them. Both count in units, to
// which entries are padded.
constexpr uint64_t kUnitBytes = 16;
constexpr int kSizeBits = 24;
constexpr uint64_t kMaxEntryBytes = ((uint64_t{1} << kSizeBits) - 1) * kUnitBytes;

struct EntryHeader {
  uint64_t checksum = 0;
  uint64_t content_bytes = 0;
};

struct StoredPlace {
  // The key is mixed with the place, so a damaged place belongs to a key that nobody asks for.
  uint64_t mixed_key = 0;
  uint64_t packed = 0;
};

EntryLog::Place Unpacked(uint64_t packed) {
  return {(packed >> kSizeBits) * kUnitBytes, packed % (uint64_t{1} << kSizeBits) * kUnitBytes};
}

uint64_t Checksum(uint64_t key, std::string_view content) {
  return XXH3_64bits_withSeed(content.data(), content.size(), key);
}

// Adds whole units to the end of a file, and gives their offset. Opening the file each time costs
// little beside making an entry, and never writes to one that has been removed.
absl::StatusOr<uint64_t> Append(const std::string& path, std::string_view bytes) {
  const int number =
      open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
  if (number < 0) return LastError();
  const absl::Cleanup closer = [number] { close(number); };
  // A crash or a full disk may have left a part of a unit.
  if (const off_t size = lseek(number, 0, SEEK_END); size > 0 && size % kUnitBytes != 0) {
    std::ignore = ftruncate(number, size - size % kUnitBytes);
  }
  // One call, so that no other writer's bytes come in between.
  const ssize_t count = write(number, bytes.data(), bytes.size());
  if (count < 0) return LastError();
  if (count < std::ssize(bytes)) return absl::ResourceExhaustedError("its disk is full");
  return lseek(number, 0, SEEK_CUR) - count;
}

}  // namespace

EntryLog::EntryLog(const std::string& subject, const Storage& storage)
    : entries_(LocalFile::ForUpdate(storage.cache.PathOf({"copies1", subject, ""}),
                                    storage.descriptors)),
      places_path_(storage.cache.PathOf({"places1", subject, ""})),
      space_(storage.cache.space()) {}

void EntryLog::Forget() const {
  places_ = {};
  end_ = read_bytes_ = 0;
  entries_->Close();
}

void EntryLog::CatchUp() const {
  const auto size_now = [&] { return StatLocalFile(entries_->path()).value_or(FileInfo()).size; };
  uint64_t entry_bytes = size_now();
  if (entry_bytes < end_) Forget();
  if (entry_bytes == 0) return;
  const int number = open(places_path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (number < 0) return;
  const absl::Cleanup closer = [number] { close(number); };
  std::vector<StoredPlace> stored(1024);
  const absl::Span<char> bytes(reinterpret_cast<char*>(stored.data()),
                               stored.size() * sizeof(StoredPlace));
  while (const size_t count =
             ReadFully(number, read_bytes_, bytes).value_or(0) / sizeof(StoredPlace)) {
    read_bytes_ += count * sizeof(StoredPlace);
    // An entry is written before its place, so this covers all the places that were just read.
    entry_bytes = size_now();
    for (const auto& [mixed_key, packed] : std::span(stored).first(count)) {
      const Place place = Unpacked(packed);
      if (place.offset + place.bytes > entry_bytes) continue;
      places_[mixed_key ^ Scramble(packed)] = packed;
      end_ = std::max(end_, place.offset + place.bytes);
    }
  }
}

std::optional<EntryLog::Place> EntryLog::Find(uint64_t key) const {
  const absl::MutexLock lock(mu_);
  auto found = places_.find(key);
  if (const int64_t now = std::time(nullptr); found == places_.end() && now != read_time_) {
    read_time_ = now;
    CatchUp();
    found = places_.find(key);
  }
  if (found == places_.end()) return std::nullopt;
  return Unpacked(found->second);
}

void EntryLog::Prefetch(Place place) const { entries_->Prefetch(place.offset, place.bytes); }

std::string_view EntryLog::Load(uint64_t key, Place place, std::string& buffer) const {
  if (buffer.size() < place.bytes) buffer.resize(place.bytes);
  const size_t count = entries_->ReadAt(place.offset, {buffer.data(), place.bytes}).value_or(0);
  if (EntryHeader header; count >= sizeof header) {
    std::memcpy(&header, buffer.data(), sizeof header);
    const std::string_view content =
        std::string_view(buffer.data(), count).substr(sizeof header, header.content_bytes);
    if (header.checksum == Checksum(key, content)) return content;
  }
  // Another file may have taken the name.
  entries_->Close();
  const absl::MutexLock lock(mu_);
  // First, so that the file's note of this place does not bring it back later.
  CatchUp();
  const auto found = places_.find(key);
  if (found != places_.end() && Unpacked(found->second).offset == place.offset)
    places_.erase(found);
  return {};
}

bool EntryLog::Add(uint64_t key, std::string_view content) const {
  if (content.size() > kMaxEntryBytes - sizeof(EntryHeader)) return false;
  // Another worker may have made the same entry.
  if (Find(key)) return true;
  const EntryHeader header = {Checksum(key, content), content.size()};
  std::string entry(reinterpret_cast<const char*>(&header), sizeof header);
  entry += content;
  entry.resize((entry.size() + kUnitBytes - 1) / kUnitBytes * kUnitBytes);
  const auto write = [&]() -> absl::Status {
    space_->MakeFolder();
    {
      const absl::MutexLock lock(mu_);
      // Without entries, any places are those of a file that has been removed.
      if (access(entries_->path().c_str(), F_OK) != 0) {
        Forget();
        unlink(places_path_.c_str());
        LADLE_RETURN_IF_ERROR(Append(entries_->path(), "").status());
      }
    }
    LADLE_ASSIGN_OR_RETURN(const uint64_t offset, Append(entries_->path(), entry));
    const uint64_t packed = (offset / kUnitBytes) << kSizeBits | entry.size() / kUnitBytes;
    const StoredPlace place = {key ^ Scramble(packed), packed};
    const absl::MutexLock lock(mu_);
    places_[key] = packed;
    end_ = std::max(end_, offset + entry.size());
    return Append(places_path_, {reinterpret_cast<const char*>(&place), sizeof place}).status();
  };
  const absl::Status status = space_->Spend(entry.size(), Priority::kSeekPoints, write);
  if (!status.ok()) {
    LOG_EVERY_N_SEC(WARNING, 600) << "cannot write to the cache file " << entries_->path() << ": "
                                  << status.message() << "; later passes will be slower for it";
  }
  return status.ok();
}

void EntryLog::MarkUsed() const {
  const absl::MutexLock lock(mu_);
  if (places_.empty()) return;
  ladle::MarkUsed(entries_->path());
  ladle::MarkUsed(places_path_);
  // If the file has been removed, holding it open would keep its space taken.
  entries_->Close();
}

}  // namespace ladle
