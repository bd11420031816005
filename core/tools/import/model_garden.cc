#include "core/tools/import/model_garden.h"

#include <ranges>

#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/sampling/apportion.h"
#include "core/tools/import/model_garden_datasets.h"
#include "core/tools/import/model_garden_ops.h"
#include "google/protobuf/util/message_differencer.h"

namespace ladle {
namespace {

using Datasets = std::vector<WeightedDataset>;

// Other keys are passed over, so misspelt or misplaced data settings would go unnoticed.
void CheckNoStrayData(const Section& section, const Section::Names& expected) {
  for (const Setting* entry : section.Entries()) {
    if (IsOnlyForDataBlocks(entry->name)) {
      return section.Fail(entry->Error("belongs inside train_data or validation_data; indent it"));
    }
    if (entry->kind != Setting::Kind::kSection || std::ranges::count(expected, entry->name) > 0) {
      continue;
    }
    const Section inner = section.Enter(*entry);
    if (inner.Given("input_path") != nullptr || inner.Given("tfds_name") != nullptr ||
        entry->name.ends_with("_data")) {
      return section.Fail(
          entry->Error("data is read only from task.train_data, its pseudo_label_data, and "
                       "task.validation_data; rename, move or remove this block"));
    }
  }
}

void CheckComplete(const Section& section, const ModelGardenTask& task) {
  std::vector<std::string> missing;
  const auto require = [&](bool present, const Section& holder, std::string_view name) {
    const std::string path = holder.setting().Path();
    if (!present) missing.push_back(absl::StrCat(path, path.empty() ? "" : ".", name));
  };
  const auto require_files = [&](const Section& data) {
    require(data.Given("input_path") != nullptr || data.Given("tfds_name") != nullptr, data,
            "input_path");
  };
  bool any = false;
  bool needs_classes = false;
  for (const std::string_view name : kDataBlocks) {
    const Section data = section.Child(name);
    if (!data.exists()) continue;
    any = true;
    task.CheckKeys(data, {kPseudoLabelData});
    require_files(data);
    require(data.Get<int>("global_batch_size", {0, kMaxGlobalBatchSize}).value_or(0) > 0, data,
            "global_batch_size");
    require(!task.segments() || !data.GetList<int>("output_size").empty(), data, "output_size");
    if (const Section pseudo = data.Child(kPseudoLabelData); pseudo.exists() && IsTraining(data)) {
      task.CheckKeys(pseudo, {"data_ratio"});
      require_files(pseudo);
    }
    needs_classes |= data.Given("mixup_and_cutmix") != nullptr ||
                     data.Get<bool>("is_multilabel").value_or(false);
  }
  require(any, section, "train_data");
  require(!task.size.empty() || task.segments(), section, "model.input_size");
  require(task.num_classes > 0 || !needs_classes, section, "model.num_classes");
  if (missing.empty()) return;
  section.Fail(Invalid(section.setting().origin, ": missing ", absl::StrJoin(missing, ", "),
                       ". Model Garden takes what a file omits from the registered experiment and "
                       "from flags; add it here, or use the params.yaml that a run saves in its "
                       "model_dir"));
}

// All that a data block says about its samples and batches.
v1::Pipeline ReadParsing(const ModelGardenTask& task, const Section& data, const Section& train) {
  v1::Pipeline pipeline;
  const std::string_view dtype = data.Choice("dtype", {"float32", "float16", "bfloat16"})
                                     .value_or(task.detects() ? "bfloat16" : "float32");
  pipeline.set_dtype(dtype == "float32"   ? v1::DATA_TYPE_FLOAT32
                     : dtype == "float16" ? v1::DATA_TYPE_FLOAT16
                                          : v1::DATA_TYPE_BFLOAT16);
  pipeline.set_is_multilabel(data.Get<bool>("is_multilabel").value_or(false) ||
                             train.Get<bool>("is_multilabel").value_or(false));
  AddModelGardenOps(task, data, pipeline);
  return pipeline;
}

// `target` is a pipeline or a source. Values below 1 leave the choice to tf.data.
template <typename Target>
void SetOrder(const Section& data, Target& target) {
  target.set_shuffle_buffer_size(std::max(data.Get<int>("shuffle_buffer_size").value_or(0), 0));
  target.set_cycle_length(std::max(data.Get<int>("cycle_length").value_or(0), 0));
}

// Each weight over the first that is not 0, as `data_ratio` has it.
std::vector<double> Ratios(const Section& data, const Datasets& datasets) {
  std::vector<double> ratios;
  double unit = 0;
  for (const WeightedDataset& each : datasets) {
    if (unit == 0) unit = each.weight;
    ratios.push_back(each.weight == 0 ? 0 : each.weight / unit);
    if (ratios.back() > kMaxDataRatio) data.Fail("weights", "one is over a million times another");
  }
  return ratios;
}

// Gives `rows` to the sources from `first` on, by their weights.
void ShareRows(const Section& data, const Datasets& datasets, int rows, int first,
               v1::Pipeline& pipeline) {
  const std::vector<double> ratios = Ratios(data, datasets);
  if (data.failed()) return;
  const std::vector<int> shares = Apportion(rows, ratios);
  for (size_t i = 0; i < shares.size(); ++i) {
    if (shares[i] == 0 && ratios[i] > 0 && rows > 0) {
      data.Fail("weights", absl::StrCat(Quoted(datasets[i].name), " gets none of ", rows,
                                        " rows; raise its weight or global_batch_size"));
    }
    pipeline.mutable_sources(first + i)->set_rows(shares[i]);
  }
}

// Rows of the batch that are pseudo-labeled. A negative ratio leaves that to global_batch_size.
int PseudoRows(const Section& pseudo, double ratio, int batch_size) {
  if (ratio < 0) {
    const auto rows = pseudo.Get<int>("global_batch_size", {0, 1.0 * batch_size});
    if (!rows) pseudo.Fail("data_ratio", "is negative, so this block needs a global_batch_size");
    return rows.value_or(0);
  }
  const std::vector<int> rows = Apportion(batch_size, {1, ratio});
  if (ratio > 0 && std::ranges::min(rows) == 0) {
    pseudo.Fail(
        "data_ratio",
        absl::StrCat("leaves no ", rows[0] == 0 ? "labeled" : "pseudo-labeled",
                     " row in a batch of ", batch_size, "; change it or raise global_batch_size"));
  }
  return rows[1];
}

template <typename Ops>
bool SameOps(const Ops& a, const Ops& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) {
    return google::protobuf::util::MessageDifferencer::Equals(x, y);
  });
}

