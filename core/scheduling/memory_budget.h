#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "core/base/rebuildable.h"
#include "core/base/stopwatch.h"

namespace ladle {

// For messages.
std::string InMiB(int64_t bytes);

// RESOURCE_EXHAUSTED for a shortage that will pass.
absl::Status ShortForNow(std::string_view message);
bool IsShortForNow(const absl::Status& status);

// Keeps a whole process within a number of bytes. Whatever is about to be used is reserved first.
// All else is measured, as resident memory that no reservation explains. What that and the streams'
// own state leave is the room, which batches and the workers' scratch share. When it is too small
// for all, claims wait in a queue. When it is too small for one, caches are dropped, and only then
// is anybody refused. Thread-safe.
//
// Nobody waits for ever, because:
// - Scratch is held only by a sample that can run, or by a worker that frees it once others wait.
// - A sample that waits holds its batch, so its claim goes before all claims for batches. It waits
//   only while other scratch is held, and is refused when there is none left to wait for.
// - Its stream then frees that batch, and claims it again with headroom: bytes that no batch may
//   take until this one is complete. A stream that claims a batch holds nothing.
// - A batch that is lent to a client cannot be taken back, so it is no part of the room. Loans are
//   made only while nobody waits, and only from a part of what the largest batch leaves.
class MemoryBudget : public std::enable_shared_from_this<MemoryBudget> {
 public:
  enum class Use : uint8_t { kStreams, kBatches, kStalled, kScratch, kLent };

  // Bytes that go back to the budget on destruction. Not thread-safe.
  class Reservation {
   public:
    Reservation() = default;
    Reservation(Reservation&& other) noexcept { *this = std::move(other); }
    Reservation& operator=(Reservation&& other) noexcept;
    ~Reservation();

    size_t bytes() const { return bytes_; }
    // Not for an empty one.
    const MemoryBudget& budget() const { return *budget_; }

    // How many of the bytes are certainly resident, so that they are not counted twice.
    void NoteResident(size_t bytes);
    // Keeps only the part of a batch that is on its way to a client who has stopped reading.
    void ShrinkToStalled(size_t bytes);
    // Counts a batch as a client's, if the budget can spare it for good, and as the server's again.
    bool TryLend();
    void EndLoan();
    // Lets batches have any headroom that came with this.
    void EndHeadroom();

   private:
    friend class MemoryBudget;
    void Change(Use use, int64_t bytes, int64_t resident);

    std::shared_ptr<MemoryBudget> budget_;
    Use use_ = Use::kBatches;
    int64_t bytes_ = 0;
    int64_t resident_ = 0;
    int64_t headroom_ = 0;
  };

  enum class Pressure : uint8_t {
    kNone,
    // Memory that is not being put to use is wanted elsewhere.
    kShort,
    // Even the little that stalled streams keep is too much.
    kSevere,
  };

  class Holder {
   public:
    virtual ~Holder() = default;
    // The moment to give up memory. Returns whether it still holds or awaits any for batches.
    virtual bool Review(Pressure pressure) = 0;
  };

  // Create with std::make_shared. `resident_bytes` measures the process.
  explicit MemoryBudget(
      size_t limit = size_t{1} << 62, std::function<size_t()> resident_bytes = [] { return 0; });

  size_t limit() const { return limit_; }

  // Reserves a stream's own state, unless that would leave no room for one batch of it or of any
  // other stream, or the queue is already long.
  absl::StatusOr<Reservation> Admit(size_t state_bytes, size_t batch_bytes,
                                    std::weak_ptr<Holder> holder);
  // False once even the smallest stream has had no room for a second, with all caches dropped.
  bool CanAdmit() const;

  // For a stream that has `held` bytes of batches. It gets more only within an equal share.
  std::optional<Reservation> TryReserve(size_t bytes, size_t held);
  // Whether such a stream may use one of its batches again, rather than give it back.
  bool MayKeep(size_t held) const;

  // How much more could be lent to clients now.
  int64_t Lendable() const;

  // Makes `scratch`, which may be empty, come to `bytes`, unless that would mean waiting.
  bool TryGrowScratch(Reservation& scratch, size_t bytes);

  // Waits in the queue for as long as the caller keeps the result. Tend() calls it, at most once.
  using Claim = std::function<void(absl::StatusOr<Reservation>)>;
  std::shared_ptr<const Claim> Queue(size_t bytes, Claim claim, size_t headroom = 0);
  std::shared_ptr<const Claim> QueueForScratch(size_t bytes, Claim claim);
  // Queue() for a caller who can block.
  absl::StatusOr<Reservation> Await(size_t bytes, absl::Duration timeout);

