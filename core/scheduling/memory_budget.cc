#include "core/scheduling/memory_budget.h"

#include <malloc.h>

#include <algorithm>
#include <future>

#include "absl/strings/cord.h"
#include "absl/strings/str_format.h"
#include "core/base/status.h"
#include "core/fields/field_memory.h"

namespace ladle {
namespace {

constexpr std::string_view kShortForNowMark = "ladle/short_for_now";
constexpr double kReviewSeconds = 0.1;
// Trimming the heap stops each allocating thread for a moment.
constexpr double kTrimSeconds = 1;
// A newcomer is better off with another replica than behind a queue this long.
constexpr double kLongQueueSeconds = 5;
// How long a claim may fail to fit although nobody has a batch to give back.
constexpr double kHopelessSeconds = 3;
// How long stalled streams may be in the way before they are reset.
constexpr double kSevereSeconds = 0.5;
constexpr int kDropRounds = 3;
// How long there may be no room before that counts as more than a passing peak.
constexpr double kFullSeconds = 1;
// Clients may hold one part in this many of the memory for batches.
constexpr int kLoanParts = 3;

// The allocators keep what was freed, unless they are asked.
void FreeUnusedMemory() {
  FreeSpareElements();
  malloc_trim(0);
}

}  // namespace

std::string InMiB(int64_t bytes) { return absl::StrFormat("%.1f MiB", bytes / 1048576.0); }

absl::Status ShortForNow(std::string_view message) {
  absl::Status status = absl::ResourceExhaustedError(message);
  status.SetPayload(kShortForNowMark, absl::Cord());
  return status;
}

bool IsShortForNow(const absl::Status& status) {
  return status.GetPayload(kShortForNowMark).has_value();
}

MemoryBudget::Reservation& MemoryBudget::Reservation::operator=(Reservation&& other) noexcept {
  std::swap(budget_, other.budget_);
  std::swap(use_, other.use_);
  std::swap(bytes_, other.bytes_);
  std::swap(resident_, other.resident_);
  std::swap(headroom_, other.headroom_);
  return *this;
}

MemoryBudget::Reservation::~Reservation() {
  EndHeadroom();
  Change(use_, 0, 0);
}

void MemoryBudget::Reservation::EndHeadroom() {
  if (headroom_ == 0) return;
  const absl::MutexLock lock(budget_->mu_);
  budget_->headrooms_.erase(budget_->headrooms_.find(std::exchange(headroom_, 0)));
  if (!budget_->queue_.empty()) budget_->has_work_ = true;
}

void MemoryBudget::Reservation::NoteResident(size_t bytes) {
  Change(use_, bytes_, std::min<int64_t>(bytes, bytes_));
}

void MemoryBudget::Reservation::ShrinkToStalled(size_t bytes) {
  Change(Use::kStalled, static_cast<int64_t>(bytes), static_cast<int64_t>(bytes));
}

bool MemoryBudget::Reservation::TryLend() {
  const absl::MutexLock lock(budget_->mu_);
  if (!budget_->queue_.empty() || bytes_ > budget_->lendable()) return false;
  budget_->reserved_[static_cast<int>(std::exchange(use_, Use::kLent))] -= bytes_;
  budget_->reserved_[static_cast<int>(Use::kLent)] += bytes_;
  return true;
}

void MemoryBudget::Reservation::EndLoan() { Change(Use::kBatches, bytes_, resident_); }

void MemoryBudget::Reservation::Change(Use use, int64_t bytes, int64_t resident) {
  if (budget_ == nullptr || (use == use_ && bytes == bytes_ && resident == resident_)) return;
  const absl::MutexLock lock(budget_->mu_);
  if (bytes_ > bytes && !budget_->queue_.empty()) budget_->has_work_ = true;
  if (use_ == Use::kBatches) budget_->since_batches_held_.Lap();
  budget_->reserved_[static_cast<int>(std::exchange(use_, use))] -= std::exchange(bytes_, bytes);
  budget_->reserved_[static_cast<int>(use)] += bytes;
  budget_->resident_ += resident - std::exchange(resident_, resident);
}

MemoryBudget::MemoryBudget(size_t limit, std::function<size_t()> resident_bytes)
    : limit_(std::min(limit, size_t{1} << 62)), resident_bytes_(std::move(resident_bytes)) {
  Measure();
}

int64_t MemoryBudget::room() const {
  const int64_t newly_cached = std::max<int64_t>(cached() - cached_when_measured_, 0);
  return limit_ - other_ - newly_cached - reserved(Use::kStreams) - reserved(Use::kStalled) -
         reserved(Use::kLent);
}

int64_t MemoryBudget::lendable() const {
  return (room() + reserved(Use::kLent) - LargestBatch()) / kLoanParts - reserved(Use::kLent);
}

int64_t MemoryBudget::Lendable() const {
  const absl::MutexLock lock(mu_);
  return lendable();
}

int64_t MemoryBudget::unused(int64_t headroom) const {
  return room() - reserved(Use::kBatches) -
         std::max({reserved(Use::kScratch), *headrooms_.rbegin(), headroom});
}

bool MemoryBudget::HasRoomForBatch(int64_t bytes, int64_t headroom) const {
  // Each client that connects takes memory that is only measured afterwards, and batches cannot be
  // taken back that quickly. So all but the first batch leave a margin for a crowd of newcomers.
  const int64_t margin = reserved(Use::kBatches) > 0 ? std::min(other_ / 4, limit_ / 16) : 0;
  return bytes + margin <= unused(headroom);
}

int64_t MemoryBudget::unused_for_scratch() const {
  return room() - reserved(Use::kBatches) - reserved(Use::kScratch);
}

int64_t MemoryBudget::Missing(int64_t bytes) const {
  return bytes - room() - reserved(Use::kStalled);
}

int64_t MemoryBudget::FirstClaimBytes() const {
  return queue_.empty() ? 0 : queue_.front().bytes + queue_.front().headroom;
}

MemoryBudget::Reservation MemoryBudget::Take(Use use, int64_t bytes) {
  reserved_[static_cast<int>(use)] += bytes;
  TopUpCache();
  Reservation reservation;
  reservation.budget_ = shared_from_this();
  reservation.use_ = use;
  reservation.bytes_ = bytes;
  return reservation;
}

absl::Status MemoryBudget::CheckCanEverFit(int64_t bytes) const {
  if (bytes <= limit_ - least_other_) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the request needs at least ", InMiB(bytes), ", but the memory budget is ",
                   InMiB(limit_), ", of which the server itself takes ", InMiB(least_other_),
                   "; raise --memory-budget, or use smaller batches or images"));
}