void CheckSameBatch(const Section& pseudo, const v1::Pipeline& own, const v1::Pipeline& parent) {
  const auto check = [&](bool same, std::string_view name, std::string_view what) {
    if (same) return;
    pseudo.Fail(name, absl::StrCat("labeled and pseudo-labeled rows share a batch, so ", what,
                                   " cannot differ from the parent's; remove it here"));
  };
  check(own.dtype() == parent.dtype(), "dtype", "this");
  check(own.is_multilabel() == parent.is_multilabel(), "is_multilabel", "this");
  check(SameOps(own.batch_transforms(), parent.batch_transforms()), "mixup_and_cutmix", "this");
  check(own.detection().SerializeAsString() == parent.detection().SerializeAsString(), "parser",
        "max_num_instances, mask_crop_size or skip_crowd_during_training");
}

class Importer {
 public:
  explicit Importer(const Section& section)
      : task_(ModelGardenTask::Read(section)),
        section_(section),
        train_(section.Child("train_data")) {}

  v1::Config Run() {
    CheckComplete(section_, task_);
    for (const std::string_view name : kDataBlocks) {
      if (const Section data = section_.Child(name); data.exists()) {
        (*config_.mutable_pipelines())[name] = ReadPipeline(data);
      }
    }
    return config_;
  }

 private:
  Datasets AddSources(const Section& data, const Section& parent, v1::Pipeline& pipeline) {
    Datasets datasets = ReadModelGardenDatasets(task_, data, parent);
    for (WeightedDataset& each : datasets) {
      // Both blocks may have pseudo_label_data.
      if (config_.datasets().contains(each.name)) each.name = "validation_data." + each.name;
      (*config_.mutable_datasets())[each.name] = each.dataset;
      pipeline.add_sources()->set_dataset(each.name);
    }
    return datasets;
  }

