#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/data/dataset.h"
#include "core/pipeline/pipeline.h"
#include "core/pipeline/segment.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

class VersionStore;

// A config file's datasets and pipelines. A dataset that cannot be opened fails only the pipelines
// that read it. Thread-safe.
class Catalog {
 public:
  // Checks all that can be checked without the data. `path` is the config's file, for messages, and
  // relative paths start at `base`.
  static absl::StatusOr<std::unique_ptr<Catalog>> Create(v1::Config parsed, const std::string& path,
                                                         std::filesystem::path base,
                                                         Storage storage, CustomOps custom_ops);

  const v1::Config& config() const { return config_; }
  const std::filesystem::path& base() const { return base_; }

  // Indexes every dataset, which may take minutes. Until its turn is over each is UNAVAILABLE.
  // Those that `previous` has open, unchanged, are shared with it instead.
  void OpenDatasets(const Catalog* previous = nullptr);
  // Shares the dataset with `previous`, if that has it open, without looking at its files again.
  void KeepDataset(const std::string& name, const Catalog& previous);
  void OpenDatasetsOf(const v1::Pipeline& spec);
  // Tries again to open those of the pipeline's datasets that failed. May take as long.
  void ReopenFailedDatasets(const v1::Pipeline& spec);

  // NOT_FOUND unless `name` is one of DatasetNames().
  absl::StatusOr<OpenedDataset> FindOpened(const std::string& name) const;
  absl::StatusOr<std::shared_ptr<const Dataset>> FindDataset(const std::string& name) const;
  // The dataset's `labels_dir`. Tries again to open the dataset if that failed.
  absl::StatusOr<std::shared_ptr<VersionStore>> FindVersions(const std::string& dataset);
  // What the pipelines that read the dataset for this kind of label agree on; 0 if they do not, or
  // do not say.
  int NumClassesOf(const std::string& dataset, v1::LabelKind kind = v1::LABEL_KIND_CLASSES) const;
  // Likewise, but by the names of their classes, or failing those by the dataset's own.
  struct Classes {
    int count = 0;
    // These two are empty unless they also agree on the names.
    v1::ClassNumbering numbering = {};
    std::shared_ptr<const std::vector<std::string>> names = nullptr;
  };
  Classes NamedClassesOf(const std::string& dataset,
                         v1::LabelKind kind = v1::LABEL_KIND_CLASSES) const;
  // The classes that Build() would give the pipeline.
  absl::StatusOr<Numbering> NumberClasses(const SegmentSpec& wanted) const;

  // Sorted.
  std::vector<std::string> DatasetNames() const;
  std::vector<std::string> PipelineNames() const;
  bool HasPipeline(const std::string& name) const { return config_.pipelines().contains(name); }

  // The named pipeline, or an empty one, with the fields in the YAML text `overrides` replaced.
  absl::StatusOr<v1::Pipeline> FindSpec(const std::string& name,
                                        const std::string& overrides = "") const;

  // A config with only this pipeline, resolved, and with its globs expanded.
  absl::StatusOr<v1::Config> Dump(const std::string& name, const std::string& overrides) const;

  const Cache& cache() const { return storage_.cache; }

  // These wait for storage if a source has `labels` that are not in memory, but never for indexing.
  using Built = absl::StatusOr<std::shared_ptr<const Pipeline>>;
  Built Build(const SegmentSpec& wanted) const;
  Built Build(const v1::Pipeline& spec) const { return Build(SegmentSpec{spec, {}}); }
  Built Build(const std::string& name) const;
  // Fails unless this server gives exactly the plan's batches.
  Built Build(const v1::Plan& given) const;

  // Follows datasets that have been renamed since the plan was made, by their fingerprints.
  absl::StatusOr<v1::Plan> WithCurrentNames(v1::Plan plan) const;

 private:
  Catalog(v1::Config config, std::filesystem::path base, Storage storage);

  absl::StatusOr<Program> Compile(const v1::Pipeline& spec) const;
  // Leaves out the comparison with the config's other datasets and pipelines.
  Built BuildAlone(const SegmentSpec& wanted) const;
  // One that is open and has these settings, under any name; or else an empty one.
  OpenedDataset FindAlike(const v1::Dataset& spec) const;
  void OpenDataset(const std::string& name, const Catalog* previous = nullptr);
  void ReopenIfFailed(const std::string& name);

  const v1::Config config_;
  const std::filesystem::path base_;
  const Storage storage_;
  OpResources resources_;
  // Held while indexing, so that many ranks arriving at once do it once.
  absl::Mutex opening_mu_ ABSL_ACQUIRED_BEFORE(mu_);
  mutable absl::Mutex mu_;
  std::map<std::string, absl::StatusOr<OpenedDataset>> datasets_ ABSL_GUARDED_BY(mu_);
};

}  // namespace ladle
