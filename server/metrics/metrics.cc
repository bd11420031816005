#include "server/metrics/metrics.h"

#include <prometheus/metric_family.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "core/images/copy_counts.h"
#include "core/kernels/instruction_set.h"
#include "core/pipeline/pipeline.h"
#include "server/metrics/process_metrics.h"

namespace ladle {
namespace {

prometheus::Labels With(prometheus::Labels labels, const std::string& name,
                        const std::string& value) {
  labels[name] = value;
  return labels;
}

// One series for each value of a label, so that all are exported from the start.
template <typename T>
std::vector<T*> AddEach(prometheus::Family<T>& family, const std::string& label,
                        const std::vector<std::string>& values,
                        const prometheus::Labels& others = {}) {
  std::vector<T*> series;
  series.reserve(values.size());
  for (const std::string& value : values) series.push_back(&family.Add(With(others, label, value)));
  return series;
}

prometheus::MetricFamily MemoryByUse(const MemoryBudget::Usage& usage) {
  prometheus::MetricFamily family = {"ladle_memory_used_bytes",
                                     "What counts against the budget.",
                                     prometheus::MetricType::Gauge,
                                     {}};
  for (const auto& [use, bytes] : {std::pair{"batches", usage.batches},
                                   {"images", usage.scratch},
                                   {"lent", usage.lent},
                                   {"stalled", usage.stalled},
                                   {"streams", usage.streams},
                                   {"other", usage.other}}) {
    prometheus::ClientMetric& metric = family.metric.emplace_back();
    metric.label = {{"use", use}};
    metric.gauge.value = bytes;
  }
  return family;
}

prometheus::MetricFamily ImageCopies() {
  prometheus::MetricFamily family = {"ladle_image_copies_total",
                                     "What became of cached copies of images.",
                                     prometheus::MetricType::Counter,
                                     {}};
  const CopyCounts& counts = CopyCounts::OfProcess();
  for (const auto& [event, count] : {std::pair{"used", &counts.used},
                                     {"stored", &counts.stored},
                                     {"not_stored", &counts.not_stored},
                                     {"lost", &counts.lost}}) {
    prometheus::ClientMetric& metric = family.metric.emplace_back();
    metric.label = {{"event", event}};
    metric.counter.value = count->load();
  }
  return family;
}

}  // namespace

Metrics::Metrics(const WorkerPool& pool, const MemoryBudget& budget, int max_streams)
    : pool_(pool),
      budget_(budget),
      batches_(AddCounters("ladle_batches_served_total", "Batches sent.")),
      samples_(AddCounters("ladle_samples_served_total", "Rows sent, without padding.")),
      bytes_(
          AddCounters("ladle_bytes_served_total", "Bytes of tensors sent, by either transport.")),
      transport_batches_(
          AddCounters("ladle_transport_batches_total", "Batches sent by each transport.")),
      source_rows_(AddCounters("ladle_source_rows_total", "Rows sent from each source.")),
      stage_seconds_(AddCounters("ladle_stage_seconds_total",
                                 "Worker time in each stage, but wall time in send.")),
      starved_seconds_(AddCounters("ladle_stream_starved_seconds_total",
                                   "Time that streams could have sent but had no batch ready.")),
      memory_wait_seconds_(AddCounters("ladle_stream_memory_wait_seconds_total",
                                       "Time that streams queued for the memory of a batch.")),
      idle_seconds_(AddCounters("ladle_stream_idle_seconds_total",
                                "Time that streams had sent all that was asked for.")),
      bad_records_(AddCounters("ladle_bad_records_total",
                               "Times that a bad record was skipped or ended a stream.")),
      errors_(AddCounters("ladle_stream_errors_total",
                          "Streams that failed to open or ended by an error.")),
      label_rows_(AddCounters("ladle_label_rows_written_total", "Rows of labels stored.")),
      open_streams_(AddGauges("ladle_open_streams", "Streams that are open.")),
      certificate_expiry_(AddGauges("ladle_certificate_expiry_timestamp_seconds",
                                    "Unix time at which a certificate in use expires.")),
      ready_(AddGauges("ladle_ready", "1 unless the server is indexing or draining.").Add({})),
      refusals_(AddEach(AddCounters("ladle_refusals_total", "Calls that were turned away."),
                        "reason", {"memory", "too_large", "streams", "calls", "draining"})),
      evictions_(AddEach(
          AddCounters("ladle_evictions_total", "Times that a stalled stream lost its memory."),
          "action", {"paused", "reset"})),
      auth_failures_(AddEach(AddCounters("ladle_auth_failures_total", "Calls without the right."),
                             "reason",
                             {"no_token", "unknown_token", "may_not_write", "other_user"})) {
  const std::vector<std::string> reloadables = {"config", "tokens", "tls"};
  Counters& reloads = AddCounters("ladle_reloads_total", "Times that files were read again.");
  reloads_ = AddEach(reloads, "what", reloadables, {{"result", "ok"}});
  failed_reloads_ = AddEach(reloads, "what", reloadables, {{"result", "failed"}});
  last_reload_ok_ =
      AddEach(AddGauges("ladle_last_reload_successful", "0 while older files are still in use."),
              "what", reloadables);
  for (prometheus::Gauge* gauge : last_reload_ok_) gauge->Set(1);
  AddGauges("ladle_max_streams", "The limit on open streams.").Add({}).Set(max_streams);
  AddGauges("ladle_build_info", "Always 1; the labels describe the program.")
      .Add({{"version", LADLE_VERSION},
            {"pixel_version", absl::StrCat(kPixelVersion)},
            {"instruction_set", InstructionSets().front()}})
      .Set(1);
}

void Metrics::CountMemoryRefusal(const absl::Status& status) {
  if (!absl::IsResourceExhausted(status)) return;
  CountRefusal(IsShortForNow(status) ? Refusal::kMemory : Refusal::kTooLarge);
}

void Metrics::CountStreamError(const std::string& pipeline, absl::StatusCode code) {
  errors_.Add({{"pipeline", pipeline}, {"code", absl::StatusCodeToString(code)}}).Increment();
}

void Metrics::CountLabelRows(const std::string& dataset, double rows) {
  label_rows_.Add({{"dataset", dataset}}).Increment(rows);
}

void Metrics::CountReload(Reloadable what, bool succeeded) {
  last_reload_ok_[static_cast<int>(what)]->Set(succeeded ? 1 : 0);
  (succeeded ? reloads_ : failed_reloads_)[static_cast<int>(what)]->Increment();
}

void Metrics::SetCertificateExpiry(const std::string& certificate, double unix_seconds) {
  certificate_expiry_.Add({{"certificate", certificate}}).Set(unix_seconds);
}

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
  const MemoryBudget::Usage usage = budget_.usage();
  families.push_back(Reading("ladle_buffer_bytes", "Memory reserved for batches.", Gauge,
                             usage.batches + usage.stalled));
  families.push_back(
      Reading("ladle_memory_budget_bytes", "The memory budget.", Gauge, usage.limit));
  families.push_back(MemoryByUse(usage));
  families.push_back(Reading("ladle_streams_waiting_for_memory", "Streams in the budget's queue.",
                             Gauge, usage.waiting));
  families.push_back(ImageCopies());
  std::ranges::move(ProcessMetrics(), std::back_inserter(families));
  return families;
}

