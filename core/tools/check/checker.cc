#include "core/tools/check/checker.h"

#include <map>
#include <ostream>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/batch/describe.h"
#include "core/batch/read_pattern.h"
#include "core/batch/sample_maker.h"
#include "core/config/yaml.h"
#include "core/data/file_marks.h"
#include "core/data/shard_name.h"
#include "core/formats/formats.h"
#include "core/pipeline/open_questions.h"
#include "core/scheduling/worker_pool.h"
#include "core/storage/listing.h"
#include "core/tools/check/census_report.h"
#include "core/tools/check/mask_census.h"
#include "core/tools/check/max_side_advice.h"
#include "core/tools/check/object_census.h"
#include "core/tools/check/schema_report.h"
#include "core/tools/check/starter_config.h"
#include "core/tools/import/load_catalog.h"

namespace ladle {
namespace {

// The sound records that would end a stream all the same.
struct Refusals {
  void Add(int64_t index, const absl::Status& cause) {
    ++count;
    if (index < first_index) first_cause = cause;
    first_index = std::min(first_index, index);
  }

  std::string DescribeFirst(const Dataset& dataset) const {
    return absl::StrCat("first ", dataset.reader->Place(first_index), ": ", first_cause.message());
  }

  int64_t count = 0;
  int64_t first_index = INT64_MAX;
  absl::Status first_cause = {};
};

// One source of one pipeline.
struct Use {
  absl::Status Try(const Finding& finding) const {
    return TrySample(*pipeline, {.source = source,
                                 .index = finding.index,
                                 .record = finding.record,
                                 .image_size = finding.size});
  }

  std::string pipeline_name;
  std::shared_ptr<const Pipeline> pipeline;
  int source = 0;
  Refusals refused = {};
};

// All that is gathered from one dataset's records besides its Census.
struct Trials {
  std::vector<Use> uses;
  ObjectCensus objects;
  // Where no pipeline says what is read, the records that one with `detection` would refuse.
  Refusals faulty_objects = {};
  // Null unless the dataset has masks of classes. Their faults are gathered likewise.
  std::unique_ptr<MaskCensus> masks = nullptr;
  Refusals faulty_masks = {};
};

std::unique_ptr<MaskCensus> MaskCensusOf(const Dataset& dataset, const std::vector<Use>& uses) {
  for (const Use& use : uses) {
    const v1::Pipeline& spec = use.pipeline->spec();
    if (!spec.has_segmentation() || spec.sources(use.source).unlabeled()) continue;
    return std::make_unique<MaskCensus>(dataset, spec.segmentation().ignore_label());
  }
  return IsForSegmentation(dataset) ? std::make_unique<MaskCensus>(dataset, UINT8_MAX) : nullptr;
}

// What of the data bears on the usual causes of a refusal.
std::string Background(const Use& use, const Census& census, const ObjectCensus& objects) {
  if (use.pipeline->spec().has_detection()) {
    return absl::StrCat(", which hold up to ", objects.most(), " objects");
  }
  return census.classes.empty() ? "" : ", whose labels are stored as " + StoredLabelRange(census);
}

// The shell turns a glob into a list, which would pass for a deliberate choice of shards. So the
// sets that the listed shards belong to are checked as they lie.
absl::Status CheckSetsAreWhole(const std::vector<std::string>& paths) {
  std::set<std::pair<std::string_view, std::string>> sets;
  for (const std::string& path : paths) {
    if (const auto name = NumberedName::Parse(NameOf(path))) {
      sets.emplace(FolderOf(path), absl::StrCat(name->before, "*", name->after));
    }
  }
  for (const auto& [folder, glob] : sets) {
    v1::Dataset spec;
    spec.add_input_path(glob);
    absl::Status whole = ExpandInputPath(spec, folder, Storage()).status();
    if (absl::IsDataLoss(whole)) return whole;
  }
  return absl::OkStatus();
}

bool IsConfig(const std::string& path) {
  const std::string extension = ExtensionOf(path);
  if (extension != "yaml" && extension != "yml" && extension != "json") return false;
  // COCO's and YOLO's files are named like configs.
  const std::string start = StartOf(path, Storage()).value_or("");
  return extension == "json" ? !IsCocoJson(start) : !IsYoloYaml(start);
}

// Prints what it finds, and gathers a line for each kind of fault.
class Checker {
 public:
  Checker(const CheckOptions& options, std::ostream& out, StartProgress start_progress)
      : options_(options),
        out_(out),
        start_progress_(start_progress),
        threads_(options.threads > 0 ? options.threads : WorkerPool::DefaultThreads()),
        storage_(Storage::ForWorkers(options.storage, threads_)) {}

