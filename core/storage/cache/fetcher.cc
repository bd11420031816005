#include "core/storage/cache/fetcher.h"

#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <map>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "core/base/status.h"
#include "core/storage/bucket/cancel.h"
#include "core/storage/storage.h"

namespace ladle {
namespace {

// With records of 100 KB, ranks may be 2,500 records apart before the cache is needed.
constexpr size_t kMaxLingeringBlocks = 128;

// Runs differ widely in size, so a large buffer is resized in place rather than replaced. It has
// addresses up to the next power of two, but pages only for its capacity.
constexpr size_t kMinResizedBytes = 256 << 10;

size_t AddressesFor(size_t capacity) {
  return capacity < kMinResizedBytes ? capacity : std::bit_ceil(capacity);
}

void DropPages(void* start, size_t bytes) {
  const size_t page = getpagesize();
  if (std::align(page, page, start, bytes) != nullptr) {
    madvise(start, bytes - bytes % page, MADV_DONTNEED);
  }
}

}  // namespace

struct Fetcher::Shared {
  using Fetches = std::vector<std::shared_ptr<Fetch>>;

  // Unless the caller wants the bytes itself, the request ends early once nobody else holds
  // `fetch`.
  void Run(const std::shared_ptr<Fetch>& fetch, bool is_wanted_here);
  bool UnlistIfUnwanted(const std::shared_ptr<Fetch>& fetch);
  // Whoever wants the range from now on gets another fetch.
  void Unlist(const std::shared_ptr<Fetch>& fetch) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu);
  absl::Status Read(const File& file, Fetch& fetch);
  // Takes out all the lingering blocks but for the latest `kept`.
  Fetches Evict(size_t kept) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu);
  // Frees what nobody holds, and returns whether there was any.
  bool FreeUnused();
  // For lingering blocks that have to leave memory.
  static void StoreAll(const Fetches& blocks);
  void StoreLingering();
  Buffer TakeBuffer(size_t bytes);
  void GiveBack(Buffer buffer);

  absl::Mutex mu;
  absl::flat_hash_map<std::tuple<uint64_t, uint64_t, size_t>, std::weak_ptr<Fetch>> fetches
      ABSL_GUARDED_BY(mu);
  // By the order in which they were done.
  std::map<uint64_t, std::shared_ptr<Fetch>> lingering ABSL_GUARDED_BY(mu);
  uint64_t num_lingered ABSL_GUARDED_BY(mu) = 0;
  // By capacity. Fresh memory costs more in page faults than receiving the bytes does.
  std::multimap<size_t, Buffer> spare ABSL_GUARDED_BY(mu);
};

std::shared_ptr<Fetcher> NewFetcher(int max_threads) {
  return std::make_shared<Fetcher>(max_threads);
}

Fetcher::Fetch::Fetch(const Want& want, std::weak_ptr<Shared> shared)
    : file_id_(want.from->id),
      offset_(want.offset),
      bytes_(want.bytes),
      hold_(want.hold),
      store_(want.store),
      ranks_(want.ranks),
      blocks_(want.from->blocks),
      shared_(std::move(shared)),
      file_(want.from->file) {}

Fetcher::Fetch::~Fetch() {
  const std::shared_ptr<Shared> shared = shared_.lock();
  if (shared == nullptr) return;
  shared->GiveBack(std::move(buffer_));
  const absl::MutexLock lock(shared->mu);
  const auto listed = shared->fetches.find({file_id_, offset_, bytes_});
  if (listed != shared->fetches.end() && listed->second.expired()) shared->fetches.erase(listed);
}

// A block of large records holds none for some ranks, so the bytes tell as well.
bool Fetcher::Fetch::IsAwaitedByMoreRanks() const {
  constexpr size_t kFramingShare = 64;
  return std::ssize(ranks_seen_) < ranks_ && bytes_asked_ < bytes_ - bytes_ / kFramingShare;
}

Fetcher::Fetcher(int threads_per_origin)
    : shared_(std::make_shared<Shared>()),
      threads_(threads_per_origin,
               [shared = shared_] {
                 shared->StoreLingering();
                 shared->FreeUnused();
               }),
      rebuildable_([this](Rebuildable::Demand demand, int64_t&) {
        return demand != Rebuildable::Demand::kStale && shared_->FreeUnused();
      }) {}

std::shared_ptr<Fetcher::Fetch> Fetcher::Start(const Want& want, IoThreads::Turn turn) {
  const absl::MutexLock lock(shared_->mu);
  std::weak_ptr<Fetch>& listed = shared_->fetches[want.key()];
  std::shared_ptr<Fetch> fetch = listed.lock();
  const bool is_new = fetch == nullptr;
  if (is_new) listed = fetch = std::make_shared<Fetch>(want, shared_);
  fetch->ranks_seen_.insert(want.rank);
  fetch->bytes_asked_ += want.own_bytes;
  if (!fetch->IsAwaitedByMoreRanks()) shared_->lingering.erase(fetch->place_in_lingering_);
  if (is_new || (turn == IoThreads::Turn::kNow && fetch->file_ != nullptr)) {
    threads_.Add(want.from->origin, turn, [shared = shared_, weak = listed] {
      if (const auto wanted = weak.lock()) shared->Run(wanted, /*is_wanted_here=*/false);
    });
  }
  return fetch;
}

bool Fetcher::WhenDone(Fetch& fetch, std::function<void(const absl::Status&)> call) {
  const absl::MutexLock lock(shared_->mu);
  if (!fetch.finished_) fetch.calls_.push_back(std::move(call));
  return !fetch.finished_;
}

