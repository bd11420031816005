#include "core/codec/decoder.h"

#include "core/base/status.h"
#include "core/codec/baseline/region_decoder.h"
#include "core/codec/formats.h"
#include "core/codec/orientation.h"
#include "core/codec/segments.h"
#include "core/codec/whole_image.h"

namespace ladle {

Decoder::Decoder() : baseline_(std::make_unique<baseline::RegionDecoder>()) {}
Decoder::~Decoder() = default;

absl::StatusOr<Size> Decoder::Open(std::string_view encoded, const ImageSettings& settings) {
  decoded_ = {};
  frame_.reset();
  is_plain_png_ = false;
  new_seek_points_.clear();
  format_ = settings.raw ? "raw" : FormatOf(encoded);
  orientation_ = settings.apply_exif_orientation && !settings.raw ? ExifOrientation(encoded) : 1;
  LADLE_ASSIGN_OR_RETURN(stored_size_, OpenStored(encoded, settings));
  return UprightSize(stored_size_, orientation_);
}

absl::StatusOr<Size> Decoder::OpenStored(std::string_view encoded, const ImageSettings& settings) {
  if (encoded.empty()) return BadRecord("the image is empty");
  if (settings.raw) {
    LADLE_ASSIGN_OR_RETURN(decoded_, DecodeRaw(encoded, *settings.raw, buffer_));
    return decoded_.size;
  }
  if (format_.empty()) {
    return BadRecord(absl::StrCat("the image is not JPEG, PNG, WebP, BMP, GIF, TIFF or PNM; ",
                                  DescribeBytes(encoded), "; bare uint8 pixels need raw_shape"));
  }
  if (format_ == "JPEG") {
    if (settings.accept_cut_off_jpegs) encoded = WithoutCutOffSegment(encoded);
    LADLE_ASSIGN_OR_RETURN(const Size size, jpeg_.Open(encoded, settings.accept_cut_off_jpegs));
    frame_ = jpeg_.BaselineFrame();
    return size;
  }
  if (const std::optional<Size> size = png_.Open(encoded)) {
    is_plain_png_ = true;
    return *size;
  }
  LADLE_ASSIGN_OR_RETURN(decoded_, DecodeWithOpenCv(encoded, buffer_));
  return decoded_.size;
}

bool Decoder::met_stray_bytes() const {
  return format_ == "JPEG" && (jpeg_.met_stray_bytes() || (frame_ && baseline_->met_stray_bytes()));
}

std::optional<ImageView> Decoder::DecodeBaseline(Rect region, KeptSeekPoints kept) {
  if (!frame_ || !baseline_->Open(*frame_)) return std::nullopt;
  // Only a sound image gets seek points, so having them also spares it the check.
  if (const auto points = baseline::SeekPoints::Parse(kept.bytes, *frame_)) {
    return baseline_->Decode(*points, region, buffer_);
  }
  if (!baseline_->Survey(kept.max_bytes, new_seek_points_)) {
    new_seek_points_.clear();
    return std::nullopt;
  }
  const std::optional<ImageView> pixels =
      baseline_->Decode(*baseline::SeekPoints::Parse(new_seek_points_, *frame_), region, buffer_);
  if (new_seek_points_.size() > kept.max_bytes) new_seek_points_.clear();
  return pixels;
}

absl::StatusOr<ImageView> Decoder::Decode(Rect region, bool known_sound, KeptSeekPoints kept) {
  if (orientation_ == 1) return DecodeStored(region, known_sound, kept);
  LADLE_ASSIGN_OR_RETURN(
      const ImageView stored,
      DecodeStored(StoredRegion(region, stored_size_, orientation_), known_sound, kept));
  return TurnUpright(stored, orientation_, upright_);
}

absl::StatusOr<ImageView> Decoder::DecodeStored(Rect region, bool known_sound,
                                                KeptSeekPoints kept) {
  if (is_plain_png_) return png_.Decode(region, buffer_);
  if (decoded_.data != nullptr) return decoded_.Window(region);
  if (const std::optional<ImageView> pixels = DecodeBaseline(region, kept)) return *pixels;
  return jpeg_.Decode(region, known_sound, buffer_);
}

}  // namespace ladle
