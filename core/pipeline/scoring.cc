#include "core/pipeline/scoring.h"

#include "core/base/status.h"
#include "core/labels/augmented_outputs.h"
#include "core/labels/dataset_labels.h"
#include "core/pipeline/augmentation_recipe.h"
#include "core/pipeline/record_history.h"
#include "core/pipeline/resolve.h"
#include "core/targets/augmentations.h"

namespace ladle {
namespace {

absl::StatusOr<int> SourceReading(const v1::Pipeline& spec, const std::string& dataset) {
  for (int s = 0; s < spec.sources_size(); ++s) {
    if (spec.sources(s).dataset() == dataset && IsActive(spec.sources(s))) return s;
  }
  return Invalid("the scoring pipeline does not read dataset ", Quoted(dataset));
}

absl::Status CheckRowsAreUnmixed(const v1::Pipeline& spec) {
  if (!MixesRows(spec)) return absl::OkStatus();
  return Invalid("mixup_and_cutmix blends images, so a prediction for a row is not one for its ",
                 "record; score with a pipeline that has none");
}

// A writer takes the rows of every source that reads its dataset, and a version has one recipe.
absl::StatusOr<v1::AugmentationRecipe> SharedRecipe(const v1::Plan& plan, int first) {
  v1::AugmentationRecipe recipe = RecipeOf(plan, first);
  const auto& sources = plan.pipeline().sources();
  for (int s = first + 1; s < sources.size(); ++s) {
    if (sources[s].dataset() != sources[first].dataset() || !IsActive(sources[s])) continue;
    LADLE_RETURN_IF_ERROR(At(
        absl::StrCat("sources[", s, "] shows other crops of the dataset than sources[", first, "]"),
        CheckSameRecipe(recipe, RecipeOf(plan, s))));
  }
  return recipe;
}

bool IsBegun(const VersionStore& store, const std::string& version) {
  if (!CheckVersionName(version).ok()) return false;
  const v1::LabelVersionInfo info = store.Describe(version);
  return info.published() || info.error().empty();
}

}  // namespace

absl::StatusOr<Scoring> Scoring::Of(Catalog& catalog, const std::string& dataset) {
  LADLE_ASSIGN_OR_RETURN(const std::shared_ptr<VersionStore> store, catalog.FindVersions(dataset));
  return Scoring{dataset, store, store->data().dataset->reader->HashForPlans()};
}

absl::StatusOr<Scoring> Scoring::Of(Catalog& catalog, const std::string& dataset,
                                    const std::string& version, const v1::Plan& plan,
                                    std::shared_ptr<const Pipeline> pipeline) {
  LADLE_RETURN_IF_ERROR(CheckRowsAreUnmixed(pipeline->spec()));
  LADLE_ASSIGN_OR_RETURN(const int s, SourceReading(plan.pipeline(), dataset));
  // The pipeline may have followed its records to a copy under another name, and that copy has a
  // `labels_dir` of its own.
  const bool is_renamed = !catalog.config().datasets().contains(dataset);
  LADLE_ASSIGN_OR_RETURN(Scoring scoring,
                         Of(catalog, is_renamed ? pipeline->spec().sources(s).dataset() : dataset));
  const Dataset& scored = *pipeline->sources()[s].dataset;
  const std::string hash = scored.reader->HashForPlans();
  const int64_t present = scoring.store->data().num_records;
  // What was begun on earlier records may be finished on them. The draft checks that it was.
  if (scoring.records_hash != hash && IsBegun(*scoring.store, version)) {
    const SegmentSpec wanted = {pipeline->spec(), {}, {{scoring.dataset, hash}}};
    LADLE_ASSIGN_OR_RETURN(OpenedDataset opened, catalog.FindOpened(scoring.dataset));
    LADLE_ASSIGN_OR_RETURN(opened, WithWantedRecords(opened, scoring.dataset, wanted));
    LADLE_ASSIGN_OR_RETURN(scoring.store, opened.labels->versions());
    scoring.records_hash = opened.records->reader->HashForPlans();
  }
  if (scoring.records_hash != hash) {
    return absl::FailedPreconditionError(absl::StrCat(
        "dataset ", Quoted(dataset), " has changed since the scoring loader was opened, from ",
        scored.num_records(), " records to ", present, "; open a new loader"));
  }
  scoring.num_augmentations = pipeline->spec().sources(s).num_augmentations();
  LADLE_ASSIGN_OR_RETURN(scoring.recipe, SharedRecipe(pipeline->plan(), s));
  scoring.pipeline = std::move(pipeline);
  scoring.source = s;
  return scoring;
}

}  // namespace ladle