  v1::Pipeline ReadPipeline(const Section& data) {
    v1::Pipeline pipeline = ReadParsing(task_, data, train_);
    pipeline.set_global_batch_size(data.Get<int>("global_batch_size").value_or(0));
    pipeline.set_num_classes(task_.num_classes);
    pipeline.set_seed(data.Get<uint64_t>("seed").value_or(0));
    const Datasets datasets = AddSources(data, train_, pipeline);
    const bool drop_remainder = data.Get<bool>("drop_remainder").value_or(false);
    if (!IsTraining(data)) {
      pipeline.set_is_training(false);
      pipeline.set_drop_remainder(drop_remainder);
      if (!pipeline.batch_transforms().empty()) {
        data.Fail("mixup_and_cutmix", "is only for training; remove it here");
      }
      return pipeline;
    }
    SetOrder(data, pipeline);
    if (const Section pseudo = data.Child(kPseudoLabelData); pseudo.exists()) {
      AddPseudoLabeled(pseudo, data, datasets, pipeline);
    } else if (datasets.size() > 1) {
      for (int i = 0; const double ratio : Ratios(data, datasets)) {
        pipeline.mutable_sources(i++)->set_data_ratio(ratio);
      }
    }
    return pipeline;
  }

  void AddPseudoLabeled(const Section& pseudo, const Section& parent, const Datasets& labeled,
                        v1::Pipeline& pipeline) {
    const v1::Pipeline own = ReadParsing(task_, pseudo.Over(parent), pseudo);
    CheckSameBatch(pseudo, own, pipeline);
    // A saved config has this null whether or not anyone chose it.
    if (pseudo.Find("aug_type") != nullptr && pseudo.Given("aug_type") == nullptr &&
        own.transforms_size() < pipeline.transforms_size() && parent.Given("aug_type") != nullptr) {
      pseudo.Note("aug_type", "null turns the policy off for these rows; omit it to inherit it");
    }
    const int first = pipeline.sources_size();
    const Datasets datasets = AddSources(pseudo, parent, pipeline);
    for (v1::Source& source : *pipeline.mutable_sources() | std::views::drop(first)) {
      if (!SameOps(own.transforms(), pipeline.transforms())) {
        *source.mutable_transforms() = own.transforms();
      }
      if (own.repeats() != pipeline.repeats()) source.set_repeats(std::max(own.repeats(), 1));
      SetOrder(pseudo, source);
      if (const auto seed = pseudo.Get<uint64_t>("seed")) source.set_seed(*seed);
    }
    if (pseudo.Find("data_ratio") != nullptr && pseudo.Given("data_ratio") == nullptr) {
      pseudo.Fail("data_ratio", "has no value; give it a number, or remove it");
    }
    const double ratio =
        pseudo.Get<double>("data_ratio", {-kMaxDataRatio, kMaxDataRatio}).value_or(1);
    const int rows = PseudoRows(pseudo, ratio, pipeline.global_batch_size());
    if (pseudo.failed()) return;
    // A ratio, where one says it all, lets a trainer override global_batch_size.
    if (pipeline.sources_size() == 2 && ratio >= 0) {
      return pipeline.mutable_sources(1)->set_data_ratio(ratio);
    }
    ShareRows(parent, labeled, pipeline.global_batch_size() - rows, 0, pipeline);
    ShareRows(pseudo, datasets, rows, first, pipeline);
  }

  const ModelGardenTask task_;
  const Section section_;
  const Section train_;
  v1::Config config_;
};

}  // namespace

bool IsModelGardenExperiment(const Setting& root) {
  Findings unused;
  const Section top(root, Section::Rules::kYaml, unused);
  return top.HasAny({"task", "trainer", "runtime", kDataBlocks[0], kDataBlocks[1]}) &&
         !top.HasAny({"datasets", "pipelines"});
}

v1::Config ImportModelGarden(const Setting& root, Findings& findings) {
  const Section top(root, Section::Rules::kYaml, findings);
  // A file may hold just the task's settings.
  const Section inner = top.Child("task");
  if (inner.exists()) CheckNoStrayData(top, {"task"});
  const Section task = inner.exists() ? inner : top;
  CheckNoStrayData(task, {kDataBlocks[0], kDataBlocks[1]});
  return Importer(task).Run();
}

}  // namespace ladle