int64_t MemoryBudget::LargestBatch() const {
  int64_t largest = 0;
  for (const Member& member : members_) largest = std::max(largest, member.batch_bytes);
  return largest;
}

absl::Status MemoryBudget::Shortage() const {
  return ShortForNow(absl::StrCat("the memory budget of ", InMiB(limit_),
                                  " is in use; add replicas or raise --memory-budget"));
}

absl::StatusOr<MemoryBudget::Reservation> MemoryBudget::Admit(size_t state_bytes,
                                                              size_t batch_bytes,
                                                              std::weak_ptr<Holder> holder) {
  const auto state = static_cast<int64_t>(state_bytes);
  const auto batch = static_cast<int64_t>(batch_bytes);
  int64_t largest = 0;
  {
    const absl::MutexLock lock(mu_);
    std::erase_if(members_, [](const Member& member) { return member.holder.expired(); });
    largest = std::max(batch, LargestBatch());
  }
  MakeRoom(state + largest);
  const absl::MutexLock lock(mu_);
  LADLE_RETURN_IF_ERROR(CheckCanEverFit(state + batch));
  // Once a larger batch has been admitted, loans are not renewed until it has its room.
  if (Missing(state + std::max(batch, LargestBatch())) > reserved(Use::kLent) ||
      (!queue_.empty() && queue_.front().waited.Elapsed() > kLongQueueSeconds)) {
    return Shortage();
  }
  members_.push_back({std::move(holder), batch});
  ++active_members_;
  return Take(Use::kStreams, state);
}

bool MemoryBudget::CanAdmit() const {
  const absl::MutexLock lock(mu_);
  return can_admit_;
}

