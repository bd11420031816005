#include "core/pipeline/resolve.h"

#include <algorithm>
#include <vector>

#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/config/visit_messages.h"
#include "core/fields/field.h"
#include "core/labels/source_labels.h"
#include "core/ops/chain.h"
#include "core/sampling/apportion.h"
#include "core/sampling/sampler.h"
#include "core/targets/targets.h"

namespace ladle {
namespace {

constexpr int kMaxSources = 1024;
constexpr int kDefaultMaxBadRecords = 100;
// Model Garden's.
constexpr int kDefaultShuffleBufferSize = 10000;
constexpr int kDefaultCycleLength = 10;
// A server holds the records, and the batches, of this many steps at once.
constexpr int kMaxRunLength = 64;
constexpr int kMaxRepeats = 1024;

std::string SourcePlace(int i) { return absl::StrCat("sources[", i, "]"); }

// A request from a newer client may hold fields and enum values that would be silently ignored.
absl::Status CheckUnderstood(const v1::Pipeline& pipeline) {
  absl::Status status;
  VisitMessages(pipeline, [&](const google::protobuf::Message& message) {
    const google::protobuf::Reflection& access = *message.GetReflection();
    bool understood = access.GetUnknownFields(message).empty();
    for (int f = 0; f < message.GetDescriptor()->field_count(); ++f) {
      const auto* field = message.GetDescriptor()->field(f);
      if (field->enum_type() == nullptr) continue;
      for (int i = 0; i < (field->is_repeated() ? access.FieldSize(message, field) : 1); ++i) {
        const int value = field->is_repeated() ? access.GetRepeatedEnumValue(message, field, i)
                                               : access.GetEnumValue(message, field);
        understood &= field->enum_type()->FindValueByNumber(value) != nullptr;
      }
    }
    if (understood) return;
    status.Update(absl::FailedPreconditionError(
        absl::StrCat("this server is too old for a setting in the request's ",
                     message.GetDescriptor()->name())));
  });
  return status;
}

absl::Status CheckBatchSize(const v1::Pipeline& pipeline) {
  if (pipeline.global_batch_size() == 0) return Invalid("global_batch_size is required");
  return CheckRange("global_batch_size", pipeline.global_batch_size(), {1, kMaxGlobalBatchSize});
}

absl::Status CheckWholeSamples(const v1::Pipeline& pipeline) {
  const int copies = RowsPerSample(pipeline, pipeline.sources(0));
  for (const v1::Source& source : pipeline.sources()) {
    if (RowsPerSample(pipeline, source) != copies) {
      return Invalid("if one source uses multi_view10, all must");
    }
    if (source.rows() % copies != 0 || pipeline.global_batch_size() % copies != 0) {
      return Invalid("multi_view10 makes ", copies, " rows of each record, so global_batch_size ",
                     "and rows must be multiples of ", copies);
    }
  }
  return absl::OkStatus();
}

absl::Status ResolveRowCounts(v1::Pipeline& pipeline) {
  int64_t total = 0;
  for (int i = 0; const v1::Source& source : pipeline.sources()) {
    const std::string place = SourcePlace(i++);
    if (!source.has_rows() || source.has_data_ratio()) {
      return Invalid(place, ": once a source gives rows, all must, and none may give data_ratio");
    }
    LADLE_RETURN_IF_ERROR(At(place, CheckRange("rows", source.rows(), {0, kMaxGlobalBatchSize})));
    total += source.rows();
  }
  LADLE_RETURN_IF_ERROR(
      CheckRange("the sum of the sources' rows", total, {1, kMaxGlobalBatchSize}));
  if (pipeline.global_batch_size() != 0 && pipeline.global_batch_size() != total) {
    return Invalid("the sources' rows add up to ", total, ", but global_batch_size is ",
                   pipeline.global_batch_size());
  }
  pipeline.set_global_batch_size(total);
  return absl::OkStatus();
}

absl::Status ResolveRatios(v1::Pipeline& pipeline) {
  LADLE_RETURN_IF_ERROR(CheckBatchSize(pipeline));
  std::vector<double> ratios;
  for (const v1::Source& source : pipeline.sources()) {
    const double ratio = source.has_data_ratio() ? source.data_ratio() : 1;
    LADLE_RETURN_IF_ERROR(
        At(SourcePlace(ratios.size()), CheckRange("data_ratio", ratio, {0, kMaxDataRatio})));
    ratios.push_back(ratio);
  }
  if (ratios[0] != 1 && ratios[0] != 0) {
    return Invalid("sources[0]: data_ratio is ", ratios[0], ", but it counts rows per row of the ",
                   "first source, so here it can only be 1, or 0 to turn the source off");
  }
  if (std::ranges::max(ratios) == 0) return Invalid("every source has data_ratio 0");

  const int copies = RowsPerSample(pipeline, pipeline.sources(0));
  const std::vector<int> samples = Apportion(pipeline.global_batch_size() / copies, ratios);
  for (int i = 0; v1::Source& source : *pipeline.mutable_sources()) {
    if (samples[i] == 0 && ratios[i] > 0) {
      return Invalid(SourcePlace(i), ": gets no row of a batch of ", pipeline.global_batch_size(),
                     "; raise global_batch_size or change data_ratio");
    }
    source.clear_data_ratio();
    source.set_rows(samples[i++] * copies);
  }
  return absl::OkStatus();
}

absl::Status CheckEvaluation(const v1::Pipeline& pipeline) {
  for (int i = 0; i < pipeline.sources_size(); ++i) {
    if (pipeline.sources(i).has_data_ratio() || pipeline.sources(i).has_rows()) {
      return Invalid(SourcePlace(i), ": an evaluation reads each source once, so it takes no ",
                     "data_ratio or rows");
    }
  }
  if (pipeline.num_steps() != 0 || pipeline.num_passes() != 0) {
    return Invalid("an evaluation is one whole pass, so it takes no num_steps or num_passes");
  }
  return CheckBatchSize(pipeline);
}

// For a pipeline or a source. `fallback` supplies one of the two settings if only the other is set.
template <typename Spec>
absl::Status ResolveWindow(Spec& spec, const v1::Pipeline& fallback) {
  LADLE_RETURN_IF_ERROR(CheckRange("shuffle_buffer_size", spec.shuffle_buffer_size(), {}));
  LADLE_RETURN_IF_ERROR(CheckRange("cycle_length", spec.cycle_length(), {0, 4096}));
  if (spec.shuffle_buffer_size() == 0 && spec.cycle_length() == 0) return absl::OkStatus();
  if (!fallback.shuffle())
    return Invalid("shuffle_buffer_size and cycle_length need shuffle: true");
  const auto first_set = [](int a, int b, int c) { return a > 0 ? a : (b > 0 ? b : c); };
  spec.set_shuffle_buffer_size(first_set(spec.shuffle_buffer_size(), fallback.shuffle_buffer_size(),
                                         kDefaultShuffleBufferSize));
  spec.set_cycle_length(
      first_set(spec.cycle_length(), fallback.cycle_length(), kDefaultCycleLength));
  return absl::OkStatus();
}

// For a pipeline or a source, before the pipeline's `shuffle` gets its default.
template <typename Spec>
absl::Status ResolveRuns(Spec& spec, const v1::Pipeline& pipeline) {
  LADLE_RETURN_IF_ERROR(CheckRange("run_length", spec.run_length(), {0, kMaxRunLength}));
  if (spec.run_length() == 0) return absl::OkStatus();
  if (spec.shuffle_buffer_size() != 0 || spec.cycle_length() != 0) {
    return Invalid(
        "run_length is another order than that of shuffle_buffer_size and cycle_length; give one "
        "of them");
  }
  if (pipeline.has_shuffle() && !pipeline.shuffle())
    return Invalid("run_length needs shuffle: true");
  // So a training pipeline can be turned into an evaluation, whose stored order is one long run.
  if (!pipeline.has_shuffle() && !pipeline.is_training()) spec.clear_run_length();
  return absl::OkStatus();
}

absl::Status ResolveOrder(v1::Pipeline& pipeline) {
  LADLE_RETURN_IF_ERROR(ResolveRuns(pipeline, pipeline));
  for (int i = 0; v1::Source& source : *pipeline.mutable_sources()) {
    LADLE_RETURN_IF_ERROR(At(SourcePlace(i++), ResolveRuns(source, pipeline)));
  }
  if (!pipeline.has_shuffle()) pipeline.set_shuffle(pipeline.is_training());
  LADLE_RETURN_IF_ERROR(ResolveWindow(pipeline, pipeline));
  for (int i = 0; v1::Source& source : *pipeline.mutable_sources()) {
    LADLE_RETURN_IF_ERROR(At(SourcePlace(i++), ResolveWindow(source, pipeline)));
  }
  return absl::OkStatus();
}

// Comes once the sources have their rows.
absl::Status ResolveRepeats(v1::Pipeline& pipeline) {
  LADLE_RETURN_IF_ERROR(CheckRange("repeats", pipeline.repeats(), {0, kMaxRepeats}));
  // So a training pipeline can be turned into an evaluation, and stating the default is no change.
  if (!pipeline.is_training() || pipeline.repeats() == 1) pipeline.clear_repeats();
  for (int i = 0; v1::Source& source : *pipeline.mutable_sources()) {
    const std::string place = SourcePlace(i++);
    LADLE_RETURN_IF_ERROR(At(place, CheckRange("repeats", source.repeats(), {0, kMaxRepeats})));
    if (!pipeline.is_training()) source.clear_repeats();
    const int repeats = RepeatsOf(pipeline, source);
    const int samples = source.rows() / RowsPerSample(pipeline, source);
    if (IsReadInRuns(pipeline, source) && samples % repeats != 0) {
      return Invalid(place, ": with run_length, the same rows read a run in every step, so ",
                     "repeats, which is ", repeats, ", must divide the source's ", samples,
                     " rows; change global_batch_size");
    }
  }
  return absl::OkStatus();
}

}  // namespace

int RepeatsOf(const v1::Pipeline& resolved, const v1::Source& source) {
  return source.repeats() > 0 ? source.repeats() : std::max(resolved.repeats(), 1);
}

bool IsReadInRuns(const v1::Pipeline& resolved, const v1::Source& source) {
  const bool has_own_order = source.run_length() > 0 || source.cycle_length() > 0;
  return (has_own_order ? source.run_length() : resolved.run_length()) > 1;
}

std::string_view WhatNeedsNumClasses(const v1::Pipeline& pipeline) {
  if (pipeline.is_multilabel()) return "is_multilabel";
  if (pipeline.has_soft_targets()) return "soft_targets";
  bool has_bare_one_hot = false;
  bool has_counted_one_hot = false;
  bool mixes_labels = false;
  for (const v1::Transform& transform : pipeline.batch_transforms()) {
    VisitMessages(transform, [&](const google::protobuf::Message& message) {
      using google::protobuf::DynamicCastMessage;
      if (const auto* one_hot = DynamicCastMessage<v1::OneHot>(&message)) {
        (one_hot->has_num_classes() ? has_counted_one_hot : has_bare_one_hot) = true;
      } else if (const auto* mixup = DynamicCastMessage<v1::MixupAndCutmix>(&message)) {
        const std::string& field = mixup->label_field();
        mixes_labels |= field.empty() || field == "label" || pipeline.features().empty();
      }
    });
  }
  if (has_bare_one_hot) return "one_hot";
  // Mixup needs no count for labels that are rows already, as a passed feature may be.
  return mixes_labels && !has_counted_one_hot ? "mixup_and_cutmix" : "";
}

int RowsPerSample(const v1::Pipeline& pipeline, const v1::Source& source) {
  return RowsPerSample(source.transforms().empty() ? pipeline.transforms() : source.transforms());
}

absl::StatusOr<v1::Pipeline> Resolve(v1::Pipeline pipeline) {
  LADLE_RETURN_IF_ERROR(CheckUnderstood(pipeline));
  if (!pipeline.has_is_training()) pipeline.set_is_training(true);
  if (pipeline.is_training()) pipeline.clear_drop_remainder();
  if (!pipeline.has_max_bad_records()) pipeline.set_max_bad_records(kDefaultMaxBadRecords);
  if (pipeline.dtype() == v1::DATA_TYPE_UNSPECIFIED) pipeline.set_dtype(v1::DATA_TYPE_FLOAT32);
  if (!ImageElementType(pipeline.dtype())) {
    return Invalid("dtype must be uint8, float32, float16, bfloat16 or float64");
  }
  LADLE_RETURN_IF_ERROR(CheckRange("num_classes", pipeline.num_classes(), {}));
  LADLE_RETURN_IF_ERROR(CheckRange("max_bad_records", pipeline.max_bad_records(), {}));
  LADLE_RETURN_IF_ERROR(CheckRange("num_steps", pipeline.num_steps(), {0, kMaxStep}));
  LADLE_RETURN_IF_ERROR(CheckRange("num_passes", pipeline.num_passes(), {0, kMaxStep}));
  if (pipeline.num_steps() != 0 && pipeline.num_passes() != 0) {
    return Invalid("give num_steps or num_passes, not both");
  }
  LADLE_RETURN_IF_ERROR(ResolveOrder(pipeline));

  if (pipeline.sources().empty()) return Invalid("sources is required");
  LADLE_RETURN_IF_ERROR(
      CheckRange("the number of sources", pipeline.sources_size(), {1, kMaxSources}));
  LADLE_RETURN_IF_ERROR(CheckWholeSamples(pipeline));
  LADLE_RETURN_IF_ERROR(CheckLabelSettings(pipeline));
  LADLE_RETURN_IF_ERROR(ResolveTargets(pipeline));
  if (!pipeline.is_training()) {
    LADLE_RETURN_IF_ERROR(CheckEvaluation(pipeline));
  } else if (std::ranges::any_of(pipeline.sources(), &v1::Source::has_rows)) {
    LADLE_RETURN_IF_ERROR(ResolveRowCounts(pipeline));
  } else {
    LADLE_RETURN_IF_ERROR(ResolveRatios(pipeline));
  }
  LADLE_RETURN_IF_ERROR(ResolveRepeats(pipeline));
  return pipeline;
}

}  // namespace ladle
