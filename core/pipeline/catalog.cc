#include "core/pipeline/catalog.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <set>

#include "absl/log/log.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/config/yaml.h"
#include "core/formats/formats.h"
#include "core/labels/dataset_labels.h"
#include "core/labels/image_classes.h"
#include "core/pipeline/class_guards.h"
#include "core/pipeline/fingerprint.h"
#include "core/pipeline/plan_check.h"
#include "core/pipeline/record_history.h"
#include "core/pipeline/resolve.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

absl::Status StillBeingIndexed() { return absl::UnavailableError("still being indexed"); }

bool Reads(const v1::Pipeline& spec, const std::string& dataset) {
  return std::ranges::count(spec.sources(), dataset, &v1::Source::dataset) > 0;
}

}  // namespace

Catalog::Catalog(v1::Config config, std::filesystem::path base, Storage storage)
    : config_(std::move(config)), base_(std::move(base)), storage_(std::move(storage)) {
  for (const auto& [name, spec] : config_.datasets()) {
    datasets_.emplace(name, StillBeingIndexed());
  }
}

absl::StatusOr<std::unique_ptr<Catalog>> Catalog::Create(v1::Config parsed, const std::string& path,
                                                         std::filesystem::path base,
                                                         Storage storage, CustomOps custom_ops) {
  std::unique_ptr<Catalog> catalog(
      new Catalog(std::move(parsed), std::move(base), std::move(storage)));
  const v1::Config& config = catalog->config_;

  if (config.datasets().empty()) return Invalid(path, ": datasets is required");
  for (const std::string& name : KeysOf(config.datasets())) {
    LADLE_RETURN_IF_ERROR(At(path + ": datasets", CheckName(name)));
    if (config.datasets().at(name).input_path().empty()) {
      return Invalid(path, ": datasets.", name, ": input_path is required");
    }
  }
  LADLE_RETURN_IF_ERROR(At(path, CheckLabelFolders(config)));
  catalog->resources_.custom_ops = std::move(custom_ops);
  for (const std::string& name : KeysOf(config.assets())) {
    LADLE_ASSIGN_OR_RETURN(catalog->resources_.assets[name],
                           At(absl::StrCat(path, ": assets.", name),
                              Asset::Load(ResolvePath(catalog->base_, config.assets().at(name)))));
  }
  for (const std::string& name : KeysOf(config.pipelines())) {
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
  if (!config_.datasets().contains(name)) {
    return absl::NotFoundError(UnknownName("dataset", name, DatasetNames()));
  }
  const absl::MutexLock lock(mu_);
  return At("dataset " + Quoted(name), datasets_.at(name));
}

absl::StatusOr<std::shared_ptr<const Dataset>> Catalog::FindDataset(const std::string& name) const {
  LADLE_ASSIGN_OR_RETURN(const OpenedDataset opened, FindOpened(name));
  return opened.records;
}

absl::StatusOr<std::shared_ptr<VersionStore>> Catalog::FindVersions(const std::string& dataset) {
  if (config_.datasets().contains(dataset)) ReopenIfFailed(dataset);
  LADLE_ASSIGN_OR_RETURN(const OpenedDataset opened, FindOpened(dataset));
  return At("dataset " + Quoted(dataset), opened.labels->versions());
}

int Catalog::NumClassesOf(const std::string& dataset, v1::LabelKind kind) const {
  std::set<int> stated;
  for (const auto& [name, spec] : config_.pipelines()) {
    if (spec.num_classes() > 0 && LabelKindOf(spec) == kind && Reads(spec, dataset)) {
      stated.insert(spec.num_classes());
    }
  }
  return stated.size() == 1 ? *stated.begin() : 0;
}

Catalog::Classes Catalog::NamedClassesOf(const std::string& dataset, v1::LabelKind kind) const {
  std::set<int> counts;
  std::vector<std::shared_ptr<const std::vector<std::string>>> lists;
  const auto add = [&](const v1::Pipeline& spec) {
    const Numbering numbering = NumberClasses({spec, {}}).value_or(Numbering());
    counts.insert(spec.num_classes() > 0 ? spec.num_classes() : numbering.count());
    counts.erase(0);
    if (numbering.names != nullptr) lists.push_back(numbering.names);
  };
  for (const auto& [name, spec] : config_.pipelines()) {
    if (LabelKindOf(spec) == kind && Reads(spec, dataset)) add(spec);
  }
  if (counts.empty() && kind != v1::LABEL_KIND_MASKS) {
    v1::Pipeline alone;
    if (kind == v1::LABEL_KIND_BOXES) alone.mutable_detection();
    alone.set_global_batch_size(1);
    alone.add_sources()->set_dataset(dataset);
    add(alone);
  }
  Classes classes = {.count = counts.size() == 1 ? *counts.begin() : 0};
  const auto agrees = [&](const auto& list) { return *list == *lists[0]; };
  if (!lists.empty() && std::ranges::all_of(lists, agrees)) {
    classes.numbering = HashNumbering(NumberInOrder(*lists[0]));
    classes.names = lists[0];
  }
  return classes;
}

absl::StatusOr<Numbering> Catalog::NumberClasses(const SegmentSpec& wanted) const {
  LADLE_ASSIGN_OR_RETURN(const v1::Pipeline resolved, Resolve(wanted.spec));
  return Numbering::Create(resolved, wanted.segment,
                           [this](const std::string& name) { return FindOpened(name); });
}

OpenedDataset Catalog::FindAlike(const v1::Dataset& spec) const {
  const absl::MutexLock lock(mu_);
  for (const auto& [name, opened] : datasets_) {
    if (opened.ok() &&
        google::protobuf::util::MessageDifferencer::Equals(config_.datasets().at(name), spec)) {
      return *opened;
    }
  }
  return {};
}

void Catalog::OpenDataset(const std::string& name, const Catalog* previous) {
  const absl::MutexLock opening(opening_mu_);
  if (FindDataset(name).ok()) return;
  const OpenedDataset old =
      previous != nullptr ? previous->FindAlike(config_.datasets().at(name)) : OpenedDataset();
  absl::StatusOr<OpenedDataset> opened =
      OpenedDataset::Open(config_.datasets().at(name), base_, storage_, old);
  if (opened.ok()) {
    const absl::Status outside = CheckNoLabelsDirIsAClass(*opened->records, config_, base_);
    if (!outside.ok()) opened = outside;
  }
  if (opened.ok()) {
    const Schema& schema = opened->records->schema;
    LOG_IF(INFO, opened->records != old.records)
        << "dataset " << Quoted(name) << ": " << opened->records->num_records() << " records"
        << (schema.label_key.empty() && schema.object_keys == nullptr
                ? " without labels; " + schema.first.keys
                : "");
  } else {
    LOG(ERROR) << "dataset " << Quoted(name) << ": " << opened.status().message();
  }
  const absl::MutexLock lock(mu_);
  datasets_.at(name) = std::move(opened);
}

void Catalog::OpenDatasets(const Catalog* previous) {
  for (const std::string& name : KeysOf(config_.datasets())) OpenDataset(name, previous);
}

void Catalog::KeepDataset(const std::string& name, const Catalog& previous) {
  OpenedDataset old = previous.FindAlike(config_.datasets().at(name));
  const absl::MutexLock lock(mu_);
  if (old.records != nullptr) datasets_.at(name) = std::move(old);
}

void Catalog::OpenDatasetsOf(const v1::Pipeline& spec) {
  for (const std::string& name : KeysOf(config_.datasets())) {
    if (Reads(spec, name)) OpenDataset(name);
  }
}

void Catalog::ReopenIfFailed(const std::string& name) {
  {
    const absl::MutexLock lock(mu_);
    const absl::Status& status = datasets_.at(name).status();
    if (status.ok() || status == StillBeingIndexed()) return;
  }
  OpenDataset(name);
}

void Catalog::ReopenFailedDatasets(const v1::Pipeline& spec) {
  for (const std::string& name : DatasetNames()) {
    if (Reads(spec, name)) ReopenIfFailed(name);
  }
}

std::vector<std::string> Catalog::DatasetNames() const { return KeysOf(config_.datasets()); }

std::vector<std::string> Catalog::PipelineNames() const { return KeysOf(config_.pipelines()); }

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
    LADLE_ASSIGN_OR_RETURN(const std::vector<std::string> paths,
                           ExpandInputPath(dataset, base_, storage_));
    dataset.mutable_input_path()->Assign(paths.begin(), paths.end());
  }
  *dump.mutable_assets() = config_.assets();

  return dump;
}