std::optional<MemoryBudget::Reservation> MemoryBudget::TryReserve(size_t bytes, size_t held) {
  const absl::MutexLock lock(mu_);
  const auto wanted = static_cast<int64_t>(bytes);
  const int64_t share = room() / std::max(active_members_, 1);
  if (!queue_.empty() || !HasRoomForBatch(wanted) ||
      (held > 0 && static_cast<int64_t>(held) + wanted > share)) {
    return std::nullopt;
  }
  return Take(Use::kBatches, wanted);
}

bool MemoryBudget::MayKeep(size_t held) const {
  const absl::MutexLock lock(mu_);
  return queue_.empty() && unused() >= 0 &&
         static_cast<int64_t>(held) <= room() / std::max(active_members_, 1);
}

bool MemoryBudget::TryGrowScratch(Reservation& scratch, size_t bytes) {
  const absl::MutexLock lock(mu_);
  const int64_t more = static_cast<int64_t>(bytes) - scratch.bytes_;
  // Those who wait for a batch are passed, since this sample's batch will then make way for them.
  const bool samples_wait = !queue_.empty() && queue_.front().use == Use::kScratch;
  if (samples_wait || more > unused_for_scratch()) return false;
  scratch.budget_ = shared_from_this();
  scratch.use_ = Use::kScratch;
  scratch.bytes_ += more;
  reserved_[static_cast<int>(Use::kScratch)] += more;
  TopUpCache();
  return true;
}

std::shared_ptr<const MemoryBudget::Claim> MemoryBudget::Queue(size_t bytes, Claim claim,
                                                               size_t headroom) {
  auto kept = std::make_shared<const Claim>(std::move(claim));
  const absl::MutexLock lock(mu_);
  queue_.push_back(
      {kept, Use::kBatches, static_cast<int64_t>(bytes), static_cast<int64_t>(headroom)});
  has_work_ = true;
  return kept;
}

std::shared_ptr<const MemoryBudget::Claim> MemoryBudget::QueueForScratch(size_t bytes,
                                                                         Claim claim) {
  auto kept = std::make_shared<const Claim>(std::move(claim));
  const absl::MutexLock lock(mu_);
  queue_.insert(std::ranges::find(queue_, Use::kBatches, &Waiter::use),
                {kept, Use::kScratch, static_cast<int64_t>(bytes)});
  has_work_ = true;
  return kept;
}

absl::StatusOr<MemoryBudget::Reservation> MemoryBudget::Await(size_t bytes,
                                                              absl::Duration timeout) {
  MakeRoom(static_cast<int64_t>(bytes));
  {
    const absl::MutexLock lock(mu_);
    LADLE_RETURN_IF_ERROR(CheckCanEverFit(static_cast<int64_t>(bytes)));
  }
  if (std::optional<Reservation> at_once = TryReserve(bytes, 0)) return *std::move(at_once);
  const auto promise = std::make_shared<std::promise<absl::StatusOr<Reservation>>>();
  auto answer = promise->get_future();
  const auto claim = Queue(bytes, [promise](absl::StatusOr<Reservation> granted) {
    promise->set_value(std::move(granted));
  });
  if (answer.wait_for(absl::ToChronoMilliseconds(timeout)) == std::future_status::timeout) {
    return Shortage();
  }
  return answer.get();
}

void MemoryBudget::Measure() {
  const auto explained = [this] {
    const absl::MutexLock lock(mu_);
    return std::pair(resident_, reserved(Use::kScratch));
  };
  const auto [resident_before, scratch_before] = explained();
  const auto total = static_cast<int64_t>(resident_bytes_());
  const absl::MutexLock lock(mu_);
  // Batches come and go meanwhile; the lower figure errs on the safe side.
  const int64_t rest = std::max<int64_t>(total - std::min(resident_before, resident_), 0);
  // Nobody knows how much of the scratch is resident yet, so it takes the blame for any growth that
  // it can explain.
  const int64_t scratch = std::max(scratch_before, reserved(Use::kScratch));
  other_ = std::clamp(other_, rest - scratch, rest);
  if (scratch == 0) least_other_ = std::min(least_other_, std::max<int64_t>(other_ - cached(), 0));
  cached_when_measured_ = cached();
  TopUpCache();
}

