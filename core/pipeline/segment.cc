#include "core/pipeline/segment.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/config/yaml.h"
#include "core/pipeline/plan_check.h"
#include "core/pipeline/resolve.h"
#include "core/sampling/apportion.h"
#include "core/sampling/sampler.h"

namespace ladle {
namespace {

// The ratio that gives each source its rows, counting from the first that has any.
double RatioOfRows(const v1::Pipeline& resolved, int source) {
  const auto first = std::ranges::find_if(resolved.sources(), &v1::Source::rows);
  if (first == resolved.sources().end()) return 1;
  return static_cast<double>(resolved.sources(source).rows()) / first->rows();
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

absl::StatusOr<int> SourceOf(const v1::Switch& change, const v1::Pipeline& spec) {
  if (!change.has_source() && spec.sources_size() > 2) {
    return Invalid("the pipeline has ", spec.sources_size(), " sources; say which to switch");
  }
  const int source = change.has_source() ? change.source() : spec.sources_size() - 1;
  LADLE_RETURN_IF_ERROR(CheckRange("source", source, {0, spec.sources_size() - 1.0}));
  return source;
}

absl::Status SwitchLabels(const std::string& fields, v1::Source& source,
                          v1::Segment::Source& state) {
  const std::string before = source.SerializeAsString();
  LADLE_RETURN_IF_ERROR(ParseYaml(fields, "labels", *source.mutable_labels()));
  // A pool is unlabeled only until its first teacher. Its stored labels stay hidden.
  if (!source.labels().version().empty()) source.set_unlabeled(false);
  if (source.SerializeAsString() != before) state.set_selection_start(state.position());
  state.set_labels_switched(true);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Segment> CompleteSegment(const Course& course, const v1::Pipeline& resolved) {
  v1::Segment segment = course.segment;
  for (int s = 0; course.segment.sources().empty() && s < resolved.sources_size(); ++s) {
    const v1::Source& given = course.spec.sources(s);
    const double stated = given.has_data_ratio() ? given.data_ratio() : 1;
    segment.add_sources()->set_data_ratio(given.has_rows() ? RatioOfRows(resolved, s) : stated);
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

Course Resumed(v1::Pipeline spec, const v1::Plan& saved) {
  const v1::Segment& segment = saved.segment();
  // A pipeline that has changed this much is either refused, or starts afresh.
  if (!segment.has_cause() || segment.sources_size() != spec.sources_size() ||
      saved.pipeline().sources_size() != spec.sources_size() ||
      (spec.has_is_training() && !spec.is_training())) {
    return {std::move(spec), {}};
  }
  if (segment.ratios_switched()) UseRatios(segment, spec);
  for (int s = 0; s < spec.sources_size(); ++s) {
    if (!segment.sources(s).labels_switched()) continue;
    *spec.mutable_sources(s)->mutable_labels() = saved.pipeline().sources(s).labels();
    spec.mutable_sources(s)->set_unlabeled(saved.pipeline().sources(s).unlabeled());
  }
  return {std::move(spec), segment};
}

absl::StatusOr<Course> Switched(const v1::Plan& plan, const v1::Switch& change) {
  Course next;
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

  for (int s = 0; const v1::Source& source : next.spec.sources()) {
    v1::Segment::Source& state = *next.segment.mutable_sources(s++);
    state.set_position(state.position() +
                       steps * (source.rows() / RowsPerSample(next.spec, source)));
  }
  next.segment.set_first_step(change.step());
  *next.segment.mutable_cause() = change;
  v1::Segment::Source& state = *next.segment.mutable_sources(switched);
  if (!change.labels().empty()) {
    LADLE_RETURN_IF_ERROR(
        SwitchLabels(change.labels(), *next.spec.mutable_sources(switched), state));
  }
  if (change.has_data_ratio()) {
    state.set_data_ratio(change.data_ratio());
    next.segment.set_ratios_switched(true);
    UseRatios(next.segment, next.spec);
  }
  return next;
}

absl::Status CheckOnlySwitched(const v1::Plan& previous, const v1::Switch& change,
                               const v1::Plan& next) {
  if (previous.data_size() != next.data_size()) return Invalid("the plan has no fingerprints");
  v1::Plan expected = previous;
  *expected.mutable_pipeline() = next.pipeline();
  LADLE_ASSIGN_OR_RETURN(const int switched, SourceOf(change, next.pipeline()));
  for (int s = 0; s < next.data_size(); ++s) {
    const v1::Source& was = previous.pipeline().sources(s);
    const v1::Source& is = next.pipeline().sources(s);
    v1::DataFingerprint& data = *expected.mutable_data(s);
    const bool relabeled = s == switched && (was.unlabeled() != is.unlabeled() ||
                                             was.has_labels() != is.has_labels() ||
                                             was.labels().version() != is.labels().version());
    const bool same_records = data.records_hash() == next.data(s).records_hash();
    if (!IsActive(was) || !IsActive(is) || (relabeled && same_records)) data = next.data(s);
  }
  return CheckSameBatches(expected, next);
}

}  // namespace ladle