  absl::Status CheckData() {
    v1::Dataset spec;
    LADLE_RETURN_IF_ERROR(ParseYaml(options_.settings, "--settings", spec));
    spec.mutable_input_path()->Assign(options_.paths.begin(), options_.paths.end());
    if (!options_.split.empty()) spec.set_split(options_.split);
    LADLE_ASSIGN_OR_RETURN(const OpenedDataset opened, OpenedDataset::Open(spec, "", storage_, {}));
    const size_t others = options_.paths.size() - 1;
    if (const absl::Status whole =
            others > 0 ? CheckSetsAreWhole(options_.paths) : absl::OkStatus();
        !whole.ok()) {
      faults_.emplace_back(whole.message());
    }
    Trials trials = {{}, ObjectCensus(*opened.records)};
    const std::optional<Census> census =
        CheckDataset(options_.paths[0] + (others > 0 ? absl::StrCat(" and ", others, " more") : ""),
                     *opened.images, trials);
    if (opened.records->file_type == v1::Dataset::FILE_TYPE_IMAGE_FOLDER) {
      const std::optional<UnreadFile> unread = FindUnreadFile(options_.paths[0], storage_);
      if (unread) out_ << "  passed over: " << unread->description << '\n';
    }
    // While a question is open, a stream would refuse the config. The fault says what it lacks.
    if (!census || census->sizes.empty() || !CheckNoQuestionIsOpen(*opened.records).ok()) {
      return Outcome();
    }
    const absl::StatusOr<std::string> config =
        StarterConfig(*opened.records, *census, trials.objects.most(),
                      trials.masks == nullptr ? 0 : trials.masks->num_classes());
    if (config.ok()) {
      out_ << "\n# A config to start from:\n" << *config;
    } else {
      out_ << "  no config can name this data: " << config.status().message() << '\n';
    }
    return Outcome();
  }