void Fetcher::Wait(const std::shared_ptr<Fetch>& fetch) {
  shared_->Run(fetch, /*is_wanted_here=*/true);
  while (!fetch->done()) fetch->done_.WaitForNotification();
}

void Fetcher::Shared::Unlist(const std::shared_ptr<Fetch>& fetch) {
  const auto listed = fetches.find({fetch->file_id_, fetch->offset_, fetch->bytes_});
  if (listed == fetches.end()) return;
  // Locking the listed one could make this its last owner.
  const bool is_other = listed->second.owner_before(fetch) || fetch.owner_before(listed->second);
  if (!is_other) fetches.erase(listed);
}

bool Fetcher::Shared::UnlistIfUnwanted(const std::shared_ptr<Fetch>& fetch) {
  if (fetch.use_count() > 1) return false;
  // Only Start() finds new holders, and under this lock.
  const absl::MutexLock lock(mu);
  if (fetch.use_count() > 1) return false;
  Unlist(fetch);
  return true;
}

void Fetcher::Shared::Run(const std::shared_ptr<Fetch>& fetch, bool is_wanted_here) {
  std::shared_ptr<const File> file;
  {
    const absl::MutexLock lock(mu);
    file = std::move(fetch->file_);
  }
  if (file == nullptr) return;
  fetch->status_ = Guarded([&] {
    const CancelRequestsWhen unwanted([&] { return !is_wanted_here && UnlistIfUnwanted(fetch); });
    return Read(*file, *fetch);
  });
  std::vector<std::function<void(const absl::Status&)>> calls;
  Fetches evicted;
  {
    const absl::MutexLock lock(mu);
    fetch->finished_ = true;
    fetch->done_.Notify();
    calls.swap(fetch->calls_);
    if (!fetch->status_.ok() || fetch->bytes().empty()) {
      // Whoever wants the range later tries again, or looks in the cache.
      Unlist(fetch);
    } else if (fetch->IsAwaitedByMoreRanks()) {
      lingering[fetch->place_in_lingering_ = ++num_lingered] = fetch;
      evicted = Evict(kMaxLingeringBlocks);
    }
  }
  for (const auto& call : calls) call(fetch->status_);
  StoreAll(evicted);
}

void Fetcher::Shared::StoreLingering() {
  Fetches evicted;
  {
    const absl::MutexLock lock(mu);
    evicted = Evict(0);
  }
  StoreAll(evicted);
}

void Fetcher::Shared::StoreAll(const Fetches& blocks) {
  for (const auto& block : blocks) {
    if (block->blocks_->Room() > block->bytes_) block->Store();
  }
}

absl::Status Fetcher::Shared::Read(const File& file, Fetch& fetch) {
  // It may have been stored since the read was planned.
  if (!fetch.hold_ && fetch.blocks_->Prefetch(fetch.block(), 0, 1)) return absl::OkStatus();
  fetch.buffer_ = TakeBuffer(fetch.bytes_);
  LADLE_ASSIGN_OR_RETURN(const size_t count,
                         file.ReadAt(fetch.offset_, {fetch.buffer_.data.get(), fetch.bytes_}));
  if (count < fetch.bytes_) return FileChanged();
  if (fetch.store_ && fetch.Store() && !fetch.hold_) GiveBack(std::move(fetch.buffer_));
  return absl::OkStatus();
}

Fetcher::Shared::Fetches Fetcher::Shared::Evict(size_t kept) {
  Fetches evicted;
  while (lingering.size() > kept) {
    evicted.push_back(std::move(lingering.extract(lingering.begin()).mapped()));
  }
  return evicted;
}

bool Fetcher::Shared::FreeUnused() {
  std::multimap<size_t, Buffer> unused;
  Fetches evicted;
  {
    const absl::MutexLock lock(mu);
    evicted = Evict(0);
  }
  const bool any_lingered = !evicted.empty();
  evicted.clear();
  const absl::MutexLock lock(mu);
  unused.swap(spare);
  return any_lingered || !unused.empty();
}

Fetcher::Buffer Fetcher::Shared::TakeBuffer(size_t bytes) {
  std::vector<Buffer> unfit;
  Buffer buffer;
  {
    const absl::MutexLock lock(mu);
    const auto larger = spare.lower_bound(bytes);
    if (larger != spare.end() && larger->first <= bytes + bytes / 4) {
      return std::move(spare.extract(larger).mapped());
    }
    if (larger != spare.begin() && AddressesFor(std::prev(larger)->first) >= bytes) {
      buffer = std::move(spare.extract(std::prev(larger)).mapped());
    } else if (larger != spare.end() && bytes >= kMinResizedBytes) {
      buffer = std::move(spare.extract(larger).mapped());
    }
    // So there is hardly more memory in all than was once in use. Those that fit least go.
    for (size_t freed = 0; buffer.data == nullptr && freed < bytes && !spare.empty();
         freed += unfit.back().capacity) {
      const auto largest = std::prev(spare.end());
      unfit.push_back(
          std::move(spare.extract(largest->first > bytes ? largest : spare.begin()).mapped()));
    }
  }
  if (buffer.data == nullptr) {
    // NOLINTNEXTLINE(*-avoid-c-arrays)
    buffer = {std::make_unique_for_overwrite<char[]>(AddressesFor(bytes)), AddressesFor(bytes)};
  }
  if (buffer.capacity > bytes) DropPages(buffer.data.get() + bytes, buffer.capacity - bytes);
  buffer.capacity = bytes;
  return buffer;
}

void Fetcher::Shared::GiveBack(Buffer buffer) {
  if (buffer.data == nullptr) return;
  const absl::MutexLock lock(mu);
  const size_t capacity = buffer.capacity;
  spare.emplace(capacity, std::move(buffer));
}

}  // namespace ladle
