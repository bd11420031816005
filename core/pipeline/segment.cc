#include "core/pipeline/segment.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/config/yaml.h"
#include "core/labels/source_labels.h"
#include "core/pipeline/class_numbering.h"
#include "core/pipeline/plan_check.h"
#include "core/pipeline/resolve.h"
#include "core/pipeline/switched_fields.h"
#include "core/sampling/apportion.h"
#include "core/sampling/sampler.h"
#include "core/targets/targets.h"
#include "google/protobuf/util/message_differencer.h"

namespace ladle {
namespace {

constexpr std::string_view kRatio = "data_ratio";
constexpr std::string_view kLabels = "labels";

// As stated, or else the one that gives the source its rows, counting from the first that has any.
double RatioOf(const v1::Pipeline& spec, int s) {
  const v1::Source& source = spec.sources(s);
  const auto first = std::ranges::find_if(spec.sources(), &v1::Source::rows);
  if (first != spec.sources().end()) return static_cast<double>(source.rows()) / first->rows();
  return source.has_data_ratio() ? source.data_ratio() : 1;
}

void UseRatios(const v1::Segment& segment, v1::Pipeline& spec) {
  if (spec.global_batch_size() == 0) {
    int64_t total = 0;
    for (const v1::Source& source : spec.sources()) total += source.rows();
    spec.set_global_batch_size(std::clamp<int64_t>(total, 0, INT32_MAX));
  }
  for (int s = 0; v1::Source& source : *spec.mutable_sources()) {
    source.clear_rows();
    source.set_data_ratio(segment.sources(s++).data_ratio());
  }
}

// In each step of a resolved pipeline.
int SamplesOf(const v1::Pipeline& resolved, int s) {
  return resolved.sources(s).rows() / RowsPerSample(resolved, resolved.sources(s));
}

absl::StatusOr<int> SourceOf(const v1::Switch& change, const v1::Pipeline& spec) {
  if (change.has_source()) {
    LADLE_RETURN_IF_ERROR(CheckRange("source", change.source(), {0, spec.sources_size() - 1.0}));
    return change.source();
  }
  const auto is_pool = [](const v1::Source& source) { return !ReadsStoredClasses(source); };
  const int pools = std::ranges::count_if(spec.sources(), is_pool);
  if (pools == 1) return std::ranges::find_if(spec.sources(), is_pool) - spec.sources().begin();
  if (pools == 0 && spec.sources_size() <= 2) return spec.sources_size() - 1;
  return Invalid("it is not plain which of the ", spec.sources_size(),
                 " sources to switch; name one");
}

void BeginOrder(v1::Segment::Source& state) {
  state.set_selection_start(state.position());
  state.clear_repeats_start();
  state.clear_records_used();
}

void BeginPasses(v1::Segment::Source& state) {
  BeginOrder(state);
  state.clear_earlier_samples();
}

absl::Status SwitchLabels(const std::string& fields, v1::Source& source,
                          v1::Segment::Source& state) {
  const v1::Source before = source;
  LADLE_RETURN_IF_ERROR(ParseYaml(fields, "labels", *source.mutable_labels()));
  // A pool is unlabeled only until its first teacher. Its stored labels stay hidden.
  if (!source.labels().version().empty()) source.set_unlabeled(false);
  if (google::protobuf::util::MessageDifferencer::Equals(source, before)) return absl::OkStatus();
  BeginPasses(state);
  MarkSwitched(kLabels, *state.mutable_switched());
  for (const std::string_view name : ChangedFields(before.labels(), source.labels())) {
    MarkSwitched(name, *state.mutable_switched());
  }
  if (!before.has_labels() || before.labels().version() != source.labels().version() ||
      !std::ranges::equal(before.labels().corrections(), source.labels().corrections())) {
    state.clear_data_when_on();
  }
  return absl::OkStatus();
}

bool ChangesOneSource(const v1::Switch& change) {
  return !change.labels().empty() || change.has_data_ratio() || change.new_pass() ||
         change.records_case() != v1::Switch::RECORDS_NOT_SET;
}

// All the sources of one dataset read the same records, so they move on together.
void SwitchRecords(const std::string& dataset, const std::string& hash, SegmentSpec& next) {
  if (std::exchange(next.records[dataset], hash) == hash) return;
  for (int s = 0; s < next.spec.sources_size(); ++s) {
    if (next.spec.sources(s).dataset() == dataset) BeginPasses(*next.segment.mutable_sources(s));
  }
}

// The change's `labels`, `data_ratio`, `new_pass` and records.
absl::Status SwitchSource(const v1::Switch& change, SegmentSpec& next) {
  if (!ChangesOneSource(change)) {
    if (!change.has_source()) return absl::OkStatus();
    return Invalid("source says only whose labels or data_ratio to switch; for a source's other ",
                   "fields, give the pipeline's `sources`");
  }
  LADLE_ASSIGN_OR_RETURN(const int s, SourceOf(change, next.spec));
  next.segment.mutable_cause()->set_source(s);
  v1::Segment::Source& state = *next.segment.mutable_sources(s);
  if (!change.labels().empty()) {
    LADLE_RETURN_IF_ERROR(SwitchLabels(change.labels(), *next.spec.mutable_sources(s), state));
  }
  if (change.new_pass()) BeginPasses(state);
  if (change.has_records_hash()) {
    SwitchRecords(next.spec.sources(s).dataset(), change.records_hash(), next);
  }
  if (change.has_data_ratio()) {
    state.set_data_ratio(change.data_ratio());
    MarkSwitched(kRatio, *state.mutable_switched());
    UseRatios(next.segment, next.spec);
  }
  return absl::OkStatus();
}

// The change's `overrides`.
absl::Status SwitchFields(const std::string& overrides, SegmentSpec& next) {
  // Another batch size is shared out by the ratios, and not by the rows that they last gave.
  UseRatios(next.segment, next.spec);
  const v1::Pipeline before = next.spec;
  LADLE_RETURN_IF_ERROR(ParseYaml(overrides, "overrides", next.spec));
  LADLE_RETURN_IF_ERROR(MarkSwitchedFields(before, next.spec, next.segment));
  for (int s = 0; s < before.sources_size(); ++s) {
    v1::Segment::Source& state = *next.segment.mutable_sources(s);
    if (RatioOf(next.spec, s) == state.data_ratio()) continue;
    if (next.segment.cause().has_data_ratio() && next.segment.cause().source() == s) {
      return Invalid("data_ratio and sources[", s, "] give that source different shares");
    }
    state.set_data_ratio(RatioOf(next.spec, s));
    MarkSwitched(kRatio, *state.mutable_switched());
  }
  const int64_t end = next.spec.num_steps();
  if (end != before.num_steps() && end > 0 && end < next.segment.first_step()) {
    return Invalid("num_steps counts from step 0, so ", end, " is before this switch");
  }
  return absl::OkStatus();
}

// Notes where each source's order goes on, between two resolved pipelines.
void HandOverOrders(const v1::Pipeline& before, const v1::Pipeline& after, v1::Segment& segment) {
  for (int s = 0; s < before.sources_size(); ++s) {
    v1::Segment::Source& state = *segment.mutable_sources(s);
    const int repeats = RepeatsOf(before, before.sources(s));
    const bool repeats_change = repeats != RepeatsOf(after, after.sources(s));
    const bool samples_change = SamplesOf(before, s) != SamplesOf(after, s);
    if (IsReadInRuns(before, before.sources(s)) && (repeats_change || samples_change)) {
      // Runs are cut for a number of records a step, so they have to be cut anew.
      state.set_earlier_samples(state.earlier_samples() + state.position() -
                                state.selection_start());
      BeginOrder(state);
    } else if (repeats_change) {
      // A record that has had some of its repeats gets no more.
      const int64_t samples =
          state.position() - std::max(state.repeats_start(), state.selection_start());
      state.set_records_used(state.records_used() + (samples + repeats - 1) / repeats);
      state.set_repeats_start(state.position());
    }
  }
}

// Where a source's order begins anew, its fixed augmentations go on with the next turn, or else a
// run that starts a pass each epoch would show only the first. A trip through the order that began
// within the last step does not count, since it only filled up that batch.
void HandOverTurns(const v1::Pipeline& before, const v1::Segment& earlier, v1::Segment& segment) {
  for (int s = 0; s < before.sources_size(); ++s) {
    const int count = before.sources(s).num_augmentations();
    const v1::Segment::Source& was = earlier.sources(s);
    v1::Segment::Source& state = *segment.mutable_sources(s);
    if (count == 0 || was.pass_records() <= 0 || state.selection_start() == was.selection_start()) {
      continue;
    }
    const int repeats = RepeatsOf(before, before.sources(s));
    const int64_t last_step = state.position() - std::max(SamplesOf(before, s), 1);
    const int64_t drawn = last_step - std::max(was.repeats_start(), was.selection_start());
    const int64_t records = was.records_used() + std::max<int64_t>(drawn, 0) / repeats;
    const int64_t trips = records / was.pass_records() + 1;
    state.set_first_augmentation((was.first_augmentation() + trips % count * repeats) % count);
  }
}

// What only one of two plans uses cannot be compared. So `expected`, which begins as the later
// plan's, takes the earlier plan's value where both have one.
void ExpectShared(const google::protobuf::Map<std::string, std::string>& earlier,
                  google::protobuf::Map<std::string, std::string>& expected) {
  for (auto& [key, value] : expected) {
    if (const auto found = earlier.find(key); found != earlier.end()) value = found->second;
  }
}

// The fingerprint that a source had, but with the columns that the pipeline's `features` read now.
v1::DataFingerprint WithColumnsOf(const v1::DataFingerprint& now, v1::DataFingerprint earlier) {
  google::protobuf::Map<std::string, std::string> settings;
  for (const auto& [key, value] : now.settings()) {
    if (key.starts_with(kColumnKey)) settings[key] = value;
  }
  ExpectShared(earlier.settings(), settings);
  for (const auto& [key, value] : earlier.settings()) {
    if (!key.starts_with(kColumnKey)) settings[key] = value;
  }
  *earlier.mutable_settings() = std::move(settings);
  return earlier;
}

// Whether source `s` reads other records than it last did, since this switch took those up. If it
// was off, an earlier switch may have taken them up for another source of its dataset.
bool HasMovedOn(const v1::Plan& previous, const v1::Plan& next, int s) {
  const std::string& hash = next.data(s).records_hash();
  if (hash == LastData(previous, s).records_hash()) return false;
  return hash == next.segment().cause().records_hash() ||
         hash == RecordsOf(previous, next.pipeline())[next.pipeline().sources(s).dataset()];
}

// The fingerprint that a source had, but with all that may follow from the records as it is `now`.
v1::DataFingerprint WithRecordsOf(const v1::DataFingerprint& now, const v1::Source& source,
                                  v1::DataFingerprint earlier) {
  earlier.set_num_records(now.num_records());
  earlier.set_records_hash(now.records_hash());
  earlier.set_shards_hash(now.shards_hash());
  if (ReadsStoredClasses(source)) earlier.set_labels_hash(now.labels_hash());
  *earlier.mutable_settings() = now.settings();
  return earlier;
}

}  // namespace

const v1::DataFingerprint& LastData(const v1::Plan& plan, int s) {
  if (s < plan.data_size() && plan.data(s).num_records() > 0) return plan.data(s);
  return s < plan.segment().sources_size() ? plan.segment().sources(s).data_when_on()
                                           : v1::DataFingerprint::default_instance();
}

std::map<std::string, std::string> RecordsOf(const v1::Plan& plan, const v1::Pipeline& spec) {
  std::map<std::string, std::string> records;
  for (int s = 0; s < std::min(plan.data_size(), spec.sources_size()); ++s) {
    if (LastData(plan, s).num_records() == 0) continue;
    // A source that is off gives way to one that is on.
    std::string& hash = records[spec.sources(s).dataset()];
    if (hash.empty() || plan.data(s).num_records() > 0) hash = LastData(plan, s).records_hash();
  }
  return records;
}

absl::StatusOr<v1::Segment> CompleteSegment(const SegmentSpec& wanted,
                                            const v1::Pipeline& resolved) {
  v1::Segment segment = wanted.segment;
  for (int s = 0; wanted.segment.sources().empty() && s < resolved.sources_size(); ++s) {
    segment.add_sources()->set_data_ratio(RatioOf(wanted.spec, s));
  }
  const auto is_possible = [&](const v1::Segment::Source& source) {
    const auto is_past = [&](int64_t count) { return count >= 0 && count <= source.position(); };
    return is_past(source.selection_start()) && is_past(source.repeats_start()) &&
           is_past(source.records_used()) && is_past(source.earlier_samples()) &&
           source.first_augmentation() >= 0 &&
           source.position() <= segment.first_step() * kMaxGlobalBatchSize;
  };
  if (segment.sources_size() != resolved.sources_size() || segment.first_step() < 0 ||
      segment.first_step() >= (resolved.is_training() ? kMaxStep : 1) ||
      !std::ranges::all_of(segment.sources(), is_possible)) {
    return Invalid("the plan's segment does not fit its pipeline");
  }
  return segment;
}

SegmentSpec Resumed(v1::Pipeline spec, const v1::Plan& saved) {
  const v1::Segment& segment = saved.segment();
  // A pipeline that has changed this much is either refused, or starts afresh.
  if (!segment.has_cause() || segment.sources_size() != spec.sources_size() ||
      saved.pipeline().sources_size() != spec.sources_size() ||
      (spec.has_is_training() && !spec.is_training())) {
    return {std::move(spec), {}};
  }
  SegmentSpec wanted = {spec, segment};
  CopyFields(segment.switched(), saved.pipeline(), wanted.spec);
  bool uses_ratios = !segment.switched().empty();
  for (int s = 0; s < spec.sources_size(); ++s) {
    v1::Segment::Source& state = *wanted.segment.mutable_sources(s);
    const v1::Source& was = saved.pipeline().sources(s);
    v1::Source& source = *wanted.spec.mutable_sources(s);
    uses_ratios |= IsSwitched(kRatio, state.switched());
    if (!IsSwitched(kRatio, state.switched())) state.set_data_ratio(RatioOf(spec, s));
    CopySwitchedFields(state.switched(), was, source);
    if (!IsSwitched(kLabels, state.switched())) continue;
    CopyFields(state.switched(), was.labels(), *source.mutable_labels());
    if (!source.labels().version().empty()) source.set_unlabeled(false);
  }
  if (uses_ratios) UseRatios(wanted.segment, wanted.spec);
  return wanted;
}

absl::StatusOr<SegmentSpec> Switched(const v1::Plan& plan, const v1::Switch& change) {
  LADLE_ASSIGN_OR_RETURN(const v1::Pipeline before, Resolve(plan.pipeline()));
  SegmentSpec next = {before, {}, RecordsOf(plan, before)};
  LADLE_ASSIGN_OR_RETURN(next.segment, CompleteSegment({before, plan.segment()}, before));
  if (!before.is_training()) return Invalid("an evaluation is one pass, so it cannot switch");
  if (!ChangesOneSource(change) && change.overrides().empty()) {
    return Invalid(
        "give labels or a data_ratio to switch to, or records, or fields of the pipeline");
  }
  LADLE_RETURN_IF_ERROR(
      CheckRange("step", change.step(), {1.0 * next.segment.first_step(), kMaxStep - 1}));
  if (plan.data_size() != before.sources_size()) return Invalid("the plan has no fingerprints");

  const v1::Segment earlier = next.segment;
  const int64_t steps = change.step() - next.segment.first_step();
  for (int s = 0; s < before.sources_size(); ++s) {
    v1::Segment::Source& state = *next.segment.mutable_sources(s);
    if (IsActive(before.sources(s))) *state.mutable_data_when_on() = plan.data(s);
    state.set_position(state.position() + steps * SamplesOf(before, s));
  }
  next.segment.set_first_step(change.step());
  *next.segment.mutable_cause() = change;
  LADLE_RETURN_IF_ERROR(SwitchSource(change, next));
  if (!change.overrides().empty()) LADLE_RETURN_IF_ERROR(SwitchFields(change.overrides(), next));
  LADLE_ASSIGN_OR_RETURN(const v1::Pipeline after, Resolve(next.spec));
  HandOverOrders(before, after, next.segment);
  HandOverTurns(before, earlier, next.segment);
  return next;
}

absl::Status CheckOnlySwitched(const v1::Plan& previous, const v1::Plan& next) {
  v1::Plan expected = next;
  expected.set_pixel_version(previous.pixel_version());
  ExpectShared(previous.resources(), *expected.mutable_resources());
  for (int s = 0; s < next.data_size(); ++s) {
    const v1::Segment::Source& state = next.segment().sources(s);
    v1::DataFingerprint& data = *expected.mutable_data(s);
    if (!IsActive(next.pipeline().sources(s))) continue;
    if (state.has_data_when_on()) {
      data = WithColumnsOf(data, state.data_when_on());
      if (HasMovedOn(previous, next, s)) {
        data = WithRecordsOf(next.data(s), next.pipeline().sources(s), data);
      }
    } else if (IsActive(previous.pipeline().sources(s)) && !HasMovedOn(previous, next, s)) {
      // Its labels are new, but its records must not be.
      data.set_records_hash(previous.data(s).records_hash());
    }
  }
  return CheckSameBatches(expected, next);
}

}  // namespace ladle
