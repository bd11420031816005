// Mixup and CutMix, which blend each row of a batch with a partner.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/fields/cast.h"
#include "core/fields/field_ops.h"
#include "core/kernels/mix.h"
#include "core/ops/boxes.h"
#include "core/ops/parameters.h"
#include "core/render/tensor_writer.h"

namespace ladle {
namespace {

enum class Method { kNone, kMixup, kCutmix };

// What one row takes from its partner.
struct Share {
  Method method = Method::kNone;
  // The row keeps this part of its own pixels.
  float weight = 1;
  // CutMix takes this rectangle from the partner.
  Rect patch = {};
};

class Mixer {
 public:
  static absl::StatusOr<Mixer> Create(const v1::MixupAndCutmix& spec, const v1::Pipeline& pipeline,
                                      const std::string& place) {
    constexpr Range kAlphas = {0, 1e6};
    Mixer m;
    m.place_ = place;
    LADLE_ASSIGN_OR_RETURN(m.mixup_alpha_, LADLE_NUMBER(spec, mixup_alpha, 0.8, kAlphas));
    LADLE_ASSIGN_OR_RETURN(m.cutmix_alpha_, LADLE_NUMBER(spec, cutmix_alpha, 1, kAlphas));
    LADLE_ASSIGN_OR_RETURN(m.probability_, LADLE_NUMBER(spec, prob, 1, kProbability));
    LADLE_ASSIGN_OR_RETURN(m.cutmix_chance_, LADLE_NUMBER(spec, switch_prob, 0.5, kProbability));
    LADLE_ASSIGN_OR_RETURN(m.smoothing_, LADLE_NUMBER(spec, label_smoothing, 0.1, kProbability));
    if (m.mixup_alpha_ == 0 || m.cutmix_alpha_ == 0) m.cutmix_chance_ = m.mixup_alpha_ == 0 ? 1 : 0;
    if (m.mixup_alpha_ == 0 && m.cutmix_alpha_ == 0) m.probability_ = 0;
    m.mode_ = spec.mode();
    m.roll_ = spec.roll();
    if (m.roll_ && m.mode_ == v1::MixupAndCutmix::MODE_PAIR) {
      return Invalid("with roll the rows form no pairs, so mode cannot be pair");
    }
    if (!spec.cutmix_minmax().empty()) {
      LADLE_ASSIGN_OR_RETURN(m.patch_sides_,
                             ReadInterval("cutmix_minmax", spec.cutmix_minmax(), {2}, {}, {0, 1}));
    }
    m.weighs_by_area_ = !spec.has_correct_lam() || spec.correct_lam() || m.patch_sides_;
    m.images = spec.field().empty() ? "image" : spec.field();
    m.labels = spec.label_field().empty() ? "label" : spec.label_field();
    if (m.labels == "label" && pipeline.has_soft_targets()) m.companions_.emplace_back("target");
    if (m.labels == "label" || m.labels == "target") m.companions_.emplace_back("confidence");
    // Soft targets have their own smoothing.
    if (m.labels == "target" && pipeline.has_soft_targets() && !spec.has_label_smoothing())
      m.smoothing_ = 0;
    m.num_classes_ = pipeline.num_classes();
    m.channels_first_ = pipeline.layout() == v1::LAYOUT_CHW;
    return m;
  }

  absl::StatusOr<size_t> operator()(Fields& fields, Rng rng, RowNotes* notes) const {
    LADLE_ASSIGN_OR_RETURN(Field * pixels, FindField(fields, images));
    LADLE_ASSIGN_OR_RETURN(Field * targets, FindField(fields, labels));
    if (pixels->shape.size() != 4 || !ImageElementType(pixels->dtype)) {
      return Invalid(Quoted(images), " is ", ToText(*pixels), ", not images");
    }
    LADLE_ASSIGN_OR_RETURN(*targets, At(Quoted(labels), SmoothedTargets(*targets)));
    const int rows = pixels->shape[0];
    if (targets->shape[0] != rows || targets->varies) {
      return Invalid(Quoted(images), " and ", Quoted(labels), " must hold the same rows");
    }
    Blended blended = {{labels, targets}};
    for (const std::string& name : companions_) {
      const auto found = fields.find(name);
      if (found == fields.end()) continue;
      if (!ImageElementType(found->second.dtype) || IsInteger(found->second.dtype)) {
        return Invalid(Quoted(name), " is ", ToText(found->second), "; cast it after mixing");
      }
      blended.emplace_back(name, &found->second);
    }
    if (probability_ > 0) LADLE_RETURN_IF_ERROR(MarkMixed(*pixels, blended));
    if (pixels->data == nullptr) return targets->bytes();

    std::vector<Share> shares(rows);
    for (int row = 0; row < rows; ++row) {
      if (PartnerOf(row, rows) != row) shares[row] = ShareOf(row, rows, ShapeOf(*pixels).size, rng);
    }
    Mix(*pixels, /*is_image=*/true, shares);
    for (const auto& [name, field] : blended) Mix(*field, /*is_image=*/false, shares);
    if (notes != nullptr && notes->row < rows && shares[notes->row].method != Method::kNone) {
      v1::Mix& mix = *notes->explanation.mutable_mix();
      mix.set_method(shares[notes->row].method == Method::kCutmix ? "cutmix" : "mixup");
      mix.set_partner_row(PartnerOf(notes->row, rows));
      mix.set_weight(shares[notes->row].weight);
    }
    return targets->bytes();
  }

