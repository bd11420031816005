#include "core/pipeline/catalog.h"

#include <algorithm>
#include <set>

#include "absl/log/log.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/config/yaml.h"
#include "core/import/config_file.h"
#include "core/labels/dataset_labels.h"
#include "core/pipeline/plan_check.h"
#include "core/records/class_names.h"
#include "core/storage/glob.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

template <typename Map>
std::vector<std::string> SortedKeys(const Map& map) {
  std::vector<std::string> keys = KeysOf(map);
  std::ranges::sort(keys);
  return keys;
}

}  // namespace

Catalog::Catalog(v1::Config config, std::filesystem::path base, StorageOptions storage)
    : config_(std::move(config)), base_(std::move(base)), storage_(std::move(storage)) {
  for (const auto& [name, spec] : config_.datasets()) {
    datasets_.emplace(name, absl::UnavailableError("still being indexed"));
  }
}

absl::StatusOr<std::unique_ptr<Catalog>> Catalog::Load(const std::string& path,
                                                       StorageOptions storage,
                                                       CustomOps custom_ops) {
  LADLE_ASSIGN_OR_RETURN(v1::Config parsed, ReadConfigFile(path));
  std::error_code ignored;
  // A pipe lies in no folder that the user chose.
  std::filesystem::path base = std::filesystem::is_fifo(path, ignored)
                                   ? std::filesystem::current_path()
                                   : std::filesystem::absolute(path).parent_path();
  std::unique_ptr<Catalog> catalog(
      new Catalog(std::move(parsed), std::move(base), std::move(storage)));
  const v1::Config& config = catalog->config_;

  if (config.datasets().empty()) return Invalid(path, ": datasets is required");
  for (const std::string& name : SortedKeys(config.datasets())) {
    LADLE_RETURN_IF_ERROR(At(path + ": datasets", CheckName(name)));
    if (config.datasets().at(name).input_path().empty()) {
      return Invalid(path, ": datasets.", name, ": input_path is required");
    }
  }
  LADLE_RETURN_IF_ERROR(At(path, CheckLabelFolders(config)));
  catalog->resources_.custom_ops = std::move(custom_ops);
  for (const std::string& name : SortedKeys(config.assets())) {
    LADLE_ASSIGN_OR_RETURN(catalog->resources_.assets[name],
                           At(absl::StrCat(path, ": assets.", name),
                              Asset::Load(catalog->base_ / config.assets().at(name))));
  }
  for (const std::string& name : SortedKeys(config.pipelines())) {
    LADLE_RETURN_IF_ERROR(At(path + ": pipelines", CheckName(name)));
    LADLE_RETURN_IF_ERROR(At(absl::StrCat(path, ": pipelines.", name),
                             catalog->Compile(config.pipelines().at(name)).status()));
  }
  return catalog;
}

absl::StatusOr<Program> Catalog::Compile(const v1::Pipeline& spec) const {
  for (int s = 0; s < spec.sources_size(); ++s) {
    const std::string& name = spec.sources(s).dataset();
    if (!config_.datasets().contains(name)) {
      return Invalid("sources[", s, "]: ",
                     name.empty() ? "dataset is required"
                                  : UnknownName("dataset", name, KeysOf(config_.datasets())));
    }
  }
  return Program::Compile(spec, resources_);
}

absl::StatusOr<OpenedDataset> Catalog::FindOpened(const std::string& name) const {
  const absl::MutexLock lock(mu_);
  return At("dataset " + Quoted(name), datasets_.at(name));
}

absl::StatusOr<std::shared_ptr<const Dataset>> Catalog::FindDataset(const std::string& name) const {
  LADLE_ASSIGN_OR_RETURN(const OpenedDataset opened, FindOpened(name));
  return opened.records;
}

absl::StatusOr<std::shared_ptr<VersionStore>> Catalog::FindVersions(const std::string& dataset) {
  if (!config_.datasets().contains(dataset)) {
    return absl::NotFoundError(UnknownName("dataset", dataset, DatasetNames()));
  }
  ReopenIfFailed(dataset);
  LADLE_ASSIGN_OR_RETURN(const OpenedDataset opened, FindOpened(dataset));
  return At("dataset " + Quoted(dataset), opened.labels->versions());
}

int Catalog::NumClassesOf(const std::string& dataset) const {
  std::set<int> stated;
  for (const auto& [name, spec] : config_.pipelines()) {
    if (spec.num_classes() > 0 &&
        std::ranges::count(spec.sources(), dataset, &v1::Source::dataset) > 0) {
      stated.insert(spec.num_classes());
    }
  }
  return stated.size() == 1 ? *stated.begin() : 0;
}

