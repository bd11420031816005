#include "core/data/stated_size.h"

#include <array>
#include <optional>
#include <utility>

#include "core/base/status.h"
#include "core/codec/limits.h"
#include "core/codec/orientation.h"
#include "core/data/object_layout.h"

namespace ladle {
namespace {

constexpr std::string_view kBoxKey = "image/object/bbox/xmin";

// The Object Detection API's keys, then those of TensorFlow's tutorials.
constexpr auto kSizeKeys = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"image/height", "image/width"}, {"height", "width"}, {"rows", "cols"}});

// 0 unless the feature is one number that could be a side.
int Side(const Record& record, std::string_view key) {
  if (record.KindOf(key) != Record::Kind::kIntegers) return 0;
  const absl::StatusOr<Record::Integers> values = record.Int64s(key);
  if (!values.ok() || values->size() != 1) return 0;
  return values->front() > 0 && values->front() <= kMaxImageSide ? values->front() : 0;
}

bool AreTransposed(Size a, Size b) { return a != b && a == Size{b.width, b.height}; }

absl::Status CheckRawShape(const Record& record, size_t samples, Size shape) {
  const std::optional<Size> stated = StatedSize(record);
  // A size that does not fit the samples is that of a photo from which the pixels were made.
  if (!stated || *stated == shape || samples % stated->pixels() != 0) return absl::OkStatus();
  const size_t channels = samples / stated->pixels();
  if (channels < 1 || channels > kChannels + 1) return absl::OkStatus();
  return BadRecord(absl::StrCat("raw_shape is ", shape.height, " high and ", shape.width,
                                " wide, but the record states a height of ", stated->height,
                                " and a width of ", stated->width, "; set raw_shape: [",
                                stated->height, ", ", stated->width, ", ", channels, "]"));
}

absl::StatusOr<Size> OpenNumbers(const Record& record, std::string_view image_key,
                                 const ImageSettings& settings, Decoder& decoder) {
  if (!settings.raw) {
    return BadRecord(absl::StrCat("feature ", Quoted(image_key), " holds ",
                                  NameOf(record.KindOf(image_key)), ", not bytes; if they are ",
                                  "pixels, set raw_shape and value_range"));
  }
  LADLE_ASSIGN_OR_RETURN(std::vector<double> samples, NumbersOf(record, image_key));
  LADLE_RETURN_IF_ERROR(CheckRawShape(record, samples.size(), settings.raw->size));
  return decoder.OpenSamples(std::move(samples), settings);
}

}  // namespace

std::optional<Size> StatedSize(const Record& record) {
  for (const auto& [height, width] : kSizeKeys) {
    if (!record.Has(height)) continue;
    const Size size = {Side(record, height), Side(record, width)};
    if (size.pixels() > 0) return size;
  }
  return std::nullopt;
}

absl::StatusOr<std::vector<double>> NumbersOf(const Record& record, std::string_view key) {
  if (record.KindOf(key) != Record::Kind::kIntegers) return record.Doubles(key);
  LADLE_ASSIGN_OR_RETURN(const Record::Integers values, record.Int64s(key));
  return std::vector<double>(values.begin(), values.end());
}

absl::StatusOr<Size> OpenAsStated(const Record& record, std::string_view image_key,
                                  const v1::Dataset& spec, const ImageSettings& settings,
                                  Decoder& decoder) {
  const absl::StatusOr<std::string_view> bytes = record.Bytes(image_key);
  if (!bytes.ok()) {
    const Record::Kind kind = record.KindOf(image_key);
    if (kind != Record::Kind::kFloats && kind != Record::Kind::kIntegers) return bytes.status();
    return OpenNumbers(record, image_key, settings, decoder);
  }
  const std::string_view encoded = *bytes;
  if (settings.raw) {
    LADLE_RETURN_IF_ERROR(CheckRawShape(record, encoded.size(), settings.raw->size));
    return decoder.Open(encoded, settings);
  }
  LADLE_ASSIGN_OR_RETURN(const Size size, decoder.Open(encoded, settings));
  const bool is_settled = spec.has_apply_exif_orientation() || spec.decoder().has_drawn_upright();
  if (is_settled || (!record.Has(kBoxKey) && !record.Has(kObjectCountKey))) return size;
  const Size stated = StatedSize(record).value_or(size);
  if (stated == size || stated != UprightSize(size, ExifOrientation(encoded))) return size;
  ImageSettings upright = settings;
  upright.apply_exif_orientation = true;
  return decoder.Open(encoded, upright);
}

absl::Status CheckOrientationOfBoxes(const Record& record, std::string_view image_key,
                                     const v1::Dataset& spec, Size served) {
  if (!spec.raw_shape().empty()) return absl::OkStatus();
  LADLE_ASSIGN_OR_RETURN(const std::string_view encoded, record.Bytes(image_key));
  const int orientation = ExifOrientation(encoded);
  if (orientation == 1) return absl::OkStatus();
  // Only a quarter turn of an image that is not square shows in its size.
  const bool size_tells = UprightSize(served, orientation) != served;
  const Size stated = StatedSize(record).value_or(Size());
  if (!spec.has_apply_exif_orientation()) {
    if (size_tells && stated == served) return absl::OkStatus();
    return Invalid("the image has EXIF orientation ", orientation,
                   ", and the record does not show which way up its boxes were drawn; set ",
                   "apply_exif_orientation: true if on the upright image, as viewers and most ",
                   "labeling tools show it, or false if on the stored one, as TensorFlow reads it");
  }
  if (!size_tells || !AreTransposed(stated, served)) return absl::OkStatus();
  const bool is_applied = spec.apply_exif_orientation();
  return Invalid(
      "the record states the size of the ", is_applied ? "stored" : "upright",
      " image, so its boxes were drawn on that; set apply_exif_orientation: ",
      is_applied ? "false" : "true",
      ", or to have the boxes turned, decoder.drawn_upright: ", is_applied ? "false" : "true");
}

}  // namespace ladle