  std::string images;
  std::string labels;

 private:
  using Blended = std::vector<std::pair<std::string_view, Field*>>;

  // Each op draws weights of its own, so labels that went through other mixes than the images
  // would describe a blend that no image shows.
  absl::Status MarkMixed(Field& pixels, const Blended& blended) const {
    const auto history = [](std::string_view name, const Field& field) {
      return absl::StrCat(Quoted(name), field.mixed_by.empty() ? " is unmixed" : " was mixed by ",
                          field.mixed_by);
    };
    for (const auto& [name, field] : blended) {
      if (field->mixed_by == pixels.mixed_by) continue;
      return Invalid(history(name, *field), " and ", history(images, pixels),
                     ", so they would not fit each other; give each view labels of its own: put ",
                     "`duplicate: {field: ", labels, ", to: ", images, "_", labels,
                     "}` before any mixing, and `label_field: ", images, "_", labels, "` here");
    }
    absl::StrAppend(&pixels.mixed_by, pixels.mixed_by.empty() ? "" : " and ", place_);
    for (const auto& [name, field] : blended) field->mixed_by = pixels.mixed_by;
    return absl::OkStatus();
  }

  absl::StatusOr<Field> SmoothedTargets(const Field& given) const {
    if (given.shape.size() > 2) return Invalid("is ", ToText(given), ", not classes or targets");
    if (given.shape.size() == 1 && num_classes_ == 0) {
      return Invalid("the pipeline needs num_classes to make targets of it");
    }
    LADLE_ASSIGN_OR_RETURN(Field targets, given.shape.size() == 1
                                              ? OneHot(given, num_classes_, v1::DATA_TYPE_FLOAT32)
                                              : Cast(given, v1::DATA_TYPE_FLOAT32));
    if (targets.data != nullptr && smoothing_ > 0) {
      const float kept = 1 - smoothing_;
      const float spread = smoothing_ / targets.shape[1];
      for (float& target : targets.As<float>()) target = target * kept + spread;
    }
    return targets;
  }

  TensorShape ShapeOf(const Field& pixels) const {
    const auto extent = [&](int axis) { return static_cast<int>(pixels.shape[axis]); };
    return channels_first_ ? TensorShape{{extent(2), extent(3)}, extent(1), true}
                           : TensorShape{{extent(1), extent(2)}, extent(3), false};
  }

  int PartnerOf(int row, int rows) const {
    return roll_ ? (row + rows - 1) % rows : rows - 1 - row;
  }

  // Rows share a draw by starting from the same generator. `rng` is the batch's.
  Share ShareOf(int row, int rows, Size image, Rng rng) const {
    using Spec = v1::MixupAndCutmix;
    if (mode_ == Spec::MODE_ELEM) rng = rng.Fork(row);
    if (mode_ == Spec::MODE_PAIR) rng = rng.Fork(std::min(row, PartnerOf(row, rows)));
    if (!rng.Chance(probability_)) return {};
    const bool cutmix = rng.Chance(cutmix_chance_);
    if (mode_ == Spec::MODE_MODEL_GARDEN) rng = rng.Fork(row);
    const double weight = rng.SymmetricBeta(cutmix ? cutmix_alpha_ : mixup_alpha_);
    if (!cutmix) return {Method::kMixup, static_cast<float>(weight)};
    const Rect patch = DrawPatch(weight, image, rng);
    const double kept = 1 - 1.0 * patch.size.pixels() / image.pixels();
    return {Method::kCutmix, static_cast<float>(weighs_by_area_ ? kept : weight), patch};
  }

  Rect DrawPatch(double weight, Size image, Rng& rng) const {
    if (!patch_sides_) {
      const auto even_part = [&](int extent) {
        return static_cast<int>(std::sqrt(1 - weight) * extent) & ~1;
      };
      return AroundAnyPixel({even_part(image.height), even_part(image.width)}, image, rng);
    }
    // As in timm, neither the greatest side nor the last place is ever drawn.
    const auto side = [&](int extent) {
      const auto least = static_cast<int>(extent * patch_sides_->low);
      return least + rng.Below(static_cast<int>(extent * patch_sides_->high) - least);
    };
    const Size box = {side(image.height), side(image.width)};
    return {rng.Below(image.height - box.height), rng.Below(image.width - box.width), box};
  }

