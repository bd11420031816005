#include "core/data/image_settings.h"

#include <limits>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/codec/limits.h"
#include "core/config/checks.h"

namespace ladle {
namespace {

absl::StatusOr<std::optional<ImageSettings::Raw>> RawShape(const v1::Dataset& spec) {
  const auto& shape = spec.raw_shape();
  if (shape.empty() && spec.raw_channels_first()) {
    return Invalid("raw_channels_first needs raw_shape");
  }
  if (shape.empty()) return std::nullopt;
  LADLE_RETURN_IF_ERROR(CheckList("raw_shape", shape, {2, 3}, {1, kMaxImageSide}));
  const ImageSettings::Raw raw = {
      {shape[0], shape[1]}, shape.size() == 2 ? 1 : shape[2], spec.raw_channels_first()};
  if (raw.channels > kChannels + 1) {
    return Invalid(
        "raw_shape is [height, width, channels], with 1 to 4 channels, not ", raw.channels,
        shape[0] > kChannels + 1
            ? ""
            : absl::StrCat("; for one channel after another, set raw_shape: [", shape[1], ", ",
                           shape[2], ", ", shape[0], "] and raw_channels_first: true"));
  }
  const absl::Status fits = CheckDeclaredSize(raw.size);
  if (!fits.ok()) return Invalid("raw_shape: ", fits.message());
  return raw;
}

absl::StatusOr<std::optional<SampleRange>> StatedRange(const v1::Dataset& spec) {
  // This keeps the range's width, and 255 divided by it, finite.
  constexpr double kLargest = std::numeric_limits<float>::max();
  const auto& range = spec.value_range();
  if (range.empty()) return std::nullopt;
  LADLE_RETURN_IF_ERROR(CheckList("value_range", range, {2}, {-kLargest, kLargest}));
  if (range[1] - range[0] >= 1 / kLargest) return SampleRange{range[0], range[1]};
  return Invalid("value_range is [low, high], but ", range[0], " is not below ", range[1]);
}

}  // namespace

absl::StatusOr<ImageSettings> ImageSettingsOf(const v1::Dataset& spec,
                                              const Declarations& declared) {
  ImageSettings settings;
  LADLE_ASSIGN_OR_RETURN(settings.raw, RawShape(spec));
  LADLE_ASSIGN_OR_RETURN(settings.value_range, StatedRange(spec));
  settings.apply_exif_orientation = declared.apply_exif_orientation;
  if (spec.decoder().has_drawn_upright()) {
    settings.apply_exif_orientation = spec.decoder().drawn_upright();
  }
  if (spec.has_apply_exif_orientation()) {
    settings.apply_exif_orientation = spec.apply_exif_orientation();
  }
  settings.accept_cut_off_jpegs = spec.accept_cut_off_jpegs();
  settings.pngs_hold_floats = declared.pngs_hold_floats;
  return settings;
}

absl::Status CheckRawOrderIsStated(const v1::Dataset& spec) {
  const auto& shape = spec.raw_shape();
  const bool order_matters = shape.size() == 3 && shape[2] > 1 && (shape[0] > 1 || shape[1] > 1);
  if (!order_matters || spec.has_raw_channels_first()) return absl::OkStatus();
  return Invalid(
      "nothing in raw pixels tells their order; set `raw_channels_first: false` if they ",
      "lie one pixel after another, as in Pillow and TensorFlow, or ",
      "`raw_channels_first: true` if one channel after another, as in CIFAR and PyTorch");
}

std::string DescribeDecoding(const ImageSettings& settings) {
  std::vector<std::string> parts;
  if (const auto& raw = settings.raw) {
    parts.push_back(
        absl::StrCat("raw ", raw->size.height, "x", raw->size.width, "x", raw->channels));
    if (raw->channels_first) parts.emplace_back("channels first");
  }
  if (const auto& range = settings.value_range) {
    parts.push_back(absl::StrFormat("%s from %.17g to %.17g",
                                    settings.pngs_hold_floats ? "floats" : "values", range->low,
                                    range->high));
  }
  if (settings.apply_exif_orientation) parts.emplace_back("EXIF orientation applied");
  if (settings.accept_cut_off_jpegs) parts.emplace_back("cut-off JPEGs accepted");
  return absl::StrJoin(parts, ", ");
}

}  // namespace ladle
