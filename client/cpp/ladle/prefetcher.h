#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "ladle/batch.h"
#include "ladle/replicas.h"
#include "ladle/schedule.h"
#include "ladle/stream.h"

namespace ladle::client {

// Receives batches from all replicas in the background, and hands them over in order.
//
// Each open stream has a thread. Time is watched only when a batch is wanted, so a trainer's pause
// counts against nothing. For one thread at a time.
class Prefetcher {
 public:
  struct Options {
    int64_t start = 0;
    int64_t end = 0;
    // Batches received ahead of the next.
    int window = 1;
    bool finish = true;
    // The size of a batch as it travels.
    int64_t batch_bytes = 0;
    bool shared_memory = true;
    int64_t stretch_steps = 0;
  };

  Prefetcher(Replicas& replicas, v1::StreamBatchesRequest opening, Options options);
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher();

  // Swaps the next batch with `batch`, whose memory goes to a later one. It must not be called
  // again after an error.
  absl::Status Take(Batch& batch);

 private:
  // A lane, with its stream if one is open.
  struct Link : Lane {
    std::shared_ptr<Replica> replica;
    Stream* stream = nullptr;
    // Set once the replica's memory could not be mapped.
    bool needs_chunks = false;
    std::condition_variable may_go_on;
    // When each kind of warning was last given about the replica.
    double announced_at = kLongAgo;
    double damaged_at = kLongAgo;
    double unchecked_at = kLongAgo;
  };

  // A stream and the thread that reads it. A link may drop the stream before that thread has ended.
  struct Receiver {
    std::shared_ptr<Link> link;
    std::unique_ptr<Stream> stream;
    std::thread thread = {};
    bool ended = false;
  };

  // These need `mu_`.
  bool NextIsReady() const;
  absl::Status WaitForNext(std::unique_lock<std::mutex>& lock);
  void Dispatch(std::optional<double> failed_before = {});
  void FollowReplicas();
  void Watch(Link& link, double now);
  void ReportSkips(Link& link);
  void ReleaseHeld();
  void OpenStream(const std::shared_ptr<Link>& link);
  static void DropStream(Link& link);
  void Fail(Link& link, const absl::Status& error, bool fatal = false);

  // These run on a receiver's thread.
  void Receive(Receiver& receiver);
  absl::Status ReceiveBatch(Link& link, Stream& stream);

  Replicas& replicas_;
  const v1::StreamBatchesRequest opening_;
  const Options options_;

  std::mutex mu_;
  std::condition_variable news_;
  Schedule schedule_;
  std::vector<std::shared_ptr<Link>> links_;
  std::list<Receiver> receivers_;
  // Each step's batch, or the error that ends the run there.
  std::map<int64_t, absl::StatusOr<Batch>> results_;
  std::vector<Batch> spares_;
};

}  // namespace ladle::client