  // Each row takes its share from its partner as that was before any mixing.
  void Mix(const Field& field, bool is_image, std::span<const Share> shares) const {
    const int rows = shares.size();
    const auto at = [&](int row) { return field.data.get() + field.bytes() / rows * row; };
    // `other` has the same method, or takes nothing.
    const auto exchange = [&](uint8_t* a, const Share& own, uint8_t* b, const Share& other) {
      if (is_image && own.method == Method::kCutmix) {
        SwapPatches(field, a, own.patch, b, other.patch);
      } else if (own.method != Method::kNone) {
        MixPair(*ImageElementType(field.dtype), a, b, field.elements() / rows, own.weight,
                other.weight);
      }
    };
    std::vector<uint8_t> saved;
    if (roll_ && rows > 0) {
      saved.assign(at(rows - 1), at(rows));
      for (int row = rows - 1; row >= 0; --row) {
        exchange(at(row), shares[row], row > 0 ? at(row - 1) : saved.data(), {});
      }
      return;
    }
    for (int row = 0, partner = rows - 1; row < partner; ++row, --partner) {
      if (shares[row].method == shares[partner].method) {
        exchange(at(row), shares[row], at(partner), shares[partner]);
        continue;
      }
      saved.assign(at(row), at(row + 1));
      exchange(at(row), shares[row], at(partner), {});
      exchange(at(partner), shares[partner], saved.data(), {});
    }
  }

  // Each row gets its own patch from the other's original pixels.
  void SwapPatches(const Field& pixels, uint8_t* first, Rect a_patch, uint8_t* second,
                   Rect b_patch) const {
    const TensorShape shape = ShapeOf(pixels);
    const size_t element = pixels.element_bytes();
    const int planes = shape.channels_first ? shape.channels : 1;
    const size_t pixel = element * shape.channels / planes;
    std::vector<uint8_t> saved(b_patch.size.width * pixel + 1);
    for (int plane = 0; plane < planes; ++plane) {
      for (int y = 0; y < shape.size.height; ++y) {
        const auto run_of = [&](Rect patch) {
          return std::pair{shape.IndexOf(y, patch.left, plane) * element,
                           y >= patch.top && y < patch.bottom() ? patch.size.width * pixel : 0};
        };
        const auto [a_start, a_bytes] = run_of(a_patch);
        const auto [b_start, b_bytes] = run_of(b_patch);
        std::memcpy(saved.data(), first + b_start, b_bytes);
        std::memcpy(first + a_start, second + a_start, a_bytes);
        std::memcpy(second + b_start, saved.data(), b_bytes);
      }
    }
  }

  std::string place_;
  // These fields are blended with the same weights as the labels.
  std::vector<std::string> companions_;
  double mixup_alpha_ = 0;
  double cutmix_alpha_ = 0;
  double probability_ = 0;
  double cutmix_chance_ = 0;
  double smoothing_ = 0;
  v1::MixupAndCutmix::Mode mode_ = v1::MixupAndCutmix::MODE_MODEL_GARDEN;
  bool roll_ = false;
  // The shares of the image's sides that CutMix's box has, if it does not follow from the weight.
  std::optional<Interval> patch_sides_;
  bool weighs_by_area_ = true;
  int num_classes_ = 0;
  bool channels_first_ = false;
};

}  // namespace

absl::StatusOr<BatchOp> MakeBatchOp(const v1::MixupAndCutmix& spec, const v1::Pipeline& pipeline,
                                    const std::string& place) {
  if (!pipeline.is_training()) return Invalid("is only for training");
  if (pipeline.has_detection()) return Invalid("cannot mix boxes, so it cannot go with detection");
  if (pipeline.has_segmentation()) {
    return Invalid("cannot mix masks, so it cannot go with segmentation; use cutmix_box, and ",
                   "paste images and masks alike in the trainer");
  }
  for (const v1::Source& source : pipeline.sources()) {
    if (source.unlabeled() && source.rows() > 0) {
      return Invalid("cannot mix in the `unlabeled` rows of ", Quoted(source.dataset()));
    }
  }
  LADLE_ASSIGN_OR_RETURN(const Mixer mixer, Mixer::Create(spec, pipeline, place));
  return BatchOp{mixer,
                 {mixer.images, mixer.labels},
                 absl::StrCat(Quoted(mixer.images), " and ", Quoted(mixer.labels))};
}

}  // namespace ladle
