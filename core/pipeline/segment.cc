#include "core/pipeline/segment.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/config/yaml.h"
#include "core/pipeline/plan_check.h"
#include "core/pipeline/resolve.h"
#include "core/sampling/apportion.h"
#include "core/sampling/sampler.h"
#include "google/protobuf/util/field_mask_util.h"
#include "google/protobuf/util/message_differencer.h"

namespace ladle {
namespace {

using google::protobuf::util::FieldMaskUtil;

constexpr std::string_view kRatio = "data_ratio";
constexpr std::string_view kLabels = "labels";

bool IsSwitched(const v1::Segment::Source& state, std::string_view what) {
  return std::ranges::count(state.switched(), what) > 0;
}

void MarkSwitched(v1::Segment::Source& state, std::string_view what) {
  if (!IsSwitched(state, what)) state.add_switched(what);
}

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

void CopyField(std::string_view name, const v1::Labels& from, v1::Labels& to) {
  google::protobuf::FieldMask mask;
  mask.add_paths(name);
  FieldMaskUtil::MergeOptions options;
  options.set_replace_repeated_fields(true);
  FieldMaskUtil::MergeMessageTo(from, mask, options, &to);
}

std::vector<std::string_view> FieldsOfLabels() {
  const google::protobuf::Descriptor& type = *v1::Labels::descriptor();
  std::vector<std::string_view> names(type.field_count());
  for (int i = 0; i < type.field_count(); ++i) names[i] = type.field(i)->name();
  return names;
}

absl::StatusOr<int> SourceOf(const v1::Switch& change, const v1::Pipeline& spec) {
  if (change.has_source()) {
    LADLE_RETURN_IF_ERROR(CheckRange("source", change.source(), {0, spec.sources_size() - 1.0}));
    return change.source();
  }
  const auto is_pool = [](const v1::Source& source) {
    return source.unlabeled() || !source.labels().version().empty();
  };
  const int pools = std::ranges::count_if(spec.sources(), is_pool);
  if (pools == 1) return std::ranges::find_if(spec.sources(), is_pool) - spec.sources().begin();
  if (pools == 0 && spec.sources_size() <= 2) return spec.sources_size() - 1;
  return Invalid("it is not plain which of the ", spec.sources_size(),
                 " sources to switch; name one");
}

absl::Status SwitchLabels(const std::string& fields, v1::Source& source,
                          v1::Segment::Source& state) {
  const v1::Source before = source;
  LADLE_RETURN_IF_ERROR(ParseYaml(fields, "labels", *source.mutable_labels()));
  // A pool is unlabeled only until its first teacher. Its stored labels stay hidden.
  if (!source.labels().version().empty()) source.set_unlabeled(false);
  if (google::protobuf::util::MessageDifferencer::Equals(source, before)) return absl::OkStatus();
  state.set_selection_start(state.position());
  MarkSwitched(state, kLabels);
  for (const std::string_view name : FieldsOfLabels()) {
    v1::Labels changed = before.labels();
    CopyField(name, source.labels(), changed);
    if (changed.SerializeAsString() != before.labels().SerializeAsString())
      MarkSwitched(state, name);
  }
  if (!before.has_labels() || before.labels().version() != source.labels().version()) {
    state.clear_data_when_on();
  }
  return absl::OkStatus();
}

// The order of runs follows from a source's rows, so with other rows it cannot go on with its pass.
void RestartRunsWhoseRowsChange(const v1::Pipeline& before, SegmentSpec& next) {
  // A mistake is reported when the pipeline is built.
  const absl::StatusOr<v1::Pipeline> after = Resolve(next.spec);
  for (int s = 0; after.ok() && s < before.sources_size(); ++s) {
    const v1::Source& source = before.sources(s);
    const bool has_own_order = source.run_length() > 0 || source.cycle_length() > 0;
    const int run_length = has_own_order ? source.run_length() : before.run_length();
    v1::Segment::Source& state = *next.segment.mutable_sources(s);
    if (run_length > 1 && after->sources(s).rows() != source.rows()) {
      state.set_selection_start(state.position());
    }
  }
}

}  // namespace

absl::StatusOr<v1::Segment> CompleteSegment(const SegmentSpec& wanted,
                                            const v1::Pipeline& resolved) {
  v1::Segment segment = wanted.segment;
  for (int s = 0; wanted.segment.sources().empty() && s < resolved.sources_size(); ++s) {
    segment.add_sources()->set_data_ratio(RatioOf(wanted.spec, s));
  }
  const auto is_possible = [&](const v1::Segment::Source& source) {
    return source.selection_start() >= 0 && source.selection_start() <= source.position() &&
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
  bool any_ratio = false;
  for (int s = 0; s < spec.sources_size(); ++s) {
    v1::Segment::Source& state = *wanted.segment.mutable_sources(s);
    any_ratio |= IsSwitched(state, kRatio);
    if (!IsSwitched(state, kRatio)) state.set_data_ratio(RatioOf(spec, s));
    if (!IsSwitched(state, kLabels)) continue;
    v1::Source& source = *wanted.spec.mutable_sources(s);
    v1::Labels& labels = *source.mutable_labels();
    for (const std::string_view name : FieldsOfLabels()) {
      if (IsSwitched(state, name)) CopyField(name, saved.pipeline().sources(s).labels(), labels);
    }
    if (!labels.version().empty()) source.set_unlabeled(false);
  }
  if (any_ratio) UseRatios(wanted.segment, wanted.spec);
  return wanted;
}

absl::StatusOr<SegmentSpec> Switched(const v1::Plan& plan, const v1::Switch& change) {
  SegmentSpec next;
  LADLE_ASSIGN_OR_RETURN(next.spec, Resolve(plan.pipeline()));
  LADLE_ASSIGN_OR_RETURN(next.segment, CompleteSegment({next.spec, plan.segment()}, next.spec));
  if (!next.spec.is_training()) return Invalid("an evaluation is one pass, so it cannot switch");
  if (change.labels().empty() && !change.has_data_ratio()) {
    return Invalid("give labels or a data_ratio to switch to");
  }
  LADLE_RETURN_IF_ERROR(
      CheckRange("step", change.step(), {1.0 * next.segment.first_step(), kMaxStep - 1}));
  const int64_t steps = change.step() - next.segment.first_step();
  LADLE_ASSIGN_OR_RETURN(const int switched, SourceOf(change, next.spec));

  if (plan.data_size() != next.spec.sources_size()) return Invalid("the plan has no fingerprints");

  for (int s = 0; s < next.spec.sources_size(); ++s) {
    const v1::Source& source = next.spec.sources(s);
    v1::Segment::Source& state = *next.segment.mutable_sources(s);
    if (IsActive(source)) *state.mutable_data_when_on() = plan.data(s);
    state.set_position(state.position() +
                       steps * (source.rows() / RowsPerSample(next.spec, source)));
  }
  next.segment.set_first_step(change.step());
  *next.segment.mutable_cause() = change;
  next.segment.mutable_cause()->set_source(switched);
  v1::Segment::Source& state = *next.segment.mutable_sources(switched);
  if (!change.labels().empty()) {
    LADLE_RETURN_IF_ERROR(
        SwitchLabels(change.labels(), *next.spec.mutable_sources(switched), state));
  }
  if (change.has_data_ratio()) {
    state.set_data_ratio(change.data_ratio());
    MarkSwitched(state, kRatio);
    const v1::Pipeline before = next.spec;
    UseRatios(next.segment, next.spec);
    RestartRunsWhoseRowsChange(before, next);
  }
  return next;
}

absl::Status CheckOnlySwitched(const v1::Plan& previous, const v1::Plan& next) {
  v1::Plan expected = next;
  expected.set_pixel_version(previous.pixel_version());
  *expected.mutable_resources() = previous.resources();
  for (int s = 0; s < next.data_size(); ++s) {
    const v1::Segment::Source& state = next.segment().sources(s);
    v1::DataFingerprint& data = *expected.mutable_data(s);
    if (!IsActive(next.pipeline().sources(s))) continue;
    if (state.has_data_when_on()) {
      data = state.data_when_on();
    } else if (IsActive(previous.pipeline().sources(s))) {
      // Its labels are new, but its records must not be.
      data.set_records_hash(previous.data(s).records_hash());
    }
  }
  return CheckSameBatches(expected, next);
}

}  // namespace ladle
