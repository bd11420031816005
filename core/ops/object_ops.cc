// Ops that look at the objects' boxes.

#include <algorithm>
#include <optional>
#include <vector>

#include "core/ops/boxes.h"
#include "core/ops/make_op.h"
#include "core/ops/parameters.h"

namespace ladle {
namespace {

// torchvision draws for ever, which never ends without an overlap of 1 or a crop that can do.
constexpr int kMaxOverlapDraws = 100;
constexpr int kMaxOverlaps = 256;
// Boxes are often whole pixels, stored as shares of the image. Their rounding must not decide a
// tie.
constexpr double kSlack = 1e-3;

double AreaOf(const Box& box) { return (box.ymax - box.ymin) * (box.xmax - box.xmin); }

bool HoldsCentre(Rect crop, const Box& box) {
  const double y = (box.ymin + box.ymax) / 2;
  const double x = (box.xmin + box.xmax) / 2;
  return std::min({y - crop.top, crop.bottom() - y, x - crop.left, crop.right() - x}) > kSlack;
}

// Intersection over union, of two that meet.
double Overlap(Rect crop, const Box& box) {
  const double shared =
      AreaOf({std::max<double>(box.ymin, crop.top), std::max<double>(box.xmin, crop.left),
              std::min<double>(box.ymax, crop.bottom()), std::min<double>(box.xmax, crop.right())});
  return shared / (AreaOf(box) + crop.size.pixels() - shared);
}

struct OverlappingCrop {
  Interval scale;
  Interval ratio;
  std::vector<double> overlaps;
  int trials;

  // Empty if the image is to stay whole.
  std::optional<Rect> Draw(const Scene& scene, Rng& rng) const {
    for (int draw = 0; draw < kMaxOverlapDraws && !scene.objects().empty(); ++draw) {
      const double least = overlaps[rng.Below(overlaps.size())];
      if (least >= 1) break;
      for (int trial = 0; trial < trials; ++trial) {
        if (const std::optional<Rect> crop = Try(least, scene, rng)) return crop;
      }
    }
    return {};
  }

  std::optional<Rect> Try(double least, const Scene& scene, Rng& rng) const {
    const Size size = {static_cast<int>(scene.size().height * scale.Draw(rng)),
                       static_cast<int>(scene.size().width * scale.Draw(rng))};
    if (size.pixels() == 0) return {};
    const double shape = 1.0 * size.width / size.height;
    if (shape < ratio.low || shape > ratio.high) return {};
    const Rect crop = AnywhereButLast(size, scene.size(), rng);
    for (const Scene::Object& object : scene.objects()) {
      if (HoldsCentre(crop, object.box) && Overlap(crop, object.box) >= least) return crop;
    }
    return {};
  }
};

}  // namespace

OpOrError MakeOp(const v1::RandomIouCrop& spec) {
  OverlappingCrop crops = {};
  LADLE_ASSIGN_OR_RETURN(crops.scale,
                         ReadInterval("scale", spec.scale(), {0, 2}, {0.3, 1}, Range::Above(0, 1)));
  LADLE_ASSIGN_OR_RETURN(crops.ratio,
                         ReadInterval("ratio", spec.ratio(), {0, 2}, {0.5, 2}, {1e-4, 1e4}));
  LADLE_ASSIGN_OR_RETURN(crops.trials, LADLE_NUMBER(spec, trials, 40, {1, 1000}));
  LADLE_RETURN_IF_ERROR(
      CheckRange("the number of overlaps", spec.overlaps_size(), {0, kMaxOverlaps}));
  for (const double overlap : spec.overlaps()) {
    LADLE_RETURN_IF_ERROR(CheckRange("overlaps", overlap, {0, 1}));
    crops.overlaps.push_back(overlap);
  }
  if (crops.overlaps.empty()) crops.overlaps = {0, 0.1, 0.3, 0.5, 0.7, 0.9, 1};
  Op op = InfallibleOp([crops](Rng& rng, Recipe& recipe) {
    Scene* scene = recipe.scene();
    const std::optional<Rect> crop = scene != nullptr ? crops.Draw(*scene, rng) : std::nullopt;
    if (!crop) return;
    scene->DropIf([rect = *crop](const Box& box) { return !HoldsCentre(rect, box); });
    recipe.Add(edit::Crop{*crop});
  });
  op.needs_objects = true;
  return WithOutputSize(op, StaticSize());
}

OpOrError MakeOp(const v1::SanitizeBoxes& spec) {
  LADLE_ASSIGN_OR_RETURN(const double side, LADLE_NUMBER(spec, min_size, 1, {}));
  LADLE_ASSIGN_OR_RETURN(const double area, LADLE_NUMBER(spec, min_area, 1, {}));
  Op op = InfallibleOp([=](Rng&, Recipe& recipe) {
    if (recipe.scene() == nullptr) return;
    recipe.scene()->DropIf([=](const Box& box) {
      return std::min(box.ymax - box.ymin, box.xmax - box.xmin) < side - kSlack ||
             AreaOf(box) < area - kSlack;
    });
  });
  op.needs_objects = true;
  return op;
}

}  // namespace ladle
