#include <webp/decode.h>

#include <algorithm>
#include <cerrno>
#include <new>

#include "core/base/status.h"
#include "core/codec/byte_order.h"
#include "core/codec/formats.h"
#include "core/codec/jpeg/segments.h"
#include "core/codec/limits.h"
#include "core/codec/readers.h"

namespace ladle {
namespace {

bool IsAnimated(std::string_view webp) {
  constexpr uint64_t kAnimationFlag = 2;
  return BytesAt(webp, 12, 4) == "VP8X" && (LittleEndian(webp, 20, 1) & kAnimationFlag) != 0;
}

// libwebp takes a crop's edges for the image's when it upsamples chroma, so they must lie outside
// the region. A crop also has to start on a chroma sample.
Rect CropAround(Rect region, Size image) {
  const int top = std::max(0, region.top - 1) / 2 * 2;
  const int left = std::max(0, region.left - 1) / 2 * 2;
  return {top, left,
          Size{std::min(image.height, region.bottom() + 1) - top,
               std::min(image.width, region.right() + 1) - left}};
}

// `options` say which part of the image fills `pixels`, or to what size it is scaled.
absl::Status DecodeInto(std::string_view webp, const WebPDecoderOptions& options,
                        MutableImageView pixels) {
  WebPDecoderConfig config;
  if (WebPInitDecoderConfig(&config) == 0) return absl::InternalError("libwebp is too old");
  config.options = options;
  config.output.colorspace = MODE_RGB;
  config.output.is_external_memory = 1;
  config.output.u.RGBA = {.rgba = pixels.data,
                          .stride = pixels.row_bytes(),
                          .size = static_cast<size_t>(pixels.size.pixels() * kChannels)};
  errno = 0;
  const VP8StatusCode status =
      WebPDecode(reinterpret_cast<const uint8_t*>(webp.data()), webp.size(), &config);
  // The library also reports some damage to alpha as a lack of memory.
  if (status == VP8_STATUS_OUT_OF_MEMORY && errno == ENOMEM) throw std::bad_alloc();
  return status == VP8_STATUS_OK ? absl::OkStatus() : DamagedImage("WebP");
}

// libwebp reads all of each row down to the crop's last, and nothing below it.
absl::StatusOr<ImageView> DecodeCrop(std::string_view webp, Rect crop, Rect region,
                                     ImageBuffer& buffer) {
  WebPDecoderOptions options = {};
  options.use_cropping = 1;
  options.crop_top = crop.top;
  options.crop_left = crop.left;
  options.crop_height = crop.size.height;
  options.crop_width = crop.size.width;
  const MutableImageView pixels = buffer.Reset(crop.size);
  LADLE_RETURN_IF_ERROR(DecodeInto(webp, options, pixels));
  return ImageView(pixels.Window({region.top - crop.top, region.left - crop.left, region.size}));
}

class WebpReader : public ImageReader {
 public:
  WebpReader(std::string_view encoded, Size size) : encoded_(encoded) { header_.size = size; }

  DecodingMemory Memory(Rect region) const override {
    // Lossy colours take a few rows. Lossless colours and alpha are held whole, with their tables.
    const size_t rows = (1 << 20) + size_t{256} * header_.size.width;
    const bool is_only_lossy = BytesAt(encoded_, 12, 4) == "VP8 ";
    return {CheckingCrop(region).size,
            rows + (is_only_lossy ? 0 : 2 * encoded_.size() + 6 * header_.size.pixels())};
  }

  absl::StatusOr<ImageView> Decode(Rect region, std::optional<SampleRange> /*range*/,
                                   ImageBuffer& buffer) override {
    return DecodeCrop(encoded_, CheckingCrop(region), region, buffer);
  }

 private:
  // Reaches the last row, so that damage anywhere is met.
  Rect CheckingCrop(Rect region) const {
    region.size.height = header_.size.height - region.top;
    return CropAround(region, header_.size);
  }

  const std::string_view encoded_;
};

}  // namespace

OpenedImage OpenWebp(std::string_view encoded) {
  if (IsAnimated(encoded)) return OpenWithOpenCv(encoded);
  LADLE_ASSIGN_OR_RETURN(const Size size, CheckedSize(encoded));
  return std::make_unique<WebpReader>(encoded, size);
}

std::optional<ImageView> DecodeSoundWebp(std::string_view encoded, Size size, Rect region,
                                         ImageBuffer& buffer) {
  if (IsAnimated(encoded)) return std::nullopt;
  const auto pixels = DecodeCrop(encoded, CropAround(region, size), region, buffer);
  return pixels.ok() ? std::optional(*pixels) : std::nullopt;
}

bool IsLossyWebp(std::string_view encoded) {
  return FormatOf(encoded) == "WebP" && !FindWebpChunk(encoded, "VP8 ").empty();
}

std::optional<ImageView> DecodeReducedWebp(std::string_view webp, Size size, ImageBuffer& buffer) {
  WebPDecoderOptions options = {};
  options.use_scaling = 1;
  options.scaled_height = size.height;
  options.scaled_width = size.width;
  const MutableImageView pixels = buffer.Reset(size);
  if (!DecodeInto(webp, options, pixels).ok()) return std::nullopt;
  return pixels;
}

}  // namespace ladle
