#include "ladle/prefetcher.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "ladle/assemble.h"

namespace ladle::client {
namespace {

using Verdict = Schedule::Verdict;

// Waits are this short so that overdue steps are noticed.
constexpr Seconds kPoll(0.05);
// A warning about one replica is not repeated sooner.
constexpr double kRepeatSeconds = 600;
// A trainer that holds more batches than this, besides the prefetched ones, gets copies.
constexpr int kBatchesInUse = 5;

}  // namespace

Prefetcher::Prefetcher(Replicas& replicas, v1::StreamBatchesRequest opening, Options options)
    : replicas_(replicas),
      opening_(std::move(opening)),
      options_(options),
      schedule_(options.start, options.end, options.window, options.stretch_steps) {}

Prefetcher::~Prefetcher() {
  {
    const std::lock_guard lock(mu_);
    for (const std::shared_ptr<Link>& link : links_) DropStream(*link);
  }
  for (Receiver& receiver : receivers_) receiver.thread.join();
}

absl::Status Prefetcher::Take(Batch& batch) {
  std::unique_lock lock(mu_);
  Dispatch();
  if (absl::Status status = WaitForNext(lock); !status.ok()) return status;
  absl::StatusOr<Batch> result = std::move(results_.extract(schedule_.next_step()).mapped());
  if (!result.ok()) return result.status();
  for (const std::shared_ptr<Link>& link : links_) ReportSkips(*link);
  std::swap(batch, *result);
  std::erase_if(result->fields, [](const auto& field) { return field.second.bytes.is_lent(); });
  if (std::ssize(spares_) <= options_.window) spares_.push_back(*std::move(result));
  schedule_.Take();
  ReleaseHeld();
  return absl::OkStatus();
}

bool Prefetcher::NextIsReady() const {
  return results_.contains(schedule_.next_step()) && !schedule_.InDoubt(schedule_.next_step());
}

absl::Status Prefetcher::WaitForNext(std::unique_lock<std::mutex>& lock) {
  const double began = Now();
  double last = began;
  double waited = 0;
  const double stall = replicas_.stall_seconds();
  Reminder reminder(stall);
  for (bool announced = false; !NextIsReady();) {
    const bool out_of_time = waited >= replicas_.timeout_seconds();
    Dispatch(out_of_time ? std::optional(began) : std::nullopt);
    if (NextIsReady()) break;
    Errors errors;
    bool asking = false;
    bool stalled = false;
    for (const std::shared_ptr<Link>& link : links_) {
      if (!link->failures.error.ok()) errors[link->replica->label] = link->failures.error;
      asking |= !link->queue.empty();
      // Replicas that are down are asked afresh again and again, so only `timeout` ends that wait.
      stalled |= !link->queue.empty() && std::min(waited, last - link->since) >= stall;
    }
    if (schedule_.AllRefuse() || (out_of_time && !asking)) return replicas_.GiveUp(errors);
    if (stalled) return replicas_.Stalled(absl::StrCat("deliver step ", schedule_.next_step()));
    const bool all_fail = errors.size() == links_.size();
    const bool remind = reminder.IsDue(waited);
    if (all_fail && (remind || (!announced && waited >= kQuietSeconds))) {
      announced = true;
      replicas_.AnnounceWait(errors);
    } else if (remind) {
      replicas_.AnnounceSlowness(absl::StrCat("step ", schedule_.next_step()), waited);
    }
    news_.wait_for(lock, kPoll);
    // A longer gap means that this process was suspended.
    const double now = Now();
    waited += std::min(now - std::exchange(last, now), 1.0);
  }
  return absl::OkStatus();
}

void Prefetcher::Dispatch(std::optional<double> failed_before) {
  receivers_.remove_if([](Receiver& receiver) {
    if (receiver.ended) receiver.thread.join();
    return receiver.ended;
  });
  const double now = Now();
  FollowReplicas();
  for (const std::shared_ptr<Link>& link : links_) Watch(*link, now);
  const std::vector<std::vector<int64_t>> asks = schedule_.Assign(now, failed_before);
  for (size_t i = 0; i < links_.size(); ++i) {
    if (asks[i].empty()) continue;
    if (links_[i]->stream == nullptr) OpenStream(links_[i]);
    links_[i]->stream->Ask(asks[i]);
  }
  ReleaseHeld();
}

void Prefetcher::FollowReplicas() {
  const ReplicaList current = replicas_.Current();
  if (std::ranges::equal(current, links_, {}, {}, &Link::replica)) return;
  std::vector<std::shared_ptr<Link>> before = std::exchange(links_, {});
  std::vector<Lane*> lanes;
  for (const std::shared_ptr<Replica>& replica : current) {
    if (const auto kept = std::ranges::find(before, replica, &Link::replica);
        kept != before.end()) {
      links_.push_back(*kept);
      before.erase(kept);
    } else {
      Link& link = *links_.emplace_back(std::make_shared<Link>());
      link.replica = replica;
      link.label = replica->label;
      link.trusted = replica->answers();
    }
    lanes.push_back(links_.back().get());
  }
  for (const std::shared_ptr<Link>& gone : before) DropStream(*gone);
  schedule_.SetLanes(std::move(lanes));
}

void Prefetcher::Watch(Link& link, double now) {
  if (link.late && link.stream != nullptr) {
    // It may be waiting for that very memory.
    link.stream->ReturnLoans();
    const absl::Status health = link.stream->health().Check(now, replicas_.timeout_seconds());
    if (!health.ok()) Fail(link, health);
  }
  const Failures& failures = link.failures;
  if (failures.error.ok() || now - link.announced_at < kRepeatSeconds) return;
  const bool lasting =
      IsRefusal(failures.error) || failures.last_at - failures.first_at > kQuietSeconds;
  const auto serves = [](const auto& other) { return other->trusted && other->delivered; };
  if (lasting && std::ranges::any_of(links_, serves)) {
    link.announced_at = now;
    replicas_.Warn(absl::StrCat("going on without ", link.replica->label,
                                " for now: ", failures.error.message()));
  }
}

void Prefetcher::ReportSkips(Link& link) {
  const auto report = [&](std::optional<int64_t>& noted, double& said_at, const char* finding) {
    const std::optional<int64_t> step = std::exchange(noted, std::nullopt);
    if (!step || Now() - said_at < kRepeatSeconds) return;
    said_at = Now();
    replicas_.Warn(absl::StrCat(link.replica->label, " skipped rows of step ", *step, finding));
  };
  report(link.damaged_step, link.damaged_at,
         " that another replica could read, so its copy of the data is damaged");
  report(link.unchecked_step, link.unchecked_at, ", and no other replica could check them");
}

void Prefetcher::ReleaseHeld() {
  for (const std::shared_ptr<Link>& link : links_) {
    if (link->held_since && schedule_.Judge(*link) != Verdict::kWait) link->may_go_on.notify_all();
  }
}

void Prefetcher::OpenStream(const std::shared_ptr<Link>& link) {
  // Without stretches, a lone replica is asked for nothing beyond the window.
  Connection connection = replicas_.Connect(
      *link->replica, /*fixed_buffer=*/links_.size() > 1 || options_.stretch_steps > 0);
  std::unique_ptr<Borrower> borrower;
  if (options_.shared_memory && !link->needs_chunks)
    borrower = Borrower::Listen(options_.window + kBatchesInUse);
  Receiver& receiver = receivers_.emplace_back(Receiver{
      link, std::make_unique<Stream>(std::move(connection), opening_, std::move(borrower))});
  link->stream = receiver.stream.get();
  receiver.thread = std::thread([this, &receiver] { Receive(receiver); });
}

void Prefetcher::DropStream(Link& link) {
  if (link.stream == nullptr) return;
  std::exchange(link.stream, nullptr)->Cancel();
  link.may_go_on.notify_all();
}

void Prefetcher::Fail(Link& link, const absl::Status& error, bool fatal) {
  DropStream(link);
  // The trainer still gets the batches before the step that failed.
  if (fatal && !link.queue.empty()) {
    results_[std::max(link.queue.front(), schedule_.next_step())] = error;
  }
  Schedule::Fail(link, error, Now());
  if (!link.failures.error.ok()) link.replica->NoteContact(IsRefusal(error));
}

void Prefetcher::Receive(Receiver& receiver) {
  Link& link = *receiver.link;
  absl::Status status;
  try {
    while (status.ok()) status = ReceiveBatch(link, *receiver.stream);
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("the client is out of memory; lower prefetch_bytes");
  }
  const bool fatal = receiver.stream->failed_fatally();
  receiver.stream->Close();
  const std::lock_guard lock(mu_);
  if (link.stream == receiver.stream.get()) Fail(link, replicas_.AllowForRotation(status), fatal);
  receiver.ended = true;
  news_.notify_one();
}

absl::Status Prefetcher::ReceiveBatch(Link& link, Stream& stream) {
  absl::Status transport;
  const auto read = [&](v1::StreamBatchesResponse& message) {
    return transport = stream.Read(message);
  };
  stream.health().set_bytes_under_way(0);
  const absl::StatusOr<Arrival> arrival = ReadHeader(read, stream.borrower());
  if (!arrival.ok()) {
    const std::lock_guard lock(mu_);
    link.needs_chunks |= transport.ok();
    return arrival.status();
  }
  const v1::BatchHeader* header = &arrival->header;
  stream.health().set_bytes_under_way(options_.batch_bytes);

  std::unique_lock lock(mu_);
  for (;; link.may_go_on.wait(lock)) {
    if (link.stream != &stream) return absl::CancelledError();
    if (link.queue.empty() || link.queue.front() != header->step()) {
      return absl::InternalError(
          absl::StrCat("the server sent step ", header->step(), " out of turn"));
    }
    if (schedule_.Admit(link, Now()) != Verdict::kWait) break;
  }
  const bool reading = link.reading;
  Batch batch;
  if (reading && !spares_.empty()) {
    batch = std::move(spares_.back());
    spares_.pop_back();
  }
  lock.unlock();
  absl::Status status =
      reading ? Assemble(read, *arrival, options_.finish, batch) : Skip(read, *arrival);
  if (!status.ok()) return status;

  lock.lock();
  if (link.stream != &stream) return absl::CancelledError();
  link.replica->NoteContact(true);
  if (schedule_.Finish(link, Now(), header->skipped_rows())) {
    absl::StatusOr<Batch>& result = results_.try_emplace(header->step(), Batch()).first->second;
    if (result.ok()) result = std::move(batch);
  }
  ReleaseHeld();
  if (header->step() == schedule_.next_step() || link.queue.empty()) news_.notify_one();
  return absl::OkStatus();
}

}  // namespace ladle::client
