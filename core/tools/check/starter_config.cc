#include "core/tools/check/starter_config.h"

#include <algorithm>
#include <filesystem>

#include "core/base/status.h"
#include "core/config/yaml.h"
#include "core/config/yaml_printer.h"
#include "core/data/object_layout.h"
#include "core/targets/objects/objects.h"
#include "core/tools/import/absolute_paths.h"

namespace ladle {
namespace {

constexpr std::string_view kDatasetName = "data";

absl::StatusOr<v1::Pipeline> TrainingPipeline(bool keeps_whole_scenes) {
  v1::Pipeline pipeline;
  const std::string text = absl::StrCat(
      "{global_batch_size: 64, sources: [dataset: ", kDatasetName, "], transforms: [",
      keeps_whole_scenes ? "resize_and_crop: {size: 640}" : "random_resized_crop: {size: 224}",
      ", random_flip, normalize: {mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, "
      "57.375]}]}");
  LADLE_RETURN_IF_ERROR(ParseYaml(text, "the starter config", pipeline));
  return pipeline;
}

void SetClasses(const Dataset& dataset, const Census& census, v1::Pipeline& pipeline) {
  v1::Source& source = *pipeline.mutable_sources(0);
  // Hidden test sets have -1 for a label.
  if (census.classes.empty() || census.classes.rbegin()->first < 0) {
    source.set_unlabeled(true);
    return;
  }
  const int64_t stored =
      std::max(census.classes.rbegin()->first + 1, std::ssize(dataset.schema.class_names));
  pipeline.set_num_classes(std::clamp<int64_t>(stored + dataset.spec.label_offset(), 1, INT32_MAX));
  if (census.not_one_label > 0) {
    pipeline.set_is_multilabel(true);
  } else if (census.without_label > 0 || census.classes.contains(-1)) {
    // An empty `labels` selects the records that have one.
    source.mutable_labels();
  }
}

}  // namespace

absl::StatusOr<std::string> StarterConfig(const Dataset& dataset, const Census& census,
                                          int64_t most_objects, int mask_classes) {
  // ImageNet's shards have boxes beside their labels, and are for classification.
  const bool is_detection = mask_classes == 0 && most_objects > 0 && census.classes.empty() &&
                            ObjectLayout(dataset).CheckIsSettled().ok();
  v1::Config config;
  v1::Pipeline& pipeline = (*config.mutable_pipelines())["train"];
  LADLE_ASSIGN_OR_RETURN(pipeline, TrainingPipeline(is_detection || mask_classes > 0));
  if (mask_classes > 0) {
    pipeline.set_num_classes(mask_classes);
    v1::Segmentation& segmentation = *pipeline.mutable_segmentation();
    if (mask_classes > UINT8_MAX) segmentation.set_ignore_label(UINT16_MAX);
  } else if (!is_detection) {
    SetClasses(dataset, census, pipeline);
  } else if (v1::Detection& detection = *pipeline.mutable_detection();
             most_objects > ObjectSlots(detection)) {
    detection.set_max_num_instances(most_objects);
  }
  v1::Dataset& spec = (*config.mutable_datasets())[kDatasetName] = dataset.spec;
  for (const std::string& path : spec.input_path()) {
    if (AsUtf8(path) != path) return Invalid(Quoted(path), " is not UTF-8");
  }
  LADLE_RETURN_IF_ERROR(MakePathsAbsolute(std::filesystem::current_path(), config));
  return PrintYaml(config);
}

}  // namespace ladle