void MemoryBudget::MakeRoom(int64_t bytes) {
  const auto missing = [&] {
    const absl::MutexLock lock(mu_);
    return Missing(bytes);
  };
  if (bytes > limit_ || missing() <= 0) return;
  const absl::MutexLock making_room(making_room_mu_);
  Drop(Rebuildable::Demand::kUnused, missing());
  {
    // Other streams keep their speed if the claim is hopeless anyway.
    const absl::MutexLock lock(mu_);
    if (!CheckCanEverFit(bytes).ok()) return;
  }
  // Not every freed byte goes back to the system, so one round may not do.
  for (int round = 0; round < kDropRounds; ++round) Drop(Rebuildable::Demand::kAll, missing());
}

void MemoryBudget::Drop(Rebuildable::Demand demand, int64_t missing) {
  if (missing <= 0) return;
  // Even with no cache to drop, the allocator may be keeping what others have freed.
  if (!Rebuildable::DropFromAll(demand, missing) && since_room_made_.Elapsed() < kTrimSeconds)
    return;
  since_room_made_.Lap();
  FreeUnusedMemory();
  Measure();
}

void MemoryBudget::ReviewCaches() {
  bool is_low = false;
  int64_t wanted = 0;
  {
    const absl::MutexLock lock(mu_);
    is_low = room() < limit_ / 4 || !queue_.empty();
    // The one byte stands for the state of the next stream to come.
    wanted = LargestBatch() + 1;
  }
  // This leaves room for the next label version, which is loaded without a reservation.
  if (is_low && Rebuildable::DropFromAll(Rebuildable::Demand::kStale)) FreeUnusedMemory();
  Measure();
  MakeRoom(wanted);
  const absl::MutexLock lock(mu_);
  if (Missing(wanted) <= reserved(Use::kLent)) since_could_admit_.Lap();
  can_admit_ = since_could_admit_.Elapsed() < kFullSeconds;
}

void MemoryBudget::FeedCache(std::shared_ptr<std::atomic<int64_t>> allowance, size_t max_bytes) {
  const absl::MutexLock lock(mu_);
  allowance_ = std::move(allowance);
  cache_fed_ = *allowance_;
  cache_limit_ = static_cast<int64_t>(std::min<size_t>(max_bytes, limit_));
  TopUpCache();
}

void MemoryBudget::TopUpCache() {
  // One batch to make while another is sent, and a quarter for the streams that are yet to come.
  // Large images need their scratch beside those.
  const int64_t for_batches =
      std::max(2 * LargestBatch(), (limit_ - least_other_) / 4) +
      std::max({reserved(Use::kScratch), *headrooms_.rbegin(), FirstClaimBytes()});
  // It outbids prefetching, but only a little at a time, so that batches can make way.
  const int64_t growth = std::min(room() - for_batches, unused() + limit_ / 32);
  const int64_t total = std::max(cached(), std::min(cache_limit_, cached() + growth));
  *allowance_ += total - std::exchange(cache_fed_, total);
}

void MemoryBudget::Settle() {
  FreeUnusedMemory();
  Measure();
  {
    const absl::MutexLock lock(mu_);
    least_other_ = std::max<int64_t>(other_ - cached(), 0);
  }
  // Checking the pipelines has loaded the labels of them all.
  MakeRoom(1);
}

bool MemoryBudget::StalledAreInTheWay() const {
  const int64_t stalled = reserved(Use::kStalled);
  const int64_t missing = FirstClaimBytes() - room();
  return (missing > 0 && missing <= stalled) || stalled > std::max(room(), limit_ / 8);
}

void MemoryBudget::ReviewHolders() {
  Pressure pressure = Pressure::kNone;
  std::vector<Member> members;
  {
    const absl::MutexLock lock(mu_);
    std::erase_if(members_, [](const Member& member) { return member.holder.expired(); });
    members = members_;
    if (!queue_.empty() || unused() < 0) pressure = Pressure::kShort;
    if (pressure == Pressure::kNone || !StalledAreInTheWay()) stalled_in_the_way_.Lap();
    if (stalled_in_the_way_.Elapsed() > kSevereSeconds) pressure = Pressure::kSevere;
  }
  int active = 0;
  for (const Member& member : members) {
    if (const auto holder = member.holder.lock()) active += holder->Review(pressure) ? 1 : 0;
  }
  used_since_trim_ |= active > 0;
  if ((pressure != Pressure::kNone || (active == 0 && used_since_trim_)) &&
      since_trim_.Elapsed() > kTrimSeconds) {
    FreeUnusedMemory();
    since_trim_.Lap();
    used_since_trim_ = false;
  }
  const absl::MutexLock lock(mu_);
  active_members_ = active;
}

