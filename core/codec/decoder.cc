#include "core/codec/decoder.h"

#include <algorithm>
#include <array>
#include <opencv2/core.hpp>
#include <opencv2/imgcodecs.hpp>

#include "core/base/status.h"
#include "core/codec/baseline/region_decoder.h"
#include "core/codec/limits.h"

namespace ladle {
namespace {

using std::string_view_literals::operator""sv;

struct Format {
  std::string_view name;
  std::string_view signature;
};

// OpenCV knows more, but decodes some of those through temporary files.
constexpr std::array<Format, 6> kOpenCvFormats = {{{"PNG", "\x89PNG"},
                                                   {"WebP", "RIFF"},
                                                   {"BMP", "BM"},
                                                   {"GIF", "GIF8"},
                                                   {"TIFF", "II*\0"sv},
                                                   {"TIFF", "MM\0*"sv}}};

Size DeclaredPngSize(std::string_view png) {
  if (png.size() < 24) return {};
  const auto side_at = [png](size_t offset) {
    uint32_t side = 0;
    for (const unsigned char byte : png.substr(offset, 4)) side = side << 8 | byte;
    return static_cast<int>(std::min<uint32_t>(side, INT32_MAX));
  };
  return {.height = side_at(20), .width = side_at(16)};
}

absl::StatusOr<ImageView> DecodeWithOpenCv(std::string_view encoded, std::string_view format,
                                           ImageBuffer& buffer) {
  if (format == "PNG") LADLE_RETURN_IF_ERROR(CheckDeclaredSize(DeclaredPngSize(encoded)));
  cv::Mat decoded;
  try {
    // libjpeg ignores EXIF orientation, so the other formats do too.
    decoded = cv::imdecode(
        {reinterpret_cast<const uint8_t*>(encoded.data()), static_cast<int>(encoded.size())},
        cv::IMREAD_COLOR_RGB | cv::IMREAD_IGNORE_ORIENTATION);
  } catch (const cv::Exception& error) {
    if (error.code == cv::Error::StsNoMem) throw std::bad_alloc();
    return BadRecord(absl::StrCat("cannot decode the ", format, " image: ", error.err));
  }
  if (decoded.empty() || decoded.type() != CV_8UC3) {
    return BadRecord(absl::StrCat("cannot decode the ", format, " image: damaged or cut off"));
  }
  const Size size = {decoded.rows, decoded.cols};
  LADLE_RETURN_IF_ERROR(CheckDeclaredSize(size));
  const MutableImageView image = buffer.Reset(size);
  decoded.copyTo(cv::Mat(size.height, size.width, CV_8UC3, image.data));
  return ImageView(image);
}

}  // namespace

Decoder::Decoder() : baseline_(std::make_unique<baseline::RegionDecoder>()) {}
Decoder::~Decoder() = default;

absl::StatusOr<Size> Decoder::Open(std::string_view encoded, const ImageSettings& /*settings*/) {
  decoded_ = {};
  frame_.reset();
  is_plain_png_ = false;
  new_seek_points_.clear();
  if (encoded.starts_with("\xff\xd8")) {
    LADLE_ASSIGN_OR_RETURN(const Size size, jpeg_.Open(encoded));
    frame_ = jpeg_.BaselineFrame();
    return size;
  }
  if (const std::optional<Size> size = png_.Open(encoded)) {
    is_plain_png_ = true;
    return *size;
  }
  for (const Format& format : kOpenCvFormats) {
    if (encoded.starts_with(format.signature)) {
      LADLE_ASSIGN_OR_RETURN(decoded_, DecodeWithOpenCv(encoded, format.name, buffer_));
      return decoded_.size;
    }
  }
  if (encoded.empty()) return BadRecord("the image is empty");
  return BadRecord(absl::StrCat("the image is not JPEG, PNG, WebP, BMP, GIF or TIFF; its ",
                                encoded.size(), " bytes start with ",
                                Quoted(encoded.substr(0, 16))));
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
  if (is_plain_png_) return png_.Decode(region, buffer_);
  if (decoded_.data != nullptr) return decoded_.Window(region);
  if (const std::optional<ImageView> pixels = DecodeBaseline(region, kept)) return *pixels;
  return jpeg_.Decode(region, known_sound, buffer_);
}

}  // namespace ladle
