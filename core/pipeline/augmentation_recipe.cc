#include "core/pipeline/augmentation_recipe.h"

#include <algorithm>
#include <map>
#include <memory>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/config/visit_messages.h"
#include "core/config/yaml_printer.h"
#include "core/labels/augmented_outputs.h"
#include "core/ops/nesting.h"

namespace ladle {
namespace {

using google::protobuf::DynamicCastMessage;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Settings = std::map<std::string, std::string>;

// What two images of one crop must share for an op to do the same to both. From least to most.
enum class Needs : uint8_t { kNothing, kSameShape, kSameSize };

// timm's ops work in shares of the image, except for these.
bool IsInPixels(std::string_view timm_op) {
  return SameName(timm_op, "TranslateX") || SameName(timm_op, "TranslateY") ||
         SameName(timm_op, "GaussianBlur") || SameName(timm_op, "GaussianBlurRand");
}

// Without regard to any ops inside it.
Needs OwnNeeds(const v1::Transform& op) {
  using T = v1::Transform;
  switch (op.op_case()) {
    case T::kIdentity:
    case T::kCompose:
    case T::kRandomApply:
    case T::kRandomChoice:
    case T::kRandomFlip:
    case T::kRandomVerticalFlip:
    case T::kEqualize:
    case T::kAutocontrast:
    case T::kInvert:
    case T::kPosterize:
    case T::kSolarize:
    case T::kBrightness:
    case T::kContrast:
    case T::kColor:
    case T::kSharpness:
    case T::kColorJitter:
    case T::kTorchvisionColorJitter:
    case T::kCntkColor:
    case T::kPcaLighting:
    case T::kRandomGrayscale:
    case T::kSubtractMean:
    case T::kNormalize:
      return Needs::kNothing;
    case T::kRandomRotation:
    case T::kRandomAffine:
    case T::kPillowAutoAugment:
    case T::kTorchvisionRandAugment:
    case T::kTorchvisionAutoAugment:
      return Needs::kSameShape;
    case T::kTimmRandAugment: {
      // The sets whose names start with 3a have a blur.
      const bool in_pixels = absl::StrContains(op.timm_rand_augment().config(), "t3a") ||
                             std::ranges::any_of(op.timm_rand_augment().ops(), IsInPixels);
      return in_pixels ? Needs::kSameSize : Needs::kSameShape;
    }
    case T::kTimmAutoAugment:
      for (const v1::SubPolicy& policy : op.timm_auto_augment().sub_policies()) {
        if (std::ranges::any_of(policy.steps(), IsInPixels, &v1::PolicyStep::op)) {
          return Needs::kSameSize;
        }
      }
      return Needs::kSameShape;
    default:
      // Crops, borders, blurs, cutouts and most policies count in pixels. Erasing draws until a box
      // fits, so rounding can lead it to another box. A new op is here until it is shown not to be.
      return Needs::kSameSize;
  }
}

Needs NeedsOf(const v1::Transform& op) {
  Needs needs = Needs::kNothing;
  VisitMessages(op, [&](const Message& part) {
    if (const auto* inner = DynamicCastMessage<v1::Transform>(&part)) {
      needs = std::max(needs, OwnNeeds(*inner));
    }
  });
  return needs;
}

// The `size` of an op that chooses what to show without looking at it, and then stretches that to
// it. Null for any other op.
google::protobuf::RepeatedField<int32_t>* StretchedSize(v1::Transform& op) {
  if (op.has_random_resized_crop()) return op.mutable_random_resized_crop()->mutable_size();
  if (!op.resize().size().empty() && op.resize().fit() == v1::Resize::FIT_STRETCH) {
    return op.mutable_resize()->mutable_size();
  }
  if (op.has_cntk_scale() && op.cntk_scale().scale_mode() == v1::CntkScale::SCALE_MODE_FILL) {
    return op.mutable_cntk_scale()->mutable_size();
  }
  return nullptr;
}

// One setting for the plain fields of the message, and more for the messages inside it.
void AddMessage(const Message& message, const std::string& name, Settings& settings) {
  const google::protobuf::Reflection& access = *message.GetReflection();
  const std::unique_ptr<Message> plain(message.New());
  plain->CopyFrom(message);
  std::vector<const FieldDescriptor*> fields;
  access.ListFields(message, &fields);
  size_t nested = 0;
  for (const FieldDescriptor* field : fields) {
    if (field->name() == "size" && field->is_repeated() && access.FieldSize(message, field) == 1) {
      access.AddInt32(plain.get(), field, access.GetRepeatedInt32(message, field, 0));
    }
    if (field->message_type() == nullptr || field->is_map()) continue;
    ++nested;
    access.ClearField(plain.get(), field);
    const std::string inner = absl::StrCat(name, ".", field->name());
    if (!field->is_repeated()) AddMessage(access.GetMessage(message, field), inner, settings);
    for (int i = 0; field->is_repeated() && i < access.FieldSize(message, field); ++i) {
      AddMessage(access.GetRepeatedMessage(message, field, i), absl::StrCat(inner, "[", i, "]"),
                 settings);
    }
  }
  if (nested > 0 && nested == fields.size()) return;
  std::string& text = settings[name] = PrintYaml(*plain);
  absl::RemoveExtraAsciiWhitespace(&text);
}

// An op's place in the list keys its draws, so ops are compared place by place. `is_final` says
// that no view starts from the result, so that its size need not matter.
void AddOps(TransformList ops, const std::string& name, bool is_final, const v1::Plan& plan,
            Settings& settings) {
  const auto normalizes = [](const v1::Transform& op) {
    return op.has_normalize() || op.has_subtract_mean();
  };
  // A closing resize shows all that it is given, so either side may have one of its own.
  while (!ops.empty() && (normalizes(*ops.rbegin()) || (is_final && ops.rbegin()->has_resize()))) {
    ops.RemoveLast();
  }
  Needs needs = is_final ? Needs::kNothing : Needs::kSameSize;
  for (int i = ops.size() - 1; i >= 0; --i) {
    v1::Transform& op = ops[i];
    if (normalizes(op)) continue;
    const std::string place = absl::StrCat(name, "[", i, "]");
    const Needs own_needs = NeedsOf(op);
    if (auto* size = StretchedSize(op); size != nullptr && needs != Needs::kSameSize) {
      const int height = *size->begin(), width = *size->rbegin(), unit = std::gcd(height, width);
      if (needs == Needs::kSameShape) {
        settings["the shape after " + place] = absl::StrCat(height / unit, ":", width / unit);
      }
      size->Clear();
    }
    needs = std::max(needs, own_needs);
    AddMessage(op, place, settings);
    VisitMessages(op, [&](const Message& part) {
      std::string resource;
      if (const auto* custom = DynamicCastMessage<v1::Custom>(&part)) {
        resource = "custom." + custom->name();
      } else if (const auto* lighting = DynamicCastMessage<v1::PcaLighting>(&part)) {
        resource = "assets." + lighting->asset();
      }
      if (plan.resources().contains(resource)) settings[resource] = plan.resources().at(resource);
    });
  }
}

// Those that the source's rows show, and those that they start from.
void AddViews(const v1::Plan& plan, const v1::Source& source, Settings& settings) {
  const auto& views = plan.pipeline().views();
  std::set<std::string> shown(source.views().begin(), source.views().end());
  for (const auto& [name, view] : views) {
    if (source.views().empty()) shown.insert(name);
  }
  std::set<std::string> parents;
  for (const std::string& name : shown) {
    for (const v1::View* view = &views.at(name); !view->from().empty();) {
      parents.insert(view->from());
      view = &views.at(view->from());
    }
  }
  for (const auto& [name, view] : views) {
    if (!shown.contains(name) && !parents.contains(name)) continue;
    const std::string place = "views." + name;
    settings[place] = shown.contains(name) ? "shown" : "not shown";
    if (!view.from().empty()) settings[place + ".from"] = view.from();
    if (view.has_count()) settings[place + ".count"] = absl::StrCat(view.count());
    AddOps(view.transforms(), place + ".transforms", !parents.contains(name), plan, settings);
  }
}

void AddDataset(const v1::DataFingerprint& data, Settings& settings) {
  for (const std::string key : {"decoding", "max_side"}) {
    if (data.settings().contains(key)) settings["the dataset's " + key] = data.settings().at(key);
  }
  settings["the dataset's image_field_key"] = data.image_field_key();
}

}  // namespace

v1::AugmentationRecipe RecipeOf(const v1::Plan& plan, int source) {
  const v1::Pipeline& pipeline = plan.pipeline();
  const v1::Source& given = pipeline.sources(source);
  v1::AugmentationRecipe recipe;
  if (given.num_augmentations() == 0) return recipe;
  Settings settings = {{"num_augmentations", absl::StrCat(given.num_augmentations())},
                       {"augmentation_seed", absl::StrCat(given.augmentation_seed())},
                       {"pixel_version", absl::StrCat(plan.pixel_version())}};
  // The order of the channels is only a layout, but grey has lost something.
  if (pipeline.channels() == v1::CHANNELS_GRAY) settings["channels"] = "gray";
  AddDataset(plan.data(source), settings);
  AddOps(given.transforms().empty() ? pipeline.transforms() : given.transforms(), "transforms",
         /*is_final=*/pipeline.views().empty(), plan, settings);
  AddViews(plan, given, settings);
  for (const auto& [name, value] : settings) {
    v1::AugmentationRecipe::Setting& setting = *recipe.add_settings();
    setting.set_name(AsUtf8(name));
    setting.set_value(AsUtf8(value));
  }
  return recipe;
}

absl::Status CheckShowsSameCrops(const v1::AugmentationRecipe& written, const v1::Plan& plan,
                                 int source) {
  const absl::Status same = CheckSameRecipe(written, RecipeOf(plan, source));
  if (same.ok()) return absl::OkStatus();
  const bool is_about_sizes = absl::StrContains(same.message(), "size: ") ||
                              absl::StrContains(same.message(), "the shape after");
  return Invalid("it was scored on other crops than this source shows: ", same.message(),
                 "; use the teacher's settings, or score again with these",
                 is_about_sizes ? ". A size counts where it decides what is shown, or where a "
                                  "later op works in pixels; to show the same crop at another "
                                  "size, end with a `resize`"
                                : "");
}

}  // namespace ladle
