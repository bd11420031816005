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

// The allocators keep what was freed, unless they are asked.
void FreeUnusedMemory() {
  FreeSpareElements();
  malloc_trim(0);
}

std::string InMiB(int64_t bytes) { return absl::StrFormat("%.1f MiB", bytes / 1048576.0); }

}  // namespace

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
  return *this;
}

MemoryBudget::Reservation::~Reservation() { Change(use_, 0, 0); }

void MemoryBudget::Reservation::NoteResident(size_t bytes) {
  Change(use_, bytes_, std::min<int64_t>(bytes, bytes_));
}

void MemoryBudget::Reservation::ShrinkToStalled(size_t bytes) {
  Change(Use::kStalled, static_cast<int64_t>(bytes), static_cast<int64_t>(bytes));
}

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
  return limit_ - other_ - reserved(Use::kStreams) - reserved(Use::kStalled);
}

int64_t MemoryBudget::unused() const { return room() - reserved(Use::kBatches); }

MemoryBudget::Reservation MemoryBudget::Take(Use use, int64_t bytes) {
  reserved_[static_cast<int>(use)] += bytes;
  Reservation reservation;
  reservation.budget_ = shared_from_this();
  reservation.use_ = use;
  reservation.bytes_ = bytes;
  return reservation;
}

absl::Status MemoryBudget::CheckCanEverFit(int64_t bytes) const {
  if (bytes <= limit_ - least_other_ - cached()) return absl::OkStatus();
  const bool cache_is_the_cause = bytes <= limit_ - least_other_;
  return absl::ResourceExhaustedError(absl::StrCat(
      "this needs at least ", InMiB(bytes), ", but the memory budget is ", InMiB(limit_),
      ", of which the server itself takes ", InMiB(least_other_),
      cache_is_the_cause
          ? absl::StrCat(" and decoded images ", InMiB(cached()), "; lower --decoded-cache-bytes")
          : "; use smaller batches or more ranks",
      ", or raise --memory-budget"));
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
  const absl::MutexLock lock(mu_);
  LADLE_RETURN_IF_ERROR(CheckCanEverFit(state + batch));
  std::erase_if(members_, [](const Member& member) { return member.holder.expired(); });
  const int64_t largest = std::max(batch, LargestBatch());
  // What stalled streams keep can be taken from them, so it keeps nobody out.
  if (state + largest > room() + reserved(Use::kStalled) ||
      (!queue_.empty() && queue_.front().waited.Elapsed() > kLongQueueSeconds)) {
    return Shortage();
  }
  members_.push_back({std::move(holder), batch});
  ++active_members_;
  TopUpCache();
  return Take(Use::kStreams, state);
}

std::optional<MemoryBudget::Reservation> MemoryBudget::TryReserve(size_t bytes, size_t held) {
  const absl::MutexLock lock(mu_);
  const auto wanted = static_cast<int64_t>(bytes);
  const int64_t share = room() / std::max(active_members_, 1);
  if (!queue_.empty() || wanted > unused() ||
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

std::shared_ptr<const MemoryBudget::Claim> MemoryBudget::Queue(size_t bytes, Claim claim) {
  auto kept = std::make_shared<const Claim>(std::move(claim));
  const absl::MutexLock lock(mu_);
  queue_.push_back({kept, static_cast<int64_t>(bytes)});
  has_work_ = true;
  return kept;
}

absl::StatusOr<MemoryBudget::Reservation> MemoryBudget::Await(size_t bytes,
                                                              absl::Duration timeout) {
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
    return resident_;
  };
  // Batches come and go meanwhile; the lower figure errs on the safe side.
  const int64_t before = explained();
  const auto total = static_cast<int64_t>(resident_bytes_());
  const absl::MutexLock lock(mu_);
  other_ = std::max<int64_t>(total - std::min(before, resident_), 0);
  least_other_ = std::min(least_other_, std::max<int64_t>(other_ - cached(), 0));
  cached_when_measured_ = cached();
  TopUpCache();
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
  const int64_t for_batches = std::max(2 * LargestBatch(), (limit_ - least_other_) / 4);
  const int64_t total =
      std::max(cached(), std::min(cache_limit_, cached_when_measured_ + room() - for_batches));
  *allowance_ += total - std::exchange(cache_fed_, total);
}

void MemoryBudget::Settle() {
  FreeUnusedMemory();
  Measure();
  const absl::MutexLock lock(mu_);
  least_other_ = std::max<int64_t>(other_ - cached(), 0);
}

bool MemoryBudget::StalledAreInTheWay() const {
  const int64_t stalled = reserved(Use::kStalled);
  const int64_t missing = (queue_.empty() ? 0 : queue_.front().bytes) - room();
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

bool MemoryBudget::AnswerFirstWaiter() {
  std::shared_ptr<const Claim> claim;
  absl::StatusOr<Reservation> answer;
  {
    const absl::MutexLock lock(mu_);
    if (queue_.empty()) return false;
    const Waiter& first = queue_.front();
    claim = first.claim.lock();
    if (claim != nullptr) {
      if (first.bytes <= unused()) {
        answer = Take(Use::kBatches, first.bytes);
      } else if (reserved(Use::kBatches) == 0 &&
                 std::min(first.waited.Elapsed(), since_batches_held_.Elapsed()) >
                     kHopelessSeconds) {
        answer = Shortage();
      } else {
        return false;
      }
    }
    queue_.pop_front();
  }
  if (claim != nullptr) (*claim)(std::move(answer));
  return true;
}

void MemoryBudget::Tend() {
  if (since_review_.Elapsed() >= kReviewSeconds) {
    since_review_.Lap();
    ReviewHolders();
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
  return {limit_, reserved(Use::kStreams), reserved(Use::kBatches), reserved(Use::kStalled),
          other_, std::ssize(queue_)};
}

}  // namespace ladle