  // One thread alternates these. Holders and claims are called on it, with no lock held.
  void Tend();
  void WaitForWork();

  // For a cache that takes what it spends off `allowance`. That is kept
  // topped up, to `max_bytes` in all, for as long as it leaves batches enough.
  void FeedCache(std::shared_ptr<std::atomic<int64_t>> allowance, size_t max_bytes);

  // Says that datasets have been loaded, so that what the process needs at least is measured anew.
  void Settle();

  struct Usage {
    int64_t limit, streams, batches, stalled, scratch, other, waiting, lent;
  };
  Usage usage() const;

 private:
  struct Member {
    std::weak_ptr<Holder> holder;
    int64_t batch_bytes;
  };
  struct Waiter {
    std::weak_ptr<const Claim> claim;
    Use use;
    int64_t bytes;
    int64_t headroom = 0;
    Stopwatch waited = {};
  };

  int64_t reserved(Use use) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    return reserved_[static_cast<int>(use)];
  }
  int64_t room() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // How much of the room another batch may take, if it leaves `headroom`.
  int64_t unused(int64_t headroom = 0) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  bool HasRoomForBatch(int64_t bytes, int64_t headroom = 0) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  int64_t lendable() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // How much of the room is left for scratch, which may take the headroom too.
  int64_t unused_for_scratch() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // By how much the room falls short of `bytes`. What stalled streams keep can be taken from them,
  // so it keeps nobody out.
  int64_t Missing(int64_t bytes) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // The room that the first in the queue needs; 0 if nobody waits.
  int64_t FirstClaimBytes() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  Reservation Take(Use use, int64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status CheckCanEverFit(int64_t bytes) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  bool StalledAreInTheWay() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status Shortage() const;

  int64_t LargestBatch() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  int64_t cached() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) { return cache_fed_ - *allowance_; }
  void TopUpCache() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  void Measure();
  // Drops caches, the least useful first, until the room comes to `bytes`.
  void MakeRoom(int64_t bytes) ABSL_LOCKS_EXCLUDED(mu_);
  void Drop(Rebuildable::Demand demand, int64_t missing)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(making_room_mu_);
  void ReviewCaches();
  void ReviewHolders();
  // Empty if the waiter has to go on waiting.
  std::optional<absl::StatusOr<Reservation>> AnswerTo(const Waiter& first)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Returns false if the first in the queue has to wait.
  bool AnswerFirstWaiter();

  const int64_t limit_;
  const std::function<size_t()> resident_bytes_;

  // Held while caches are dropped and the effect is measured, so that nobody is refused meanwhile.
  absl::Mutex making_room_mu_ ABSL_ACQUIRED_BEFORE(mu_);
  Stopwatch since_room_made_ ABSL_GUARDED_BY(making_room_mu_);
  mutable absl::Mutex mu_;
  std::array<int64_t, 5> reserved_ ABSL_GUARDED_BY(mu_) = {};
  // Samples can take turns in the headroom, so only the largest counts.
  std::multiset<int64_t> headrooms_ ABSL_GUARDED_BY(mu_) = {0};
  // The part of the reservations that is resident, the rest of the process, and the lowest that
  // this has been without the cache.
  int64_t resident_ ABSL_GUARDED_BY(mu_) = 0;
  int64_t other_ ABSL_GUARDED_BY(mu_) = 0;
  int64_t least_other_ ABSL_GUARDED_BY(mu_) = INT64_MAX;
  std::shared_ptr<std::atomic<int64_t>> allowance_ ABSL_GUARDED_BY(mu_) =
      std::make_shared<std::atomic<int64_t>>(0);
  int64_t cache_limit_ ABSL_GUARDED_BY(mu_) = 0;
  int64_t cache_fed_ ABSL_GUARDED_BY(mu_) = 0;
  int64_t cached_when_measured_ ABSL_GUARDED_BY(mu_) = 0;
  std::vector<Member> members_ ABSL_GUARDED_BY(mu_);
  int active_members_ ABSL_GUARDED_BY(mu_) = 0;
  std::deque<Waiter> queue_ ABSL_GUARDED_BY(mu_);
  Stopwatch since_batches_held_ ABSL_GUARDED_BY(mu_);
  Stopwatch since_could_admit_ ABSL_GUARDED_BY(mu_);
  bool can_admit_ ABSL_GUARDED_BY(mu_) = true;
  bool has_work_ ABSL_GUARDED_BY(mu_) = false;

  // Only Tend() uses these.
  Stopwatch since_review_;
  Stopwatch stalled_in_the_way_;
  Stopwatch since_trim_;
  bool used_since_trim_ = false;
};

}  // namespace ladle