Catalog::Built Catalog::BuildAlone(const SegmentSpec& wanted) const {
  const auto find = [&](const std::string& name) -> absl::StatusOr<OpenedDataset> {
    LADLE_ASSIGN_OR_RETURN(const OpenedDataset present, FindOpened(name));
    return WithWantedRecords(present, name, wanted);
  };
  LADLE_ASSIGN_OR_RETURN(Program program, Compile(wanted.spec));
  LADLE_ASSIGN_OR_RETURN(const v1::Segment segment, CompleteSegment(wanted, program.resolved));
  LADLE_ASSIGN_OR_RETURN(Numbering numbering, Numbering::Create(program.resolved, segment, find));
  // The count enters the plan only where it shapes the batch. So it leaves alone the saved runs,
  // and the labels, of pipelines that can do without one.
  if (LacksNumClasses(program.resolved)) {
    if (numbering.count() == 0) {
      return Invalid(WhatNeedsNumClasses(program.resolved),
                     " needs num_classes, since the data does not name all its classes");
    }
    v1::Pipeline counted = program.resolved;
    counted.set_num_classes(numbering.count());
    LADLE_ASSIGN_OR_RETURN(program, Compile(counted));
  }
  return Pipeline::Create(std::move(program), segment, std::move(numbering), find);
}