StreamMetrics::StreamMetrics(Metrics& metrics, const std::string& pipeline,
                             const v1::Pipeline& spec)
    : metrics_(metrics),
      labels_({{"pipeline", pipeline}}),
      batches_(metrics.batches_.Add(labels_)),
      samples_(metrics.samples_.Add(labels_)),
      bytes_(metrics.bytes_.Add(labels_)),
      grpc_batches_(metrics.transport_batches_.Add(With(labels_, "transport", "grpc"))),
      shared_batches_(metrics.transport_batches_.Add(With(labels_, "transport", "shared_memory"))),
      starved_seconds_(metrics.starved_seconds_.Add(labels_)),
      memory_wait_seconds_(metrics.memory_wait_seconds_.Add(labels_)),
      idle_seconds_(metrics.idle_seconds_.Add(labels_)),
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

StreamMetrics::~StreamMetrics() {
  BookTime();
  open_streams_.Decrement();
}

void StreamMetrics::EnterPhase(Phase phase) {
  const std::array counters = {&idle_seconds_, &starved_seconds_, &send_seconds_};
  counters[static_cast<int>(std::exchange(phase_, phase))]->Increment(phase_time_.Lap());
}

void StreamMetrics::AddSentBatch(const Batch& batch, Transport transport) {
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
  (transport == Transport::kGrpc ? grpc_batches_ : shared_batches_).Increment();
  batches_.Increment();
  bad_records_.Increment(skipped);
  read_seconds_.Increment(times.read);
  decode_seconds_.Increment(times.decode);
  transform_seconds_.Increment(times.transform);
  batch_seconds_.Increment(batch.seconds_to_complete);
}

void StreamMetrics::AddError(const absl::Status& status) {
  if (IsBadRecord(status)) bad_records_.Increment();
  metrics_.CountStreamError(labels_.at("pipeline"), status.code());
}

}  // namespace ladle
