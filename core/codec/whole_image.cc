#include "core/codec/whole_image.h"

#include <opencv2/core.hpp>
#include <opencv2/core/utils/logger.hpp>
#include <opencv2/imgcodecs.hpp>

#include "core/base/status.h"
#include "core/codec/formats.h"
#include "core/codec/limits.h"
#include "core/codec/raw_pixels.h"
#include "core/codec/stored_colours.h"
#include "core/codec/tiff_strips.h"
#include "core/codec/tiff_tags.h"

namespace ladle {
namespace {

// The value that OpenCV leaves white at, if it does not scale it to 255 itself; otherwise 0.
int UnscaledWhite(std::string_view pnm) {
  if (pnm[1] == '1' || pnm[1] == '4') return 0;
  const int white = PnmMaxValue(pnm);
  const bool is_text = pnm[1] < '4';
  return white == UINT8_MAX || white == UINT16_MAX || (is_text && white < UINT8_MAX) ? 0 : white;
}

absl::Status WhyUndecodable(std::string_view encoded, std::string_view format) {
  const uint64_t bits = format == "TIFF" ? ReadTiffTag(encoded, TiffTag::kBitsPerSample) : 0;
  if (bits != 32 && bits != 64) return DamagedImage(format);
  return BadRecord(absl::StrCat("the TIFF image has ", bits, "-bit samples, which have no set ",
                                "range; save it with integers of 8 or 16 bits"));
}

}  // namespace

absl::StatusOr<ImageView> DecodeWithOpenCv(std::string_view encoded, ImageBuffer& buffer) {
  // It would log each oddity and each bad image, in every pass.
  [[maybe_unused]] static const auto kFormerLevel =
      cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
  LADLE_RETURN_IF_ERROR(CheckHeader(encoded));
  const std::string_view format = FormatOf(encoded);
  std::string altered;
  encoded = WithOnlyStoredColours(encoded, altered);
  const int white = format == "PNM" ? UnscaledWhite(encoded) : 0;
  cv::Mat decoded;
  try {
    decoded = cv::imdecode(
        {reinterpret_cast<const uint8_t*>(encoded.data()), static_cast<int>(encoded.size())},
        cv::IMREAD_COLOR_RGB | cv::IMREAD_IGNORE_ORIENTATION |
            (white > 0 ? cv::IMREAD_ANYDEPTH : 0));
    if (white > 0 && !decoded.empty()) decoded.convertTo(decoded, CV_8U, 255.0 / white);
  } catch (const cv::Exception& error) {
    if (error.code == cv::Error::StsNoMem) throw std::bad_alloc();
    return BadRecord(absl::StrCat("cannot decode the ", format, " image: ", error.err));
  }
  if (decoded.empty() || decoded.type() != CV_8UC3) return WhyUndecodable(encoded, format);
  if (format == "TIFF" && !TiffStripsAreSound(encoded)) return DamagedImage(format);
  const Size size = {decoded.rows, decoded.cols};
  LADLE_RETURN_IF_ERROR(CheckDeclaredSize(size));
  const MutableImageView image = buffer.Reset(size);
  decoded.copyTo(cv::Mat(size.height, size.width, CV_8UC3, image.data));
  return ImageView(image);
}

absl::StatusOr<ImageView> DecodeRaw(std::string_view pixels, ImageSettings::Raw shape,
                                    ImageBuffer& buffer) {
  const auto [size, channels] = shape;
  if (std::ssize(pixels) != size.pixels() * channels) {
    return BadRecord(absl::StrCat("raw_shape [", size.height, ", ", size.width, ", ", channels,
                                  "] needs an image of ", size.pixels() * channels, " bytes; ",
                                  DescribeBytes(pixels)));
  }
  const MutableImageView image = buffer.Reset(size);
  const auto* row = reinterpret_cast<const uint8_t*>(pixels.data());
  for (int y = 0; y < size.height; ++y, row += size.width * channels) {
    RowToRgb(row, size.width, channels, image.Row(y));
  }
  return ImageView(image);
}

}  // namespace ladle
