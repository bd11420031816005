// Ops that keep the image's shape and draw its size.

#include <algorithm>
#include <vector>

#include "core/ops/make_op.h"
#include "core/ops/resizer.h"

namespace ladle {
namespace {

constexpr Range kSides = {1, kMaxOutputSide};
constexpr Range kScales = Range::Above(0, 16);
constexpr int kMaxLengths = 4096;

// `size_of` draws the size that an image is to have.
template <typename Spec, typename SizeOf>
Op RandomlySized(const Spec& spec, const SizeOf& size_of) {
  return WithOutputSize(InfallibleOp([=, resize = Resizer(spec)](Rng& rng, Recipe& recipe) {
                          resize(size_of(recipe.size(), rng), rng, recipe);
                        }),
                        StaticSize());
}

// Both ends are included.
int Between(int low, int high, Rng& rng) { return low + rng.Below(high - low + 1); }

template <typename Spec>
absl::StatusOr<int> ReadLongestSide(const Spec& spec) {
  if (!spec.has_max_size()) return kNoLongestSide;
  LADLE_RETURN_IF_ERROR(CheckRange("max_size", spec.max_size(), kSides));
  return spec.max_size();
}

// The greatest factor that takes neither side past its length.
double FactorFor(Size image, double shorter, double longer) {
  return std::min(shorter / std::min(image.height, image.width),
                  longer / std::max(image.height, image.width));
}

}  // namespace

OpOrError MakeOp(const v1::RandomResize& spec) {
  LADLE_RETURN_IF_ERROR(CheckList("shorter_side", spec.shorter_side(), {2}, kSides));
  const int low = spec.shorter_side(0);
  const int high = spec.shorter_side(1);
  if (low > high) {
    return Invalid("shorter_side is [", low, ", ", high, "]; the lesser value comes first");
  }
  LADLE_ASSIGN_OR_RETURN(const int longest, ReadLongestSide(spec));
  const bool rounds = spec.variant() == v1::RandomResize::VARIANT_MMDETECTION;
  return RandomlySized(spec, [=](Size image, Rng& rng) {
    const int side = Between(low, high, rng);
    if (!rounds) return WithShorterSide(image, side, longest);
    const double factor = FactorFor(image, side, longest);
    return Size{AsSide(image.height * factor + 0.5), AsSide(image.width * factor + 0.5)};
  });
}

OpOrError MakeOp(const v1::RandomShortestSize& spec) {
  const std::vector<int> sides(spec.min_size().begin(), spec.min_size().end());
  if (sides.empty()) return Invalid("min_size is required");
  LADLE_RETURN_IF_ERROR(CheckRange("the number of lengths", sides.size(), {1, kMaxLengths}));
  for (const int side : sides) LADLE_RETURN_IF_ERROR(CheckRange("min_size", side, kSides));
  LADLE_ASSIGN_OR_RETURN(const int longest, ReadLongestSide(spec));
  return RandomlySized(spec, [=](Size image, Rng& rng) {
    // As in torchvision, the product may fall just short, and the side is then a pixel less.
    const double factor = FactorFor(image, sides[rng.Below(sides.size())], longest);
    return Size{AsSide(image.height * factor), AsSide(image.width * factor)};
  });
}

OpOrError MakeOp(const v1::RandomRescale& spec) {
  LADLE_ASSIGN_OR_RETURN(const Interval scale,
                         ReadInterval("scale", spec.scale(), {2}, {}, kScales));
  return RandomlySized(spec, [=](Size image, Rng& rng) {
    const int longer = std::max(image.height, image.width);
    const double side = Between(AsSide(longer * scale.low), AsSide(longer * scale.high), rng);
    return Size{AsSide(image.height * side / longer + 0.5),
                AsSide(image.width * side / longer + 0.5)};
  });
}

OpOrError MakeOp(const v1::ScaleJitter& spec) {
  LADLE_ASSIGN_OR_RETURN(const Size frame, ReadSize(spec.size()));
  LADLE_ASSIGN_OR_RETURN(const Interval scale,
                         ReadInterval("scale", spec.scale(), {0, 1, 2}, {0.1, 2}, kScales));
  return RandomlySized(spec, [=](Size image, Rng& rng) {
    const double fit = std::min(1.0 * frame.height / image.height, 1.0 * frame.width / image.width);
    // In float32, whose rounding decides the last pixel in torchvision.
    const float factor = static_cast<float>(fit) * static_cast<float>(scale.Draw(rng));
    return Size{AsSide(image.height * factor), AsSide(image.width * factor)};
  });
}

}  // namespace ladle
