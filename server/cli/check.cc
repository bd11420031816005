#include <iostream>
#include <map>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/annotations/annotator.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/batch/describe.h"
#include "core/config/yaml.h"
#include "core/pipeline/catalog.h"
#include "core/records/census_report.h"
#include "core/scheduling/worker_pool.h"
#include "core/storage/listing.h"
#include "server/cli/commands.h"
#include "server/cli/flags.h"
#include "server/cli/progress.h"
#include "server/cli/storage_flags.h"

namespace ladle {
namespace {

struct CheckOptions {
  std::vector<std::string> paths;
  std::string split;
  std::string settings;
  bool all_classes = false;
  StorageSettings storage;
  // 0 follows the CPU quota.
  int threads = 0;
  CustomOps custom_ops;
};

// One source of one pipeline, and the sound records of its dataset that would end its stream.
struct Use {
  absl::Status Try(const Finding& finding) const {
    const Pipeline::Source& bound = pipeline->sources()[source];
    LADLE_RETURN_IF_ERROR(pipeline->annotator().Check(source, *finding.example, finding.size));
    // Selecting has read every label, and leaves out the records that have none.
    if (bound.labels.selection() != nullptr) return absl::OkStatus();
    return bound.labels.Read(finding.record, *finding.example, {}).status();
  }

  std::string pipeline_name;
  std::shared_ptr<const Pipeline> pipeline;
  int source = 0;
  int64_t refused = 0;
  int64_t first_record = INT64_MAX;
  absl::Status first_cause = {};
};

// Prints what it finds, and gathers a line for each kind of fault.
class Checker {
 public:
  explicit Checker(const CheckOptions& options)
      : options_(options),
        threads_(options.threads > 0 ? options.threads : WorkerPool::DefaultThreads()),
        storage_(StorageOptions::ForWorkers(options.storage, threads_)) {}

  absl::Status CheckData() {
    v1::Dataset spec;
    LADLE_RETURN_IF_ERROR(ParseYaml(options_.settings, "--settings", spec));
    spec.mutable_input_path()->Assign(options_.paths.begin(), options_.paths.end());
    if (!options_.split.empty()) spec.set_split(options_.split);
    LADLE_ASSIGN_OR_RETURN(const auto dataset, Dataset::Open(spec, "", storage_));
    const size_t others = options_.paths.size() - 1;
    CheckDataset(options_.paths[0] + (others > 0 ? absl::StrCat(" and ", others, " more") : ""),
                 *dataset, "", {});
    return Outcome();
  }

  absl::Status CheckConfig() {
    if (!options_.split.empty() || !options_.settings.empty()) {
      return Invalid("--split and --settings are for paths of data; a config has its own");
    }
    LADLE_ASSIGN_OR_RETURN(const std::unique_ptr<Catalog> catalog,
                           Catalog::Load(options_.paths[0], storage_, options_.custom_ops));
    catalog->OpenDatasets();
    std::map<std::string, std::vector<Use>> uses;
    for (const std::string& name : catalog->PipelineNames()) AddUses(*catalog, name, uses);
    for (const std::string& name : catalog->DatasetNames()) {
      const auto dataset = catalog->FindDataset(name);
      if (dataset.ok()) {
        CheckDataset(name, **dataset, FolderOf(options_.paths[0]), std::move(uses[name]));
      } else {
        faults_.emplace_back(dataset.status().message());
      }
    }
    return Outcome();
  }

 private:
  void AddUses(const Catalog& catalog, const std::string& name,
               std::map<std::string, std::vector<Use>>& uses) {
    const absl::Status servable = At("pipeline " + Quoted(name), CheckServable(catalog, name));
    if (AwaitsLabels(servable)) {
      std::cout << "not checked: " << servable.message() << '\n';
    } else if (!servable.ok()) {
      faults_.emplace_back(servable.message());
    }
    const auto pipeline = catalog.Build(name);
    if (!servable.ok() || !pipeline.ok()) return;
    for (int s = 0; const v1::Source& source : (*pipeline)->spec().sources()) {
      if ((*pipeline)->sources()[s].dataset) uses[source.dataset()].push_back({name, *pipeline, s});
      ++s;
    }
  }