void Catalog::OpenDataset(const std::string& name, const Catalog* previous) {
  const absl::MutexLock opening(opening_mu_);
  if (FindDataset(name).ok()) return;
  const OpenedDataset old = previous != nullptr && previous->config_.datasets().contains(name)
                                ? previous->FindOpened(name).value_or(OpenedDataset())
                                : OpenedDataset();
  absl::StatusOr<OpenedDataset> opened = OpenedDataset::Open(
      config_.datasets().at(name), base_, storage_, old.records != nullptr ? &old : nullptr);
  if (opened.ok()) {
    const ClassNames& classes = opened->records->source().class_names;
    const absl::Status complete = CheckNoClassIsMissing(name, classes, config_.datasets(), base_);
    if (!complete.ok()) opened = complete;
  }
  if (opened.ok()) {
    const Dataset::Probe& probe = opened->records->probe();
    LOG_IF(INFO, opened->records != old.records)
        << "dataset " << Quoted(name) << ": " << opened->records->shards().num_records()
        << " records" << (probe.label_key.empty() ? " without labels; " + probe.keys : "");
  } else {
    LOG(ERROR) << "dataset " << Quoted(name) << ": " << opened.status().message();
  }
  const absl::MutexLock lock(mu_);
  datasets_.at(name) = std::move(opened);
}

void Catalog::OpenDatasets(const Catalog* previous) {
  for (const std::string& name : SortedKeys(config_.datasets())) OpenDataset(name, previous);
}

void Catalog::OpenDatasetsOf(const v1::Pipeline& spec) {
  for (const std::string& name : SortedKeys(config_.datasets())) {
    if (std::ranges::count(spec.sources(), name, &v1::Source::dataset) > 0) OpenDataset(name);
  }
}

void Catalog::ReopenIfFailed(const std::string& name) {
  const absl::Status status = FindOpened(name).status();
  if (!status.ok() && !absl::IsUnavailable(status)) OpenDataset(name);
}

void Catalog::ReopenFailedDatasets(const v1::Pipeline& spec) {
  for (const std::string& name : DatasetNames()) {
    if (std::ranges::count(spec.sources(), name, &v1::Source::dataset) > 0) ReopenIfFailed(name);
  }
}

std::vector<std::string> Catalog::DatasetNames() const { return SortedKeys(config_.datasets()); }

std::vector<std::string> Catalog::PipelineNames() const { return SortedKeys(config_.pipelines()); }

absl::StatusOr<v1::Pipeline> Catalog::FindSpec(const std::string& name,
                                               const std::string& overrides) const {
  v1::Pipeline spec;
  if (HasPipeline(name)) {
    spec = config_.pipelines().at(name);
  } else if (!name.empty() || overrides.empty()) {
    return absl::NotFoundError(UnknownName("pipeline", name, PipelineNames()));
  }
  LADLE_RETURN_IF_ERROR(ParseYaml(overrides, "overrides", spec));
  return spec;
}

absl::StatusOr<v1::Config> Catalog::Dump(const std::string& name,
                                         const std::string& overrides) const {
  LADLE_ASSIGN_OR_RETURN(const v1::Pipeline spec, FindSpec(name, overrides));
  LADLE_ASSIGN_OR_RETURN(const Program program, Compile(spec));
  v1::Config dump;
  (*dump.mutable_pipelines())[name] = program.resolved;
  for (const v1::Source& source : spec.sources()) {
    v1::Dataset& dataset = (*dump.mutable_datasets())[source.dataset()] =
        config_.datasets().at(source.dataset());
    LADLE_ASSIGN_OR_RETURN(
        const std::vector<std::string> paths,
        ExpandPaths({dataset.input_path().begin(), dataset.input_path().end()}, base_));
    dataset.mutable_input_path()->Assign(paths.begin(), paths.end());
    if (!dataset.classes_from().empty()) {
      dataset.set_classes_from(ResolvePath(base_, dataset.classes_from()));
    }
    if (!dataset.labels_dir().empty()) {
      dataset.set_labels_dir(Folder(dataset.labels_dir(), base_, storage_).path());
    }
  }
  for (const auto& [asset, path] : config_.assets()) (*dump.mutable_assets())[asset] = base_ / path;
  return dump;
}

Catalog::Built Catalog::Build(const Course& course) const {
  LADLE_ASSIGN_OR_RETURN(Program program, Compile(course.spec));
  LADLE_ASSIGN_OR_RETURN(const v1::Segment segment, CompleteSegment(course, program.resolved));
  return Pipeline::Create(std::move(program), segment,
                          [this](const std::string& name) { return FindOpened(name); });
}

Catalog::Built Catalog::Build(const std::string& name) const {
  LADLE_ASSIGN_OR_RETURN(const v1::Pipeline spec, FindSpec(name));
  return Build(spec);
}

Catalog::Built Catalog::Build(const v1::Plan& plan) const {
  LADLE_ASSIGN_OR_RETURN(auto pipeline, Build(Course{plan.pipeline(), plan.segment()}));
  LADLE_RETURN_IF_ERROR(At("this server would give other batches than the stream began with",
                           CheckSameBatches(plan, pipeline->plan())));
  return pipeline;
}

}  // namespace ladle
