#include "core/pipeline/pipeline.h"

#include <algorithm>
#include <map>

#include "absl/strings/cord.h"
#include "core/base/status.h"
#include "core/images/shrinker.h"
#include "core/labels/label_version.h"
#include "core/pipeline/augmentation_recipe.h"
#include "core/pipeline/class_guards.h"
#include "core/pipeline/fingerprint.h"
#include "core/pipeline/pad_batch.h"
#include "core/pipeline/resolve.h"
#include "core/targets/targets.h"

namespace ladle {
namespace {

using Sources = std::vector<Pipeline::Source>;

constexpr std::string_view kAwaitsLabelsMark = "ladle/awaits_labels";

// Tries the ops on the dataset's first image, which also sets any size that no op fixes.
absl::StatusOr<std::vector<Size>> NodeSizes(const v1::Pipeline& spec, const ViewTree& tree,
                                            Size first_image) {
  LADLE_ASSIGN_OR_RETURN(const std::vector<StaticSize> sizes, tree.OutputSizes(first_image));
  if (spec.has_pad_batch()) {
    LADLE_ASSIGN_OR_RETURN(const PadBatch padding,
                           At("pad_batch", PadBatch::Read(spec.pad_batch())));
    return std::vector<Size>(sizes.size(), padding.room);
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (!sizes[i] && !tree.nodes[i].field.empty()) {
      return Invalid("the size of ", Quoted(tree.nodes[i].field),
                     " is left to chance; add a resize or a crop of fixed size, or set pad_batch");
    }
  }
  std::vector<Size> result(sizes.size());
  std::ranges::transform(sizes, result.begin(),
                         [](StaticSize size) { return size.value_or(Size()); });
  return result;
}

// The size of each image field, on which all sources must agree.
absl::StatusOr<std::map<std::string, Size>> FieldSizes(const Sources& sources) {
  std::map<std::string, Size> sizes;
  for (size_t s = 0; s < sources.size(); ++s) {
    for (size_t n = 0; n < sources[s].sizes.size(); ++n) {
      const std::string& field = sources[s].tree.nodes[n].field;
      const Size size = sources[s].sizes[n];
      if (!field.empty() && sizes.emplace(field, size).first->second != size) {
        return Invalid("sources[", s, "]: its ", Quoted(field), " is ", ToText(size),
                       ", but an earlier source's is ", ToText(sizes[field]),
                       "; resize them to one size");
      }
    }
  }
  return sizes;
}

absl::Status CheckCrops(const Pipeline& pipeline) {
  for (int s = 0; s < pipeline.spec().sources_size(); ++s) {
    const LabelVersion* scored = pipeline.sources()[s].labels.version();
    if (scored == nullptr || !scored->has_teacher() || scored->format().is_variable()) continue;
    const std::string& version = pipeline.spec().sources(s).labels().version();
    LADLE_RETURN_IF_ERROR(At(absl::StrCat("sources[", s, "]: label version ", Quoted(version)),
                             CheckShowsSameCrops(scored->recipe(), pipeline.plan(), s)));
  }
  return absl::OkStatus();
}

SamplerOptions SamplerOptionsFor(const v1::Pipeline& spec, const v1::Segment& segment,
                                 const Sources& sources, int copies) {
  SamplerOptions options = {
      .sources = {},
      .batch_samples = spec.global_batch_size() / copies,
      .is_training = spec.is_training(),
      .order = {spec.shuffle(), spec.shuffle_buffer_size(), spec.cycle_length(), spec.run_length()},
      .seed = spec.seed(),
      .first_step = segment.first_step()};
  for (int s = 0; s < spec.sources_size(); ++s) {
    const v1::Source& given = spec.sources(s);
    SamplerOptions::Source& source = options.sources.emplace_back();
    source.samples = given.rows() / copies;
    source.repeats = RepeatsOf(spec, given);
    const v1::Segment::Source& state = segment.sources(s);
    source.position = state.position();
    source.selection_start = state.selection_start();
    source.repeats_start = state.repeats_start();
    source.records_used = state.records_used();
    source.earlier_samples = state.earlier_samples();
    source.num_augmentations = given.num_augmentations();
    source.first_augmentation = state.first_augmentation();
    if (given.has_seed()) source.seed = given.seed();
    if (given.cycle_length() > 0 || given.run_length() > 0) {
      source.order = {true, given.shuffle_buffer_size(), given.cycle_length(), given.run_length()};
    }
    if (sources[s].dataset) source.shard_sizes = sources[s].dataset->reader->manifest().shard_sizes;
    if (const std::shared_ptr<const Selection>& selection = sources[s].labels.selection()) {
      source.shard_sizes = selection->RunSizes(source.shard_sizes);
      source.record_in = [selection](int64_t slot) { return selection->RecordAt(slot); };
      source.copies_before = [selection](int64_t slot) { return selection->CopyAt(slot); };
    }
  }
  return options;
}

}  // namespace

bool AwaitsLabels(const absl::Status& status) {
  return status.GetPayload(kAwaitsLabelsMark).has_value();
}

Pipeline::Pipeline(Program program, const v1::Segment& segment, std::vector<Source> sources,
                   std::unique_ptr<const Target> targets, Numbering numbering)
    : sources_(std::move(sources)),
      format_(program.format),
      batch_chain_(std::move(program.batch_chain)),
      targets_(std::move(targets)),
      numbering_(std::move(numbering)),
      rows_per_sample_(RowsPerSample(program.resolved, program.resolved.sources(0))),
      sampler_(SamplerOptionsFor(program.resolved, segment, sources_, rows_per_sample_)) {
  v1::Pipeline& resolved = program.resolved;
  for (int s = 0; s < resolved.sources_size(); ++s) {
    v1::DataFingerprint& fingerprint = *plan_.add_data();
    if (sources_[s].dataset == nullptr) continue;
    fingerprint =
        Fingerprint(*sources_[s].dataset, sources_[s].labels, resolved, resolved.sources(s));
    NoteClassNumbering(numbering_.sources[s], fingerprint);
  }
  *plan_.mutable_pipeline() = std::move(resolved);
  *plan_.mutable_segment() = segment;
  for (int s = 0; s < spec().sources_size(); ++s) {
    if (spec().is_training() && sources_[s].dataset && spec().sources(s).num_augmentations() > 0) {
      plan_.mutable_segment()->mutable_sources(s)->set_pass_records(sampler_.NumSlots(s));
    }
  }
  plan_.set_pixel_version(kPixelVersion);
  plan_.mutable_resources()->insert(program.resource_versions.begin(),
                                    program.resource_versions.end());
}

absl::StatusOr<std::shared_ptr<const Pipeline>> Pipeline::Create(Program program,
                                                                 const v1::Segment& segment,
                                                                 Numbering numbering,
                                                                 DatasetFinder find_dataset) {
  const v1::Pipeline& resolved = program.resolved;
  Sources sources(program.trees.size());

  // Told last, so that a fault does not hide behind it until the teacher has finished.
  absl::Status awaited;
  for (size_t s = 0; s < sources.size(); ++s) {
    if (!IsActive(resolved.sources(s))) continue;
    Source& source = sources[s];
    source.tree = std::move(program.trees[s]);
    const v1::Source& given = resolved.sources(s);
    LADLE_ASSIGN_OR_RETURN(const OpenedDataset opened, find_dataset(given.dataset()));
    source.dataset = opened.records;
    source.images = opened.images;
    const NamedClasses named = {numbering.names.get(), numbering.sources[s].numbers};
    auto labels = At("dataset " + Quoted(given.dataset()),
                     SourceLabels::Create(opened.labels, resolved, given, named));
    const bool reads_version = !given.labels().version().empty() ||
                               !given.labels().corrections().empty() ||
                               !given.unscored_in().empty();
    if (absl::IsNotFound(labels.status()) && reads_version) {
      awaited.Update(labels.status());
    } else {
      LADLE_ASSIGN_OR_RETURN(source.labels, std::move(labels));
    }
    source.sizes_are_limits = resolved.has_pad_batch();
    LADLE_ASSIGN_OR_RETURN(
        source.sizes,
        NodeSizes(resolved, source.tree,
                  ShrunkSize(source.dataset->schema.first.image_size, source.images->max_side())));
  }
  std::string imported;
  for (int s = 0; s < resolved.sources_size(); ++s) {
    if (sources[s].labels.imported()) imported = resolved.sources(s).dataset();
    // A teacher with another number of classes has other classes.
    const int taught = sources[s].labels.version_classes();
    if (taught != 0 && taught != numbering.count() && resolved.num_classes() == 0) {
      numbering.names = nullptr;
    }
  }
  LADLE_RETURN_IF_ERROR(CheckSourcesAgree(resolved, numbering, imported));
  TargetContext context = {resolved, {}, {}};
  LADLE_ASSIGN_OR_RETURN(context.views, FieldSizes(sources));
  for (const Source& source : sources) context.sources.push_back({source.dataset, source.labels});
  LADLE_ASSIGN_OR_RETURN(std::unique_ptr<const Target> targets, MakeTargets(context));
  std::shared_ptr<const Pipeline> pipeline(new Pipeline(
      std::move(program), segment, std::move(sources), std::move(targets), std::move(numbering)));
  LADLE_RETURN_IF_ERROR(CheckCrops(*pipeline));
  if (pipeline->spec().drop_remainder() && pipeline->num_steps() == 0) {
    return Invalid(
        "drop_remainder leaves no batch: there are fewer records than global_batch_size");
  }
  if (awaited.ok()) return pipeline;
  awaited.SetPayload(kAwaitsLabelsMark, absl::Cord());
  return awaited;
}

std::optional<int64_t> Pipeline::num_steps() const {
  const auto steps_for = [this](absl::int128 records, int rows) {
    records *= rows_per_sample_;
    return static_cast<int64_t>(std::min<absl::int128>((records + rows - 1) / rows, kMaxStep));
  };
  if (!spec().is_training()) {
    int64_t total = 0;
    for (int s = 0; s < spec().sources_size(); ++s) total += sampler_.NumSlots(s);
    if (spec().drop_remainder()) return total * rows_per_sample_ / spec().global_batch_size();
    return steps_for(total, spec().global_batch_size());
  }
  if (spec().num_passes() > 0) {
    const int first = sampler_.SourceOfSample(0);
    const v1::Segment::Source& state = plan_.segment().sources(first);
    const absl::int128 left = absl::int128(spec().num_passes()) * sampler_.NumSlots(first) -
                              (state.position() - state.selection_start()) -
                              state.earlier_samples();
    return std::min(kMaxStep,
                    plan_.segment().first_step() +
                        steps_for(std::max<absl::int128>(left, 0), spec().sources(first).rows()));
  }
  if (spec().num_steps() > 0) return spec().num_steps();
  return std::nullopt;
}

}  // namespace ladle
