#include "core/tools/import/model_garden_task.h"

namespace ladle {
namespace {

using Kind = ModelGardenTask::Kind;
using Names = Section::Names;

Names SharedKeys() {
  return {"input_path",          "weights",       "tfds_name",
          "tfds_split",          "tfds_data_dir", "file_type",
          "global_batch_size",   "is_training",   "dtype",
          "drop_remainder",      "cache",         "seed",
          "shuffle_buffer_size", "cycle_length",  "decoder"};
}

// These say how tf.data is to go about its work, and mean nothing here.
Names TfDataKeys() {
  return {"block_length",
          "deterministic",
          "sharding",
          "prefetch_buffer_size",
          "ram_budget",
          "autotune_algorithm",
          "trainer_id",
          "tfds_as_supervised",
          "tfds_download",
          "tfds_skip_decoding_feature",
          "enable_tf_data_service",
          "tf_data_service_address",
          "tf_data_service_job_name",
          "enable_round_robin_tf_data_service",
          "enable_shared_tf_data_service_between_parallel_trainers",
          "apply_tf_data_service_before_batching"};
}

// `label_offset` is Ladle's own.
Names ClassificationKeys() {
  return {"is_multilabel",    "aug_crop",         "crop_area_range",  "center_crop_fraction",
          "tf_resize_method", "three_augment",    "color_jitter",     "random_erasing",
          "mixup_and_cutmix", "repeated_augment", "decode_jpeg_only", "image_field_key",
          "label_field_key",  "label_offset",     "aug_rand_hflip",   "aug_type",
          "aug_policy",       "randaug_magnitude"};
}

Names SegmentationKeys() {
  return {"output_size",
          "crop_size",
          "resize_eval_groundtruth",
          "groundtruth_padded_size",
          "aug_scale_min",
          "aug_scale_max",
          "aug_rand_hflip",
          "aug_policy",
          "preserve_aspect_ratio",
          "centered_crop",
          "image_feature",
          "additional_dense_features"};
}

bool Segments(const Section& task) {
  bool segments = task.Child("losses").HasAny({"ignore_label", "top_k_percent_pixels"});
  for (const std::string_view name : kDataBlocks) {
    const Section data = task.Child(name);
    if (data.HasAny({"feature_shape"})) {
      task.Fail(name,
                "video is not supported; Ladle reads image classification, semantic segmentation, "
                "RetinaNet and Mask R-CNN experiments");
    }
    segments |= data.HasAny({"output_size", "crop_size", "resize_eval_groundtruth"});
  }
  return segments;
}

Kind KindOf(const Section& task) {
  if (Segments(task)) return Kind::kSegmentation;
  const Section model = task.Child("model");
  const Section losses = task.Child("losses");
  bool detection = model.HasAny({"anchor", "min_level", "max_level", "detection_generator"}) ||
                   task.HasAny({"annotation_file"});
  bool two_stages =
      model.HasAny({"include_mask", "outer_boxes_scale", "rpn_head", "detection_head",
                    "roi_generator", "roi_sampler", "roi_aligner", "mask_head", "mask_sampler",
                    "mask_roi_aligner"}) ||
      losses.HasAny({"rpn_huber_loss_delta", "frcnn_huber_loss_delta", "mask_weight"});
  for (const std::string_view name : kDataBlocks) {
    const Section data = task.Child(name);
    // Classification has a `decoder` too, which it does not use.
    const Section decoder = data.Child("decoder");
    detection |=
        data.HasAny({"parser"}) || (decoder.Get<std::string>("type") == "label_map_decoder" &&
                                    !data.HasAny(ClassificationKeys()));
    two_stages |= data.HasAny({"num_examples"}) ||
                  data.Child("parser").HasAny({"mask_crop_size", "aug_rand_vflip",
                                               "rpn_match_threshold", "rpn_unmatched_threshold",
                                               "rpn_batch_size_per_im", "rpn_fg_fraction"});
  }
  if (two_stages) return Kind::kMaskRcnn;
  if (!detection) return Kind::kClassification;
  if (!model.HasAny({"head"}) && !losses.HasAny({"focal_loss_alpha", "focal_loss_gamma"})) {
    task.Note("model",
              "no key tells RetinaNet from Mask R-CNN, so batches have no masks; for Mask R-CNN "
              "add `include_mask: true` to the model");
  }
  return Kind::kRetinaNet;
}

}  // namespace

ModelGardenTask ModelGardenTask::Read(const Section& task) {
  const Section model = task.Child("model");
  ModelGardenTask result;
  result.kind = KindOf(task);
  result.num_classes = model.Get<int>("num_classes", {}).value_or(0);
  if (result.segments()) {
    const Section losses = task.Child("losses");
    result.ignore_label = losses.Get<int>("ignore_label").value_or(result.ignore_label);
    if (losses.Get<bool>("gt_is_matting_map").value_or(false)) {
      losses.Fail("gt_is_matting_map", "is not supported: each pixel of a mask holds a class");
    }
    return result;
  }
  result.size = model.GetList<int>("input_size");
  if (result.size.size() == 3 && result.size.back() == 3) result.size.pop_back();
  if (!result.size.empty() && (result.size.size() != 2 || std::ranges::min(result.size) < 1)) {
    model.Fail("input_size", "must be [height, width, 3]");
  }
  if (!result.detects()) return result;

  const bool mask_rcnn = result.kind == Kind::kMaskRcnn;
  result.max_level = model.Get<int>("max_level", {0, 14}).value_or(mask_rcnn ? 6 : 7);
  result.include_mask = model.Get<bool>("include_mask").value_or(mask_rcnn);
  if (result.include_mask && model.Get<double>("outer_boxes_scale").value_or(1) != 1) {
    model.Fail("outer_boxes_scale", "only 1 is supported: each mask covers exactly its box");
  }
  return result;
}

void ModelGardenTask::CheckKeys(const Section& data, const Names& further) const {
  Names own = segments() ? SegmentationKeys() : ClassificationKeys();
  if (detects()) own = {"parser", "num_examples"};
  data.Allow({SharedKeys(), TfDataKeys(), further, own});
}

bool IsOnlyForDataBlocks(std::string_view key) {
  Names keys = ClassificationKeys();
  keys.insert(keys.end(), {"input_path", "weights", "tfds_name", "global_batch_size", "is_training",
                           "drop_remainder", "shuffle_buffer_size", "parser", "data_ratio"});
  return std::ranges::count(keys, key) > 0;
}

bool IsTraining(const Section& data) {
  return data.Get<bool>("is_training").value_or(data.setting().name != "validation_data");
}

}  // namespace ladle