  absl::Status CheckConfig() {
    if (!options_.split.empty() || !options_.settings.empty()) {
      return Invalid("--split and --settings are for paths of data; a config has its own");
    }
    const auto loaded = LoadCatalog(options_.paths[0], storage_, options_.custom_ops);
    LADLE_RETURN_IF_ERROR(loaded.status());
    const std::unique_ptr<Catalog>& catalog = *loaded;
    catalog->OpenDatasets();
    std::map<std::string, std::vector<Use>> uses;
    for (const std::string& name : catalog->PipelineNames()) AddUses(*catalog, name, uses);
    for (const std::string& name : catalog->DatasetNames()) {
      const auto dataset = catalog->FindOpened(name);
      if (dataset.ok()) {
        Trials trials = {std::move(uses[name]), ObjectCensus(*dataset->records)};
        CheckDataset(name, *dataset->images, trials);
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
      out_ << "not checked: " << servable.message() << '\n';
    } else if (!servable.ok()) {
      faults_.emplace_back(servable.message());
    }
    const auto pipeline = catalog.Build(name);
    if (!servable.ok() || !pipeline.ok()) return;
    if (const absl::Status open = CheckNoQuestionIsOpen(**pipeline); !open.ok())
      faults_.emplace_back(open.message());
    for (const std::string& advice : ReadingAdvice(**pipeline, storage_.cache)) {
      out_ << "pipeline " << Quoted(name) << ": " << advice << '\n';
    }
    for (int s = 0; const v1::Source& source : (*pipeline)->spec().sources()) {
      if ((*pipeline)->sources()[s].dataset) uses[source.dataset()].push_back({name, *pipeline, s});
      ++s;
    }
  }

  absl::StatusOr<Census> ReadAll(const std::string& name, const ImageLoader& images,
                                 Trials& trials) const {
    const std::function<void()> advance = start_progress_(name, images.dataset().num_records());
    absl::Mutex mu;
    return TakeCensus(images, threads_, [&](const Finding& finding) {
      advance();
      if (!finding.verdict.ok()) return;
      const auto note = [&](Refusals& refusals, const absl::Status& cause) {
        if (cause.ok()) return;
        const absl::MutexLock lock(mu);
        refusals.Add(finding.index, cause);
      };
      const absl::Status objects = trials.objects.Count(finding);
      if (trials.uses.empty())
        note(trials.faulty_objects, objects.ok() ? trials.objects.CheckMasks(finding) : objects);
      if (trials.masks != nullptr) note(trials.faulty_masks, trials.masks->Count(finding));
      for (Use& use : trials.uses) note(use.refused, use.Try(finding));
    });
  }

  // The result is empty if the records could not be read to their end.
  std::optional<Census> CheckDataset(const std::string& name, const ImageLoader& images,
                                     Trials& trials) {
    const Dataset& dataset = images.dataset();
    const std::optional<LabelMap>& label_map = dataset.schema.label_map;
    const int64_t total = dataset.num_records();
    const Stopwatch stopwatch;
    if (const absl::Status open = CheckNoQuestionIsOpen(dataset); !open.ok() && trials.uses.empty())
      faults_.emplace_back(open.message());
    trials.masks = MaskCensusOf(dataset, trials.uses);
    absl::StatusOr<Census> census = ReadAll(name, images, trials);
    if (!census.ok()) {
      faults_.push_back(absl::StrCat(name, ": ", census.status().message()));
      return std::nullopt;
    }
    out_ << absl::StrFormat("%s: %d records, %.1f MB, in %.1f s; %d bad\n", name, total,
                            census->bytes / 1e6, stopwatch.Elapsed(), census->bad.size());
    out_ << DescribeSchema(dataset);
    const Declarations& declared = dataset.reader->declarations();
    for (const std::string& note : declared.notes) out_ << "  " << note << '\n';
    for (const std::string& warning : declared.warnings) out_ << "  " << warning << '\n';
    out_ << DescribeCensus(dataset, *census, options_.all_classes,
                           !trials.objects.empty() || trials.masks != nullptr)
         << trials.objects.Describe(label_map ? &*label_map : nullptr, options_.all_classes);
    if (trials.masks != nullptr) ReportMasks(name, dataset, trials);
    std::vector<const Pipeline::Source*> sources;
    sources.reserve(trials.uses.size());
    for (const Use& use : trials.uses) sources.push_back(&use.pipeline->sources()[use.source]);
    out_ << AdviseMaxSide(dataset, *census, sources);
    for (const auto& [index, verdict] : census->bad) {
      out_ << "  bad record " << index << ": " << verdict.message() << '\n';
    }
    if (!census->bad.empty()) {
      faults_.push_back(absl::StrCat(name, ": ", census->bad.size(), " of ", total,
                                     " records are bad; replace them, or set on_error: skip"));
    }
    if (const Refusals& faulty = trials.faulty_objects; faulty.count > 0) {
      faults_.push_back(absl::StrCat(name, ": ", faulty.count, " of ", total,
                                     " records have objects that `detection` would refuse; ",
                                     faulty.DescribeFirst(dataset)));
    }
    for (const Use& use : trials.uses) {
      const std::string pipeline =
          absl::StrCat("source ", use.source, " of pipeline ", Quoted(use.pipeline_name));
      out_ << "  records that " << pipeline << " would refuse: " << use.refused.count << '\n';
      if (use.refused.count == 0) continue;
      faults_.push_back(absl::StrCat(
          pipeline, " would refuse ", use.refused.count, " of the records of ", Quoted(name),
          Background(use, *census, trials.objects), "; ", use.refused.DescribeFirst(dataset)));
    }
    out_ << std::flush;
    return *std::move(census);
  }

  void ReportMasks(const std::string& name, const Dataset& dataset, const Trials& trials) {
    out_ << trials.masks->Describe(options_.all_classes);
    // The pipelines that read the masks report their faults themselves.
    if (!trials.uses.empty()) return;
    if (const absl::Status settings = At(name, trials.masks->status()); !settings.ok()) {
      faults_.emplace_back(settings.message());
    }
    if (const Refusals& faulty = trials.faulty_masks; faulty.count > 0) {
      faults_.push_back(absl::StrCat(name, ": ", faulty.count, " of ", dataset.num_records(),
                                     " records have masks that `segmentation` would refuse; ",
                                     faulty.DescribeFirst(dataset)));
    }
  }

  absl::Status Outcome() const {
    return faults_.empty() ? absl::OkStatus() : absl::DataLossError(absl::StrJoin(faults_, "\n"));
  }

  const CheckOptions& options_;
  std::ostream& out_;
  const StartProgress start_progress_;
  const int threads_;
  const Storage storage_;
  std::vector<std::string> faults_;
};

}  // namespace

absl::Status Check(const CheckOptions& options, std::ostream& out, StartProgress start_progress) {
  Checker checker(options, out, start_progress);
  return options.paths.size() == 1 && IsConfig(options.paths[0]) ? checker.CheckConfig()
                                                                 : checker.CheckData();
}

}  // namespace ladle