  absl::StatusOr<Census> ReadAll(const std::string& name, const Dataset& dataset,
                                 std::vector<Use>& uses) const {
    Progress progress(name, dataset.shards().num_records());
    absl::Mutex mu;
    return TakeCensus(dataset, threads_, [&](const Finding& finding) {
      progress.Advance();
      if (!finding.verdict.ok()) return;
      for (Use& use : uses) {
        const absl::Status cause = use.Try(finding);
        if (cause.ok()) continue;
        const absl::MutexLock lock(mu);
        ++use.refused;
        if (finding.record < use.first_record) use.first_cause = cause;
        use.first_record = std::min(use.first_record, finding.record);
      }
    });
  }

  void CheckDataset(const std::string& name, const Dataset& dataset,
                    const std::filesystem::path& base, std::vector<Use> uses) {
    std::optional<LabelMap> label_map;
    if (!dataset.spec().decoder().label_map().empty()) {
      const auto annotations = Annotations::Open(dataset, base);
      if (annotations.ok()) {
        label_map = (*annotations)->label_map;
      } else {
        faults_.push_back(absl::StrCat(name, ": ", annotations.status().message()));
      }
    }
    const int64_t total = dataset.shards().num_records();
    const Stopwatch stopwatch;
    const absl::StatusOr<Census> census = ReadAll(name, dataset, uses);
    if (!census.ok()) {
      faults_.push_back(absl::StrCat(name, ": ", census.status().message()));
      return;
    }
    std::cout << absl::StrFormat("%s: %d records, %.1f MB, in %.1f s; %d bad\n", name, total,
                                 census->bytes / 1e6, stopwatch.Elapsed(), census->bad.size());
    for (const std::string& note : dataset.source().notes) std::cout << "  " << note << '\n';
    std::cout << DescribeCensus(dataset, *census, options_.all_classes,
                                label_map ? &*label_map : nullptr);
    for (const auto& [record, verdict] : census->bad) {
      std::cout << "  bad record " << record << ": " << verdict.message() << '\n';
    }
    if (!census->bad.empty()) {
      faults_.push_back(absl::StrCat(name, ": ", census->bad.size(), " of ", total,
                                     " records are bad; replace them, or set on_error: skip"));
    }
    for (const Use& use : uses) {
      const std::string pipeline =
          absl::StrCat("source ", use.source, " of pipeline ", Quoted(use.pipeline_name));
      std::cout << "  records that " << pipeline << " would refuse: " << use.refused << '\n';
      if (use.refused == 0) continue;
      faults_.push_back(absl::StrCat(
          pipeline, " would refuse ", use.refused, " of the records of ", Quoted(name),
          census->classes.empty() ? ""
                                  : ", whose labels are stored as " + StoredLabelRange(*census),
          "; first ", dataset.shards().Place(use.first_record), ": ", use.first_cause.message()));
    }
    std::cout << std::flush;
  }

  absl::Status Outcome() const {
    return faults_.empty() ? absl::OkStatus() : absl::DataLossError(absl::StrJoin(faults_, "\n"));
  }

  const CheckOptions& options_;
  const int threads_;
  const StorageOptions storage_;
  std::vector<std::string> faults_;
};

absl::Status Check(const CheckOptions& options) {
  const std::string extension = ExtensionOf(options.paths[0]);
  const bool is_config = options.paths.size() == 1 &&
                         (extension == "yaml" || extension == "yml" || extension == "json");
  Checker checker(options);
  return is_config ? checker.CheckConfig() : checker.CheckData();
}

}  // namespace

void AddCheck(CLI::App& app, const CustomOps& custom_ops, absl::Status& status) {
  const auto options = std::make_shared<CheckOptions>();
  options->custom_ops = custom_ops;
  CLI::App& command = *app.add_subcommand(
      "check", "Report on data or a config: records, classes, sizes and faults");
  command
      .add_option("paths", options->paths,
                  "A .yaml or .json config; or shards, a folder or a map file")
      ->required();
  command.add_option("--split", options->split, "Which split of a folder to read");
  command.add_option("--settings", options->settings,
                     "A dataset's keys, such as '{raw_shape: [32, 32, 3]}'");
  command.add_flag("--all-classes", options->all_classes, "Show every class in the histogram");
  AddThreads(command, options->threads);
  AddStorageFlags(command, options->storage);
  command.footer("Examples:\n  ladle check config.yaml\n  ladle check 'imagenet/train-*'");
  command.callback([options, &status] { status = Check(*options); });
}

}  // namespace ladle
