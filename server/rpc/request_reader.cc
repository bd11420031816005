#include "server/rpc/request_reader.h"

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/pipeline/data_hashes.h"
#include "core/pipeline/open_questions.h"
#include "core/pipeline/record_switch.h"
#include "core/pipeline/resume.h"
#include "core/scheduling/memory_needs.h"
#include "core/storage/mounts.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

// Ordinary requests need less, and should not queue behind batches for it.
constexpr size_t kUnreservedBytes = 1 << 20;
constexpr absl::Duration kPatience = absl::Seconds(5);
constexpr std::string_view kOtherBatches =
    "this server would give other batches than the stream began with";

TaskThreads::Topic TopicOfSpec(const v1::Config& config, const v1::Pipeline& spec) {
  std::string needs;
  uint64_t place = 0;
  for (const v1::Source& source : spec.sources()) {
    absl::StrAppend(&needs, source.dataset(), source.has_labels() ? "/" : "",
                    source.labels().version(), "\n");
    const auto dataset = config.datasets().find(source.dataset());
    if (dataset == config.datasets().end() || source.labels().version().empty()) continue;
    // Of several, a bucket is the likeliest to hang.
    const std::string& folder = dataset->second.labels_dir();
    if (place == 0 || IsBucketPath(folder)) place = OriginOf(folder);
  }
  return {Hash(needs), place};
}

}  // namespace

absl::Status RequestReader::Reserve(size_t bytes) {
  reservation_ = {};
  if (bytes <= kUnreservedBytes) return absl::OkStatus();
  LADLE_ASSIGN_OR_RETURN(reservation_, budget_.Await(bytes, kPatience));
  return absl::OkStatus();
}

absl::StatusOr<v1::Pipeline> RequestReader::FindSpec(const std::string& name,
                                                     const std::string& overrides) {
  LADLE_RETURN_IF_ERROR(Reserve(BytesToParse(overrides)));
  return catalog_.FindSpec(name, overrides);
}

absl::Status RequestReader::Prepare(const v1::Pipeline& spec) {
  reservation_ = {};
  catalog_.ReopenFailedDatasets(spec);
  return Reserve(BytesToBuild(spec));
}

Catalog::Built RequestReader::BuildPlan(const v1::Plan& plan) {
  LADLE_RETURN_IF_ERROR(Prepare(plan.pipeline()));
  LADLE_ASSIGN_OR_RETURN(const v1::Plan own,
                         WithOwnHashes(catalog_, plan.pipeline(), WithoutOpenQuestions(plan)));
  return catalog_.Build(own);
}

Catalog::Built RequestReader::BuildNamed(const std::string& name, const std::string& overrides) {
  LADLE_ASSIGN_OR_RETURN(const v1::Pipeline spec, FindSpec(name, overrides));
  LADLE_RETURN_IF_ERROR(Prepare(spec));
  return catalog_.Build(spec);
}

Catalog::Built RequestReader::Build(const v1::DescribePipelineRequest& request) {
  LADLE_ASSIGN_OR_RETURN(const v1::Pipeline spec,
                         FindSpec(request.pipeline(), request.overrides()));
  LADLE_RETURN_IF_ERROR(Prepare(spec));
  if (!request.has_resume()) return catalog_.Build(spec);
  LADLE_ASSIGN_OR_RETURN(v1::Plan saved,
                         WithOwnHashes(catalog_, spec, WithoutOpenQuestions(request.resume())));
  return Resume(catalog_, spec, std::move(saved),
                {.changes = request.allow_changes(),
                 .renumbered_classes = request.allow_renumbered_classes(),
                 .earlier_records = !request.present_records()});
}

Catalog::Built RequestReader::Build(const v1::SwitchPipelineRequest& request) {
  LADLE_RETURN_IF_ERROR(Reserve(BytesToParse(request.change().overrides())));
  LADLE_ASSIGN_OR_RETURN(v1::Plan plan,
                         catalog_.WithCurrentNames(WithoutOpenQuestions(request.plan())));
  LADLE_ASSIGN_OR_RETURN(plan, WithOwnHashes(catalog_, plan.pipeline(), plan));
  LADLE_ASSIGN_OR_RETURN(SegmentSpec wanted, Switched(plan, request.change()));
  LADLE_RETURN_IF_ERROR(Prepare(wanted.spec));
  LADLE_ASSIGN_OR_RETURN(const v1::Switch change, WithRecordsChosen(catalog_, plan, wanted));
  LADLE_ASSIGN_OR_RETURN(wanted, Switched(plan, change));
  LADLE_ASSIGN_OR_RETURN(auto pipeline, catalog_.Build(wanted));
  LADLE_RETURN_IF_ERROR(At(kOtherBatches, CheckOnlySwitched(plan, pipeline->plan())));
  LADLE_RETURN_IF_ERROR(CheckClassesOutlastSwitch(plan, *pipeline));
  return pipeline;
}

Catalog::Built RequestReader::Build(const v1::StreamBatchesRequest& request) {
  LADLE_RETURN_IF_ERROR(CheckNoQuestionIsOpen(request.plan()));
  if (request.has_plan()) return BuildPlan(request.plan());
  LADLE_ASSIGN_OR_RETURN(auto pipeline, BuildNamed(request.pipeline(), ""));
  LADLE_RETURN_IF_ERROR(CheckNoQuestionIsOpen(*pipeline));
  return pipeline;
}

Catalog::Built RequestReader::Build(const v1::ExplainRowRequest& request) {
  return request.has_plan() ? BuildPlan(request.plan())
                            : BuildNamed(request.pipeline(), request.overrides());
}

absl::StatusOr<TaskThreads::Topic> RequestReader::TopicOf(
    const v1::DescribePipelineRequest& request) {
  LADLE_ASSIGN_OR_RETURN(const v1::Pipeline spec,
                         FindSpec(request.pipeline(), request.overrides()));
  return TopicOfSpec(catalog_.config(), Resumed(spec, request.resume()).spec);
}

absl::StatusOr<TaskThreads::Topic> RequestReader::TopicOf(
    const v1::SwitchPipelineRequest& request) {
  LADLE_RETURN_IF_ERROR(Reserve(BytesToParse(request.change().overrides())));
  LADLE_ASSIGN_OR_RETURN(const v1::Plan plan,
                         catalog_.WithCurrentNames(WithoutOpenQuestions(request.plan())));
  LADLE_ASSIGN_OR_RETURN(const SegmentSpec wanted, Switched(plan, request.change()));
  return TopicOfSpec(catalog_.config(), wanted.spec);
}

TaskThreads::Topic RequestReader::TopicOf(const v1::StreamBatchesRequest& request) const {
  if (request.has_plan()) return TopicOfSpec(catalog_.config(), request.plan().pipeline());
  // Build() refuses an unknown name.
  return TopicOfSpec(catalog_.config(),
                     catalog_.FindSpec(request.pipeline()).value_or(v1::Pipeline()));
}

}  // namespace ladle
