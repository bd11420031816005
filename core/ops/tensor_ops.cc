#include "core/ops/tensor_ops.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "absl/strings/str_join.h"
#include "core/ops/boxes.h"
#include "core/ops/parameters.h"
#include "core/render/tensor_writer.h"

namespace ladle {
namespace {

// An op that chooses nothing, and only shows up in explanations.
Op Telling(std::string name, std::string arguments) {
  return InfallibleOp(
      [name = std::move(name), arguments = std::move(arguments)](Rng&, Recipe& recipe) {
        if (Trace* trace = recipe.trace()) trace->EndStep(name, arguments);
      });
}

struct Eraser {
  double probability;
  Interval area;
  Interval aspect;
  int min_count;
  int max_count;
  int trials;
  bool like_timm;
  v1::RandomErasing::Mode mode;
  std::array<float, kChannels> constant;

  void operator()(Rng& rng, Recipe& recipe) const {
    if (!rng.Chance(probability)) return;
    const int count = min_count + rng.Below(max_count - min_count + 1);
    for (int i = 0; i < count; ++i) EraseOne(like_timm ? count : 1, rng, recipe);
  }

  void EraseOne(int divisor, Rng& rng, Recipe& recipe) const {
    const Size image = recipe.size();
    const int unit = like_timm ? 1 : 2;
    for (int trial = 0; trial < trials; ++trial) {
      const double pixels = image.pixels() * area.Draw(rng) / divisor;
      const double shape = rng.LogUniform(aspect.low, aspect.high);
      const Size box = {unit * RoundToEven(std::sqrt(pixels * shape) / unit),
                        unit * RoundToEven(std::sqrt(pixels / shape) / unit)};
      if (box.height < image.height && box.width < image.width) {
        return recipe.Add(Erasure{Anywhere(box, image, rng), rng.Bits(), DrawValues(rng)});
      }
    }
  }

  std::optional<std::array<float, kChannels>> DrawValues(Rng& rng) const {
    if (mode == v1::RandomErasing::MODE_CONST) return constant;
    if (mode != v1::RandomErasing::MODE_RAND) return std::nullopt;
    std::array<float, kChannels> values;
    for (float& value : values) value = rng.Normal();
    return values;
  }
};

}  // namespace

OpOrError MakeOp(const v1::SubtractMean& spec, OpContext& context, Normalization& normalization) {
  LADLE_ASSIGN_OR_RETURN(const Asset* asset, context.UseAsset(spec.asset()));
  const std::string name = "asset " + Quoted(spec.asset());
  if (!asset->mean) return Invalid(name, " has no MeanImg");
  const Asset::MeanImage& mean = *asset->mean;
  const TensorFormat& format = context.format();
  const TensorShape shape = {mean.size, ChannelCount(format.channels), format.channels_first};
  if (mean.channels != shape.channels) {
    return Invalid(name, " has ", mean.channels, " channels, but the images have ", shape.channels);
  }
  normalization.addends.resize(shape.elements());
  const float* stored = mean.values.data();
  for (int y = 0; y < mean.size.height; ++y) {
    for (int x = 0; x < mean.size.width; ++x) {
      for (int c = 0; c < shape.channels; ++c) {
        const int channel = format.channels == ChannelOrder::kRgb ? kChannels - 1 - c : c;
        normalization.addends[shape.IndexOf(y, x, channel)] = -*stored++;
      }
    }
  }
  Op op = Telling("subtract_mean", name);
  op.output_size = [name, size = mean.size](StaticSize input) -> absl::StatusOr<StaticSize> {
    if (!input || input == size) return input;
    return Invalid(name, " is ", ToText(size), ", but the image is ", ToText(*input));
  };
  return op;
}

OpOrError MakeOp(const v1::Normalize& spec, OpContext& context, Normalization& normalization) {
  const int channels = ChannelCount(context.format().channels);
  LADLE_RETURN_IF_ERROR(CheckList("mean", spec.mean(), {channels}, {0, 255}));
  LADLE_RETURN_IF_ERROR(CheckList("std", spec.std(), {channels}, Range::Above(0, 255)));
  const bool small_mean = std::ranges::min(spec.mean()) > 0 && std::ranges::max(spec.mean()) < 1;
  const bool small_std = std::ranges::max(spec.std()) < 1;
  if (small_mean || small_std) {
    return Invalid(!small_std   ? "mean is"
                   : small_mean ? "mean and std are"
                                : "std is",
                   " for pixels from 0 to 1, but pixels here go from 0 to 255; multiply by 255");
  }
  // Anything less would overflow.
  LADLE_RETURN_IF_ERROR(CheckList("std", spec.std(), {channels}, {1e-30, 255}));
  auto& [scale, offset] = normalization.scale_offset;
  for (int c = 0; c < channels; ++c) {
    scale[c] = 1 / spec.std(c);
    offset[c] = (0 - spec.mean(c)) / spec.std(c);
  }
  const size_t count = normalization.addends.size();
  const size_t run = context.format().channels_first ? count / channels : 1;
  for (size_t i = 0; i < count; ++i) normalization.addends[i] *= scale[i / run % channels];
  return Telling("normalize", absl::StrCat("mean ", absl::StrJoin(spec.mean(), ", "), "; std ",
                                           absl::StrJoin(spec.std(), ", ")));
}

OpOrError MakeOp(const v1::RandomErasing& spec, OpContext& context) {
  Eraser e = {};
  LADLE_ASSIGN_OR_RETURN(e.probability, LADLE_NUMBER(spec, probability, 0.25, kProbability));
  LADLE_ASSIGN_OR_RETURN(e.area.low, LADLE_NUMBER(spec, min_area, 0.02, {0, 1}));
  LADLE_ASSIGN_OR_RETURN(e.area.high, LADLE_NUMBER(spec, max_area, 1.0 / 3, {e.area.low, 1}));
  LADLE_ASSIGN_OR_RETURN(e.aspect.low, LADLE_NUMBER(spec, min_aspect, 0.3, {1e-4, 1e4}));
  LADLE_ASSIGN_OR_RETURN(e.aspect.high,
                         LADLE_NUMBER(spec, max_aspect, 1 / e.aspect.low, {e.aspect.low, 1e4}));
  LADLE_ASSIGN_OR_RETURN(e.min_count, LADLE_NUMBER(spec, min_count, 1, {0, 64}));
  LADLE_ASSIGN_OR_RETURN(e.max_count,
                         LADLE_NUMBER(spec, max_count, e.min_count, {1.0 * e.min_count, 64}));
  LADLE_ASSIGN_OR_RETURN(e.trials, LADLE_NUMBER(spec, trials, 10, {1, 1000}));
  e.like_timm = spec.variant() == v1::RandomErasing::VARIANT_TIMM;
  e.mode = spec.mode();
  if (!spec.value().empty()) {
    if (e.mode != v1::RandomErasing::MODE_CONST) return Invalid("value goes with `mode: const`");
    const int channels = ChannelCount(context.format().channels);
    LADLE_RETURN_IF_ERROR(
        CheckList("value", spec.value(), {spec.value_size() == 1 ? 1 : channels}, {-1e4, 1e4}));
    for (int c = 0; c < kChannels; ++c) e.constant[c] = spec.value(c % spec.value_size());
  }
  return InfallibleOp(e);
}

}  // namespace ladle
