#include "server/metrics.h"

#include <prometheus/metric_family.h>

#include "absl/strings/str_cat.h"
#include "core/base/status.h"

namespace ladle {
namespace {

prometheus::Labels With(prometheus::Labels labels, const std::string& name,
                        const std::string& value) {
  labels[name] = value;
  return labels;
}

// For values that `core` keeps itself, and that are only read at a scrape.
prometheus::MetricFamily Reading(const std::string& name, const std::string& help,
                                 prometheus::MetricType type, double value) {
  prometheus::ClientMetric metric;
  metric.counter.value = metric.gauge.value = value;
  return {name, help, type, {metric}};
}

}  // namespace

Metrics::Metrics(const WorkerPool& pool)
    : pool_(pool),
      batches_(AddCounters("ladle_batches_served_total", "Batches sent.")),
      samples_(AddCounters("ladle_samples_served_total", "Rows sent, without padding.")),
      bytes_(AddCounters("ladle_bytes_served_total", "Bytes of tensor chunks sent.")),
      source_rows_(AddCounters("ladle_source_rows_total", "Rows sent from each source.")),
      stage_seconds_(AddCounters("ladle_stage_seconds_total",
                                 "Worker time in each stage, but wall time in send.")),
      starved_seconds_(AddCounters("ladle_stream_starved_seconds_total",
                                   "Time that streams could have sent but had no batch ready.")),
      bad_records_(AddCounters("ladle_bad_records_total",
                               "Times that a bad record was skipped or ended a stream.")),
      errors_(AddCounters("ladle_stream_errors_total", "Open streams ended by an error.")),
      open_streams_(AddGauges("ladle_open_streams", "Streams that are open.")) {}

Metrics::Counters& Metrics::AddCounters(const std::string& name, const std::string& help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry_);
}

Metrics::Gauges& Metrics::AddGauges(const std::string& name, const std::string& help) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(registry_);
}

std::vector<prometheus::MetricFamily> Metrics::Collect() const {
  using enum prometheus::MetricType;
  std::vector<prometheus::MetricFamily> families = registry_.Collect();
  families.push_back(Reading("ladle_workers", "Worker threads.", Gauge, pool_.threads()));
  families.push_back(Reading("ladle_worker_busy_seconds_total", "Time that workers were busy.",
                             Counter, pool_.busy_seconds()));
  families.push_back(
      Reading("ladle_buffer_bytes", "Memory reserved for batches.", Gauge, BatchBytesInUse()));
  return families;
}

StreamMetrics::StreamMetrics(Metrics& metrics, const std::string& pipeline,
                             const v1::Pipeline& spec)
    : metrics_(metrics),
      labels_({{"pipeline", pipeline}}),
      batches_(metrics.batches_.Add(labels_)),
      samples_(metrics.samples_.Add(labels_)),
      bytes_(metrics.bytes_.Add(labels_)),
      starved_seconds_(metrics.starved_seconds_.Add(labels_)),
      bad_records_(metrics.bad_records_.Add(labels_)),
      read_seconds_(metrics.stage_seconds_.Add(With(labels_, "stage", "read"))),
      decode_seconds_(metrics.stage_seconds_.Add(With(labels_, "stage", "decode"))),
      transform_seconds_(metrics.stage_seconds_.Add(With(labels_, "stage", "transform"))),
      batch_seconds_(metrics.stage_seconds_.Add(With(labels_, "stage", "batch"))),
      send_seconds_(metrics.stage_seconds_.Add(With(labels_, "stage", "send"))),
      open_streams_(metrics.open_streams_.Add(labels_)) {
  for (const v1::Source& source : spec.sources()) {
    const prometheus::Labels labels = With(labels_, "source", absl::StrCat(source_rows_.size()));
    source_rows_.push_back(&metrics.source_rows_.Add(With(labels, "dataset", source.dataset())));
  }
  open_streams_.Increment();
}

StreamMetrics::~StreamMetrics() { open_streams_.Decrement(); }

void StreamMetrics::AddSentBatch(const Batch& batch, double send_seconds) {
  StageTimes times;
  std::vector<int> rows_by_source(source_rows_.size());
  size_t skipped = 0;
  for (const Row& row : batch.rows) {
    if (row.valid()) ++rows_by_source[row.source];
    skipped += row.skipped.size();
    times.read += row.times.read;
    times.decode += row.times.decode;
    times.transform += row.times.transform;
  }
  for (size_t s = 0; s < source_rows_.size(); ++s) {
    source_rows_[s]->Increment(rows_by_source[s]);
    samples_.Increment(rows_by_source[s]);
  }
  for (const std::string_view payload : batch.payloads) bytes_.Increment(payload.size());
  batches_.Increment();
  bad_records_.Increment(skipped);
  read_seconds_.Increment(times.read);
  decode_seconds_.Increment(times.decode);
  transform_seconds_.Increment(times.transform);
  batch_seconds_.Increment(batch.seconds_to_complete);
  send_seconds_.Increment(send_seconds);
}

void StreamMetrics::AddError(const absl::Status& status) {
  if (IsBadRecord(status)) bad_records_.Increment();
  metrics_.errors_.Add(With(labels_, "code", absl::StatusCodeToString(status.code()))).Increment();
}

}  // namespace ladle
