#include "core/storage/cache/read_plan.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/base/status.h"

namespace ladle {
namespace {

// Enough to bridge a format's framing, and far cheaper than a request.
constexpr uint64_t kMaxGapBytes = 8 << 10;
// Longer ranges come sooner over several connections.
constexpr uint64_t kMaxRequestBytes = 4 << 20;
// A record's fields may lie in several places, through each of which a scan goes in order.
constexpr size_t kBlocksOfAScan = 4;
constexpr int64_t kGroupsAhead = 2;
constexpr size_t kMaxGroupBytes = 32 << 20;

struct Collector {
  ReadPlan* plan = nullptr;
  const ReadOrder* order = nullptr;
};

thread_local Collector collector;
thread_local ReadScope* current_scope = nullptr;

bool IsPlainRange(const Want& want) { return !want.store && want.ranks == 1; }

bool Covers(const Want& want, uint64_t file, uint64_t offset, size_t bytes) {
  return want.from->id == file && want.offset <= offset && offset + bytes <= want.end();
}

// Returns whether `last` could take in `next`, which does not start before it.
bool Absorb(Want& last, const Want& next) {
  if (last.from->id != next.from->id) return false;
  if (!IsPlainRange(last) || !IsPlainRange(next)) {
    if (last.key() != next.key()) return false;
    last.own_bytes += next.own_bytes;
    return true;
  }
  const uint64_t bytes = std::max(last.end(), next.end()) - last.offset;
  if (next.offset > last.end() + kMaxGapBytes || bytes > kMaxRequestBytes) return false;
  last.bytes = bytes;
  return true;
}

}  // namespace

void ReadPlan::Collect(const ReadOrder& order, absl::FunctionRef<void()> announce) {
  const absl::Cleanup restore = [outer = std::exchange(collector, {this, &order})] {
    collector = outer;
  };
  announce();
}

const ReadOrder* ReadPlan::Collecting() { return collector.order; }

void ReadPlan::Add(PlannedRead read) {
  const absl::MutexLock lock(collector.plan->mu_);
  collector.plan->reads_.push_back(std::move(read));
}

void ReadPlan::AddWithin(uint64_t bytes, absl::FunctionRef<void()> announce) {
  if (collector.plan == nullptr) {
    announce();
    return;
  }
  ReadOrder order = *collector.order;
  order.reuse_bytes = std::min(order.reuse_bytes, bytes);
  collector.plan->Collect(order, announce);
}

void ReadPlan::NoteFault(const std::string& path, const absl::Status& status) {
  if (collector.plan != nullptr) collector.plan->NoteOutcome(path, status);
}

size_t ReadPlan::Coalesce() {
  std::ranges::sort(reads_, {}, [](const PlannedRead& read) { return read.want.key(); });
  std::vector<PlannedRead> joined;
  for (PlannedRead& read : reads_) {
    if (joined.empty() || !Absorb(joined.back().want, read.want)) joined.push_back(std::move(read));
  }
  reads_ = std::move(joined);
  size_t bytes = 0;
  for (const PlannedRead& read : reads_) bytes += read.want.hold ? read.want.bytes : 0;
  return bytes;
}

void ReadPlan::Start(size_t max_bytes, IoThreads::Turn turn, const std::function<void()>& on_news) {
  size_t bytes = 0;
  std::erase_if(reads_, [&](const PlannedRead& read) {
    return read.want.hold && (bytes += read.want.bytes) > max_bytes;
  });
  for (PlannedRead& read : reads_) read.fetch = read.fetcher->Start(read.want, turn);
  pending_ += std::ssize(reads_);
  for (const PlannedRead& read : reads_) {
    const File* file = read.want.from->file.get();
    const auto note = [weak = weak_from_this(), file, on_news](const absl::Status& status) {
      const std::shared_ptr<ReadPlan> plan = weak.lock();
      if (plan == nullptr) return;
      plan->NoteOutcome(file->path(), status);
      if (--plan->pending_ == 0 || absl::IsUnavailable(status)) on_news();
    };
    if (read.fetcher->WhenDone(*read.fetch, note)) continue;
    NoteOutcome(file->path(), read.fetch->status());
    --pending_;
  }
  --pending_;
}

void ReadPlan::NoteOutcome(const std::string& path, const absl::Status& status) {
  if (!absl::IsUnavailable(status)) return;
  const absl::MutexLock lock(mu_);
  fault_.Update(At(path, status));
}

absl::Status ReadPlan::fault() const {
  const absl::MutexLock lock(mu_);
  return fault_;
}

ReadPlan::Silence ReadPlan::LongestSilence() const {
  Silence longest;
  for (const PlannedRead& read : reads_) {
    if (read.fetch->done()) continue;
    const absl::Duration duration = read.fetcher->SilentFor(*read.want.from);
    if (duration > longest.duration + absl::Seconds(1)) {
      longest = {duration, read.want.from->file->path()};
    }
  }
  return longest;
}

const PlannedRead* ReadPlan::Find(uint64_t file, uint64_t offset, size_t bytes) const {
  auto read = std::ranges::upper_bound(reads_, std::tuple(file, offset, SIZE_MAX), {},
                                       [](const PlannedRead& each) { return each.want.key(); });
  while (read != reads_.begin()) {
    --read;
    if (read->want.from->id != file || offset - read->want.offset >= kMaxRequestBytes) break;
    if (Covers(read->want, file, offset, bytes)) return &*read;
  }
  return nullptr;
}

ReadScope::ReadScope(Mode mode, std::shared_ptr<const ReadPlan> plan,
                     std::vector<PlannedRead> extras)
    : mode_(mode),
      plan_(std::move(plan)),
      extras_(std::move(extras)),
      outer_(std::exchange(current_scope, this)) {}

ReadScope::~ReadScope() { current_scope = outer_; }

ReadScope* ReadScope::Current() { return current_scope; }

const PlannedRead* ReadScope::Find(uint64_t file, uint64_t offset, size_t bytes) const {
  for (const PlannedRead& extra : extras_) {
    if (Covers(extra.want, file, offset, bytes)) return &extra;
  }
  return plan_ ? plan_->Find(file, offset, bytes) : nullptr;
}

const PlannedRead& ReadScope::AddExtra(PlannedRead read) {
  if (mode_ != Mode::kNeverWaiting && extras_.size() == kBlocksOfAScan) {
    extras_.erase(extras_.begin());
  }
  read.fetch = read.fetcher->Start(read.want, IoThreads::Turn::kNow);
  return extras_.emplace_back(std::move(read));
}

absl::Status ReadScope::Postpone(std::function<void()> errand) {
  errand_ = std::move(errand);
  awaited_ = true;
  return absl::UnavailableError("the index has not been loaded yet");
}

absl::Status ReadScope::Await(const PlannedRead& read) {
  if (read.fetch->done()) return absl::OkStatus();
  if (mode_ == Mode::kNeverWaiting) {
    awaited_ = true;
    return absl::UnavailableError("the bytes have not come yet");
  }
  // A file may be made from another slow one, whose reads must leave this scope as it is.
  const absl::Cleanup restore = [scope = std::exchange(current_scope, nullptr)] {
    current_scope = scope;
  };
  read.fetcher->Wait(read.fetch);
  return absl::OkStatus();
}

ReadScope Lookahead::For(int64_t item) {
  const absl::MutexLock lock(mu_);
  const int64_t group = item / group_items_;
  for (; next_group_ <= group + kGroupsAhead && next_group_ * group_items_ < items_;
       ++next_group_) {
    const auto plan = std::make_shared<ReadPlan>();
    plan->Collect({.is_imminent = true}, [&, first = next_group_ * group_items_] {
      for (int64_t i = first; i < std::min(first + group_items_, items_); ++i) announce_(i);
    });
    plan->Coalesce();
    plan->Start(kMaxGroupBytes, IoThreads::Turn::kLater, [] {});
    by_group_[next_group_] = plan;
  }
  // A thread that is late for its group reads without a plan.
  by_group_.erase(by_group_.begin(), by_group_.lower_bound(group - (group_items_ > 1 ? 1 : 0)));
  const auto found = by_group_.find(group);
  return ReadScope(ReadScope::Mode::kWaiting, found == by_group_.end() ? nullptr : found->second);
}

}  // namespace ladle