Catalog::Built Catalog::Build(const SegmentSpec& wanted) const {
  LADLE_ASSIGN_OR_RETURN(auto pipeline, BuildAlone(wanted));
  LADLE_RETURN_IF_ERROR(
      CheckConfigAgrees(pipeline->spec(), pipeline->numbering(), config_, base_,
                        [this](const std::string& name) { return FindOpened(name); }));
  return pipeline;
}

Catalog::Built Catalog::Build(const std::string& name) const {
  LADLE_ASSIGN_OR_RETURN(const v1::Pipeline spec, FindSpec(name));
  return Build(spec);
}

absl::StatusOr<v1::Plan> Catalog::WithCurrentNames(v1::Plan plan) const {
  const absl::MutexLock lock(mu_);
  for (int s = 0; s < std::min(plan.pipeline().sources_size(), plan.data_size()); ++s) {
    v1::Source& source = *plan.mutable_pipeline()->mutable_sources(s);
    // Labels may have to be read, and are compared once the pipeline is built.
    v1::DataFingerprint wanted = plan.data(s);
    wanted.clear_labels_hash();
    wanted.mutable_settings()->erase(kFilteredRecordsKey);
    ClearClassNumbering(wanted);
    const auto matches = [&](const auto& entry) {
      const absl::StatusOr<OpenedDataset>& opened = entry.second;
      return opened.ok() &&
             google::protobuf::util::MessageDifferencer::Equals(
                 wanted, Fingerprint(*opened->records, SourceLabels(), plan.pipeline(), source));
    };
    const auto named = datasets_.find(source.dataset());
    if (named != datasets_.end() && matches(*named)) continue;
    if (const auto other = std::ranges::find_if(datasets_, matches); other != datasets_.end()) {
      source.set_dataset(other->first);
    } else if (named == datasets_.end()) {
      for (const auto& [name, opened] : datasets_) {
        if (absl::IsUnavailable(opened.status()))
          return At("dataset " + Quoted(name), opened.status());
      }
    }
  }
  return plan;
}

Catalog::Built Catalog::Build(const v1::Plan& given) const {
  LADLE_ASSIGN_OR_RETURN(v1::Plan plan, WithCurrentNames(given));
  for (v1::Source& source : *plan.mutable_pipeline()->mutable_sources()) {
    // A source that is turned off has no fingerprint, and is never read.
    if (!IsActive(source) && !config_.datasets().contains(source.dataset())) {
      source.set_dataset(DatasetNames().front());
    }
  }
  LADLE_ASSIGN_OR_RETURN(auto pipeline, BuildAlone({plan.pipeline(), plan.segment(),
                                                    RecordsOf(plan, plan.pipeline())}));
  LADLE_RETURN_IF_ERROR(At("this server would give other batches than the stream began with",
                           CheckSameBatches(plan, pipeline->plan())));
  return pipeline;
}

}  // namespace ladle
