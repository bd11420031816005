#pragma once

#include <prometheus/collectable.h>
#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/stopwatch.h"
#include "core/batch/batch.h"
#include "core/scheduling/memory_budget.h"
#include "core/scheduling/worker_pool.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

// The values of labels. metrics.cc names them, in the same order.
enum class Refusal : uint8_t { kMemory, kTooLarge, kStreams, kCalls, kDraining };
enum class Eviction : uint8_t { kPaused, kReset };
enum class AuthFailure : uint8_t { kNoToken, kUnknownToken, kMayNotWrite, kOtherUser };
enum class Transport : uint8_t { kGrpc, kSharedMemory };
enum class Reloadable : uint8_t { kConfig, kTokens, kTls };

// Every series that the server exports. Thread-safe.
class Metrics : public prometheus::Collectable {
 public:
  // `pool` and `budget` must outlive the last scrape.
  Metrics(const WorkerPool& pool, const MemoryBudget& budget, int max_streams);

  void CountRefusal(Refusal reason) { refusals_[static_cast<int>(reason)]->Increment(); }
  // Does nothing unless `status` is RESOURCE_EXHAUSTED.
  void CountMemoryRefusal(const absl::Status& status);
  void CountStreamError(const std::string& pipeline, absl::StatusCode code);
  void CountEviction(Eviction action) { evictions_[static_cast<int>(action)]->Increment(); }
  void CountAuthFailure(AuthFailure why) { auth_failures_[static_cast<int>(why)]->Increment(); }
  // `dataset` must be one of the config's.
  void CountLabelRows(const std::string& dataset, double rows);
  void CountReload(Reloadable what, bool succeeded);
  void SetCertificateExpiry(const std::string& certificate, double unix_seconds);
  void SetReady(bool ready) { ready_.Set(ready ? 1 : 0); }

  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  friend class StreamMetrics;
  using Counters = prometheus::Family<prometheus::Counter>;
  using Gauges = prometheus::Family<prometheus::Gauge>;

  Counters& AddCounters(const std::string& name, const std::string& help);
  Gauges& AddGauges(const std::string& name, const std::string& help);

  const WorkerPool& pool_;
  const MemoryBudget& budget_;
  prometheus::Registry registry_;
  Counters& batches_;
  Counters& samples_;
  Counters& bytes_;
  Counters& transport_batches_;
  Counters& source_rows_;
  Counters& stage_seconds_;
  Counters& starved_seconds_;
  Counters& memory_wait_seconds_;
  Counters& idle_seconds_;
  Counters& bad_records_;
  Counters& errors_;
  Counters& label_rows_;
  Gauges& open_streams_;
  Gauges& certificate_expiry_;
  prometheus::Gauge& ready_;
  // Each indexed by its enum.
  std::vector<prometheus::Counter*> refusals_;
  std::vector<prometheus::Counter*> evictions_;
  std::vector<prometheus::Counter*> auth_failures_;
  std::vector<prometheus::Counter*> reloads_;
  std::vector<prometheus::Counter*> failed_reloads_;
  std::vector<prometheus::Gauge*> last_reload_ok_;
};

// One stream's share of the series, which count it as open while this lives. Series never expire,
// so they are labeled by pipeline and never by stream or client. Not thread-safe.
class StreamMetrics {
 public:
  StreamMetrics(Metrics& metrics, const std::string& pipeline, const v1::Pipeline& spec);
  StreamMetrics(const StreamMetrics&) = delete;
  StreamMetrics& operator=(const StreamMetrics&) = delete;
  ~StreamMetrics();

  // At each moment a stream has nothing asked of it, waits for a batch, or is sending one.
  enum class Phase : uint8_t { kIdle, kStarved, kSending };

  void AddSentBatch(const Batch& batch, Transport transport);
  // Books the time since the last call to the phase given then.
  void EnterPhase(Phase phase);
  void BookTime() { EnterPhase(phase_); }
  void AddMemoryWait(double seconds) { memory_wait_seconds_.Increment(seconds); }
  void AddError(const absl::Status& status);

 private:
  Metrics& metrics_;
  const prometheus::Labels labels_;
  prometheus::Counter& batches_;
  prometheus::Counter& samples_;
  prometheus::Counter& bytes_;
  prometheus::Counter& grpc_batches_;
  prometheus::Counter& shared_batches_;
  prometheus::Counter& starved_seconds_;
  prometheus::Counter& memory_wait_seconds_;
  prometheus::Counter& idle_seconds_;
  prometheus::Counter& bad_records_;
  prometheus::Counter& read_seconds_;
  prometheus::Counter& decode_seconds_;
  prometheus::Counter& transform_seconds_;
  prometheus::Counter& batch_seconds_;
  prometheus::Counter& send_seconds_;
  prometheus::Gauge& open_streams_;
  std::vector<prometheus::Counter*> source_rows_;
  // A stream opens with a request.
  Phase phase_ = Phase::kStarved;
  Stopwatch phase_time_;
};

}  // namespace ladle
