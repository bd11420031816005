#include "core/tools/import/model_garden_ops.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/ops/make_op.h"

namespace ladle {
namespace {

constexpr std::array kMean = {123.675, 116.28, 103.53};
constexpr std::array kStd = {58.395, 57.12, 57.375};
constexpr double kCenterCropFraction = 0.875;
// RandAugment's own default, which the legacy `aug_policy` never replaced by the config's 10.
constexpr double kLegacyTranslateConst = 100;

void AddNormalize(v1::Pipeline& pipeline) {
  v1::Normalize& op = *pipeline.add_transforms()->mutable_normalize();
  op.mutable_mean()->Assign(kMean.begin(), kMean.end());
  op.mutable_std()->Assign(kStd.begin(), kStd.end());
}

// The ops have the same parameters and defaults as the blocks. Checking them here gives a line.
template <typename Spec>
void ReadOp(const Section& block, Spec& spec) {
  block.ReadInto(spec);
  const OpResources none;
  OpContext context(none, {});
  Normalization unused;
  const OpOrError op = FindImageOp(spec)->make(spec, context, unused);
  if (!op.ok()) block.Fail("", op.status().message());
}

// Returns whether it chooses one.
bool AddAugType(const Section& aug_type, v1::Pipeline& pipeline) {
  aug_type.Allow({{"type", "randaug", "autoaug", "ssd_random_crop"}});
  if (aug_type.Find("type") == nullptr && !aug_type.Entries().empty()) {
    aug_type.Fail("type", "type is missing; add `type: randaug` or `type: autoaug`");
  }
  const auto type = aug_type.Choice("type", {"randaug", "autoaug"});
  if (type == "randaug") {
    ReadOp(aug_type.Child("randaug"), *pipeline.add_transforms()->mutable_rand_augment());
  } else if (type == "autoaug") {
    ReadOp(aug_type.Child("autoaug"), *pipeline.add_transforms()->mutable_auto_augment());
  }
  return type.has_value();
}

// `aug_type` wins over the legacy fields, unless it is only inherited and they are not.
void AddPolicy(const Section& data, v1::Pipeline& pipeline) {
  const Section own = data.Enter(data.setting());
  const bool legacy_wins = own.Given("aug_policy") != nullptr && own.Given("aug_type") == nullptr;
  if (!legacy_wins && AddAugType(data.Child("aug_type"), pipeline)) return;
  const auto policy = data.Choice("aug_policy", {"randaug", "autoaug"});
  if (policy == "autoaug") {
    pipeline.add_transforms()->mutable_auto_augment();
  } else if (policy == "randaug") {
    v1::RandAugment& op = *pipeline.add_transforms()->mutable_rand_augment();
    op.set_magnitude(data.Get<double>("randaug_magnitude", {0, 100}).value_or(10));
    op.set_translate_const(kLegacyTranslateConst);
  }
}

// tf.image.resize does not antialias. Its `nearest` is Pillow's, not OpenCV's.
template <typename Op>
void SetResizing(const ModelGardenTask& task, const Section& data, Op& op) {
  op.mutable_size()->Assign(task.size.begin(), task.size.end());
  const auto method = data.Choice("tf_resize_method", {"bilinear", "nearest", "bicubic"});
  op.set_antialias(method == "nearest");
  if (method == "nearest") op.add_interpolation(v1::INTERPOLATION_NEAREST);
  if (method == "bicubic") op.add_interpolation(v1::INTERPOLATION_CUBIC);
}

bool Crops(const Section& data) {
  return data.Get<bool>("aug_crop").value_or(data.Find("aug_crop") == nullptr);
}

void AddClassificationTraining(const ModelGardenTask& task, const Section& data,
                               v1::Pipeline& pipeline) {
  pipeline.set_repeats(data.Get<int>("repeated_augment", {1, 1024}).value_or(0));
  if (Crops(data)) {
    v1::RandomResizedCrop& op = *pipeline.add_transforms()->mutable_random_resized_crop();
    SetResizing(task, data, op);
    op.set_variant(v1::RandomResizedCrop::VARIANT_MODEL_GARDEN);
    const std::vector<double> area = data.GetList<double>("crop_area_range");
    if (!area.empty() &&
        !(area.size() == 2 && 0 <= area[0] && area[0] <= area[1] && area[1] <= 1)) {
      data.Fail("crop_area_range", "must be [low, high], from 0 to 1");
    }
    op.mutable_scale()->Assign(area.begin(), area.end());
  } else {
    SetResizing(task, data, *pipeline.add_transforms()->mutable_resize());
  }
  if (data.Get<bool>("aug_rand_hflip").value_or(true)) {
    pipeline.add_transforms()->mutable_random_flip();
  }
  if (const double strength = data.Get<double>("color_jitter", {}).value_or(0); strength > 0) {
    pipeline.add_transforms()->mutable_color_jitter()->set_strength(strength);
  }
  AddPolicy(data, pipeline);
  if (data.Get<bool>("three_augment").value_or(false)) {
    pipeline.add_transforms()->mutable_three_augment();
  }
  AddNormalize(pipeline);
  if (const Section erasing = data.Child("random_erasing"); erasing.exists()) {
    ReadOp(erasing, *pipeline.add_transforms()->mutable_random_erasing());
  }
}

void AddClassification(const ModelGardenTask& task, const Section& data, bool is_training,
                       v1::Pipeline& pipeline) {
  if (const Section mixing = data.Child("mixup_and_cutmix"); mixing.exists()) {
    mixing.ReadInto(*pipeline.add_batch_transforms()->mutable_mixup_and_cutmix());
  }
  if (is_training) return AddClassificationTraining(task, data, pipeline);
  if (Crops(data)) {
    pipeline.add_transforms()->mutable_center_crop()->set_fraction(
        data.Get<double>("center_crop_fraction", Range::Above(0, 1)).value_or(kCenterCropFraction));
  }
  SetResizing(task, data, *pipeline.add_transforms()->mutable_resize());
  AddNormalize(pipeline);
}

void CheckParser(const Section& parser) {
  // The last list is for matching anchors, which is the trainer's work.
  parser.Allow({{"num_channels", "aug_rand_hflip", "aug_rand_vflip", "aug_rand_jpeg", "aug_type",
                 "aug_policy", "aug_scale_min", "aug_scale_max", "skip_crowd_during_training",
                 "max_num_instances", "mask_crop_size", "pad", "keep_aspect_ratio"},
                {"match_threshold", "unmatched_threshold", "rpn_match_threshold",
                 "rpn_unmatched_threshold", "rpn_batch_size_per_im", "rpn_fg_fraction"}});
  if (parser.Get<int>("num_channels").value_or(3) != 3) {
    parser.Fail("num_channels", "only 3 is supported");
  }
  if (parser.Given("aug_policy") != nullptr) {
    parser.Note("aug_policy", "has no effect, here or in Model Garden; use aug_type");
  }
}

void AddDetectionAugmentation(const Section& parser, v1::Pipeline& pipeline) {
  if (parser.Given("aug_rand_jpeg") != nullptr) {
    parser.Fail("aug_rand_jpeg", "is not supported; remove it to train without JPEG noise");
  }
  AddAugType(parser.Child("aug_type"), pipeline);
  if (parser.Get<bool>("aug_rand_hflip").value_or(false)) {
    pipeline.add_transforms()->mutable_random_flip();
  }
  if (parser.Get<bool>("aug_rand_vflip").value_or(false)) {
    pipeline.add_transforms()->mutable_random_vertical_flip();
  }
}

// The bilinear scale jitter of detection and segmentation. `settings` has its range for training.
v1::ResizeAndCrop& AddResizeAndCrop(const std::vector<int>& size, const Section& settings,
                                    bool is_training, v1::Pipeline& pipeline) {
  v1::ResizeAndCrop& op = *pipeline.add_transforms()->mutable_resize_and_crop();
  op.mutable_size()->Assign(size.begin(), size.end());
  op.set_antialias(false);
  if (!is_training) return op;
  const double low = settings.Get<double>("aug_scale_min", Range::Above(0)).value_or(1);
  const double high = settings.Get<double>("aug_scale_max", Range::Above(0)).value_or(1);
  if (low > high) settings.Fail("aug_scale_min", "must not be above aug_scale_max");
  if (low != 1 || high != 1) {
    op.add_scale(low);
    op.add_scale(high);
  }
  return op;
}

void AddDetection(const ModelGardenTask& task, const Section& parser, bool is_training,
                  v1::Pipeline& pipeline) {
  CheckParser(parser);
  v1::Detection& detection = *pipeline.mutable_detection();
  // Stating the limit consents to dropping objects, so Model Garden's default is not carried over.
  if (const auto limit = parser.Get<int>("max_num_instances", {1})) {
    detection.set_max_num_instances(*limit);
  }
  if (task.include_mask) {
    detection.set_include_mask(true);
    detection.set_mask_crop_size(parser.Get<int>("mask_crop_size", {1}).value_or(112));
  }
  if (is_training) {
    detection.set_skip_crowd(parser.Get<bool>("skip_crowd_during_training").value_or(true));
    AddDetectionAugmentation(parser, pipeline);
  } else {
    detection.set_source_coordinates(true);
    detection.set_integer_source_id(true);
  }

  v1::ResizeAndCrop& op = AddResizeAndCrop(task.size, parser, is_training, pipeline);
  if (!parser.Get<bool>("keep_aspect_ratio").value_or(true)) op.set_keep_aspect_ratio(false);
  if (parser.Get<bool>("pad").value_or(true)) {
    pipeline.add_transforms()->mutable_pad_to_size()->set_multiple(1 << task.max_level);
  }
  AddNormalize(pipeline);
}

// Empty if it is not given.
std::vector<int> ReadSize(const Section& data, std::string_view name) {
  std::vector<int> size = data.GetList<int>(name);
  if (size.empty() || (size.size() == 2 && std::ranges::min(size) > 0)) return size;
  data.Fail(name, "must be [height, width]");
  return {};
}

void AddImageFeature(const Section& feature, v1::ResizeAndCrop& padder, v1::Pipeline& pipeline) {
  feature.Allow({{"feature_name", "num_channels", "mean", "stddev"}});
  if (feature.Get<int>("num_channels").value_or(3) != 3) {
    feature.Fail("num_channels", "only 3 is supported");
  }
  AddNormalize(pipeline);
  v1::Normalize& op = *pipeline.mutable_transforms()->rbegin()->mutable_normalize();
  if (const auto mean = feature.GetList<double>("mean"); !mean.empty()) {
    op.mutable_mean()->Assign(mean.begin(), mean.end());
    // Model Garden pads after normalising, with zeros.
    for (const double level : mean) padder.add_fill(std::lround(std::clamp(level, 0.0, 255.0)));
  }
  if (const auto deviation = feature.GetList<double>("stddev"); !deviation.empty()) {
    op.mutable_std()->Assign(deviation.begin(), deviation.end());
  }
}

void AddSegmentation(const ModelGardenTask& task, const Section& data, bool is_training,
                     v1::Pipeline& pipeline) {
  if (data.Get<bool>("centered_crop").value_or(false)) {
    data.Fail("centered_crop", "is not supported; remove it to pad at the bottom and right");
  }
  if (const Setting* more = data.Given("additional_dense_features");
      more && !more->Items().empty()) {
    data.Fail("additional_dense_features", "are not supported: an image has three channels");
  }
  if (data.Given("aug_policy") != nullptr) {
    data.Note("aug_policy", "has no effect, here or in Model Garden");
  }
  v1::Segmentation& segmentation = *pipeline.mutable_segmentation();
  segmentation.set_ignore_label(task.ignore_label);
  const std::vector<int> size = ReadSize(data, "output_size");
  const std::vector<int> crop = is_training ? ReadSize(data, "crop_size") : std::vector<int>();
  const bool stretches = !data.Get<bool>("preserve_aspect_ratio").value_or(true);
  if (stretches || !crop.empty()) {
    v1::Resize& op = *pipeline.add_transforms()->mutable_resize();
    op.mutable_size()->Assign(size.begin(), size.end());
    op.set_antialias(false);
  }
  if (!crop.empty()) {
    pipeline.add_transforms()->mutable_random_crop()->mutable_size()->Assign(crop.begin(),
                                                                             crop.end());
  }
  if (is_training && data.Get<bool>("aug_rand_hflip").value_or(true)) {
    pipeline.add_transforms()->mutable_random_flip();
  }
  v1::ResizeAndCrop& op = AddResizeAndCrop(crop.empty() ? size : crop, data, is_training, pipeline);
  AddImageFeature(data.Child("image_feature"), op, pipeline);
  // Model Garden stretches the mask along with the image, whatever this says.
  if (is_training || stretches || data.Get<bool>("resize_eval_groundtruth").value_or(true)) return;
  const std::vector<int> padded = ReadSize(data, "groundtruth_padded_size");
  if (padded.empty()) data.Fail("resize_eval_groundtruth", "false needs groundtruth_padded_size");
  segmentation.mutable_groundtruth_padded_size()->Assign(padded.begin(), padded.end());
}

}  // namespace

void AddModelGardenOps(const ModelGardenTask& task, const Section& data, v1::Pipeline& pipeline) {
  const bool is_training = IsTraining(data);
  if (task.detects()) return AddDetection(task, data.Child("parser"), is_training, pipeline);
  if (task.segments()) return AddSegmentation(task, data, is_training, pipeline);
  AddClassification(task, data, is_training, pipeline);
}

}  // namespace ladle
