#pragma once

#include <prometheus/collectable.h>
#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>

#include <string>
#include <vector>

#include "core/batch/batch.h"
#include "core/scheduling/worker_pool.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

// Every series that the server exports. Thread-safe.
class Metrics : public prometheus::Collectable {
 public:
  // `pool` must outlive the last scrape.
  explicit Metrics(const WorkerPool& pool);

  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  friend class StreamMetrics;
  using Counters = prometheus::Family<prometheus::Counter>;
  using Gauges = prometheus::Family<prometheus::Gauge>;

  Counters& AddCounters(const std::string& name, const std::string& help);
  Gauges& AddGauges(const std::string& name, const std::string& help);

  const WorkerPool& pool_;
  prometheus::Registry registry_;
  Counters& batches_;
  Counters& samples_;
  Counters& bytes_;
  Counters& source_rows_;
  Counters& stage_seconds_;
  Counters& starved_seconds_;
  Counters& bad_records_;
  Counters& errors_;
  Gauges& open_streams_;
};

// One stream's share of the series, which count it as open while this lives. Series never expire,
// so they are labeled by pipeline and never by stream or client.
class StreamMetrics {
 public:
  StreamMetrics(Metrics& metrics, const std::string& pipeline, const v1::Pipeline& spec);
  StreamMetrics(const StreamMetrics&) = delete;
  StreamMetrics& operator=(const StreamMetrics&) = delete;
  ~StreamMetrics();

  void AddSentBatch(const Batch& batch, double send_seconds);
  void AddStarved(double seconds) { starved_seconds_.Increment(seconds); }
  void AddError(const absl::Status& status);

 private:
  Metrics& metrics_;
  const prometheus::Labels labels_;
  prometheus::Counter& batches_;
  prometheus::Counter& samples_;
  prometheus::Counter& bytes_;
  prometheus::Counter& starved_seconds_;
  prometheus::Counter& bad_records_;
  prometheus::Counter& read_seconds_;
  prometheus::Counter& decode_seconds_;
  prometheus::Counter& transform_seconds_;
  prometheus::Counter& batch_seconds_;
  prometheus::Counter& send_seconds_;
  prometheus::Gauge& open_streams_;
  std::vector<prometheus::Counter*> source_rows_;
};

}  // namespace ladle