std::optional<absl::StatusOr<MemoryBudget::Reservation>> MemoryBudget::AnswerTo(
    const Waiter& first) {
  if (first.use == Use::kScratch) {
    if (first.bytes <= unused_for_scratch()) return Take(Use::kScratch, first.bytes);
    if (reserved(Use::kScratch) == 0 || first.bytes > room()) return Shortage();
    return std::nullopt;
  }
  if (HasRoomForBatch(first.bytes, first.headroom)) {
    Reservation reservation = Take(Use::kBatches, first.bytes);
    reservation.headroom_ = first.headroom;
    if (first.headroom > 0) headrooms_.insert(first.headroom);
    return reservation;
  }
  if (absl::Status fits = CheckCanEverFit(first.bytes + first.headroom); !fits.ok()) return fits;
  if (reserved(Use::kBatches) > 0 ||
      std::min(first.waited.Elapsed(), since_batches_held_.Elapsed()) < kHopelessSeconds) {
    return std::nullopt;
  }
  const int64_t missing = first.bytes + first.headroom - room();
  if (missing > 0 && missing <= reserved(Use::kLent)) {
    // A loader that is idle, as during an evaluation, never returns what it has prefetched.
    return ShortForNow(absl::StrCat(Shortage().message(), ", or set LADLE_SHARED_MEMORY=0 for the ",
                                    "trainers on this machine, whose batches hold ",
                                    InMiB(reserved(Use::kLent)), " of it"));
  }
  if (first.headroom == 0 || missing <= 0) return Shortage();
  // Admit() cannot foresee an image, so each retry would hold up all other streams for as long.
  return absl::ResourceExhaustedError(absl::StrCat(
      "with its batch that is ", InMiB(first.bytes + first.headroom), ", but the indexes, labels ",
      "and streams in use leave only ", InMiB(std::max<int64_t>(room(), 0)),
      " of the memory budget; raise --memory-budget"));
}

bool MemoryBudget::AnswerFirstWaiter() {
  std::shared_ptr<const Claim> claim;
  int64_t wanted = 0;
  {
    const absl::MutexLock lock(mu_);
    if (queue_.empty()) return false;
    claim = queue_.front().claim.lock();
    if (claim == nullptr) {
      queue_.pop_front();
      return true;
    }
    if (queue_.front().use == Use::kBatches) wanted = FirstClaimBytes();
  }
  if (wanted > 0) MakeRoom(wanted);
  std::optional<absl::StatusOr<Reservation>> answer;
  {
    const absl::MutexLock lock(mu_);
    // A sample may have gone ahead of it meanwhile.
    if (queue_.front().claim.lock() != claim) return true;
    answer = AnswerTo(queue_.front());
    if (!answer) return false;
    queue_.pop_front();
  }
  (*claim)(*std::move(answer));
  return true;
}

void MemoryBudget::Tend() {
  if (since_review_.Elapsed() >= kReviewSeconds) {
    since_review_.Lap();
    ReviewHolders();
    ReviewCaches();
  }
  Measure();
  while (AnswerFirstWaiter()) {
  }
}

void MemoryBudget::WaitForWork() {
  const absl::MutexLock lock(mu_);
  mu_.AwaitWithTimeout(absl::Condition(&has_work_),
                       absl::Seconds(kReviewSeconds - since_review_.Elapsed()));
  has_work_ = false;
}

MemoryBudget::Usage MemoryBudget::usage() const {
  const absl::MutexLock lock(mu_);
  return {limit_,
          reserved(Use::kStreams),
          reserved(Use::kBatches),
          reserved(Use::kStalled),
          reserved(Use::kScratch),
          other_,
          std::ranges::count(queue_, Use::kBatches, &Waiter::use),
          reserved(Use::kLent)};
}

}  // namespace ladle
