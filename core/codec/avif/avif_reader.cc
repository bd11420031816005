#include <avif/avif.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <new>

#include "core/base/status.h"
#include "core/codec/avif/yuv.h"
#include "core/codec/limits.h"
#include "core/codec/readers.h"

namespace ladle {
namespace {

using Library = std::unique_ptr<avifDecoder, void (*)(avifDecoder*)>;
using Matrix = std::array<std::array<double, kChannels>, kChannels>;

absl::Status Check(avifResult result, const avifDecoder& library) {
  if (result == AVIF_RESULT_OK) return absl::OkStatus();
  if (result == AVIF_RESULT_OUT_OF_MEMORY) throw std::bad_alloc();
  if (result == AVIF_RESULT_NO_CODEC_AVAILABLE) {
    return absl::FailedPreconditionError("libavif was built without an AV1 decoder");
  }
  if (result == AVIF_RESULT_TRUNCATED_DATA) return DamagedImage("AVIF");
  const std::string_view detail = library.diag.error;
  return BadRecord(absl::StrCat("cannot decode the AVIF image: ", avifResultToString(result),
                                detail.empty() ? "" : ": ", detail));
}

// Reads the boxes that describe the image, and none of its pixels.
absl::StatusOr<Library> Parse(std::string_view encoded) {
  static_assert(kMaxImagePixels == int64_t{AVIF_DEFAULT_IMAGE_SIZE_LIMIT});
  Library library(avifDecoderCreate(), avifDecoderDestroy);
  if (library == nullptr) throw std::bad_alloc();
  library->maxThreads = 1;
  library->imageDimensionLimit = kMaxImageSide;
  library->ignoreExif = library->ignoreXMP = AVIF_TRUE;
  // Older encoders left out boxes that the pixels do not depend on.
  library->strictFlags = AVIF_STRICT_DISABLED;
  const auto* bytes = reinterpret_cast<const uint8_t*>(encoded.data());
  LADLE_RETURN_IF_ERROR(
      Check(avifDecoderSetIOMemory(library.get(), bytes, encoded.size()), *library));
  LADLE_RETURN_IF_ERROR(Check(avifDecoderParse(library.get()), *library));
  return library;
}

// For a luma that is these shares of red and blue, and the rest of green.
Matrix FromLumaShares(double red, double blue) {
  const double green = 1 - red - blue;
  return {{{1, 0, 2 * (1 - red)},
           {1, -2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green},
           {1, 2 * (1 - blue), 0}}};
}

// From Y, U and V to red, green and blue, as ITU-T H.273 defines it.
absl::StatusOr<Matrix> MatrixOf(const avifImage& image) {
  if (image.yuvFormat == AVIF_PIXEL_FORMAT_YUV400) return Matrix{{{1, 0, 0}, {1, 0, 0}, {1, 0, 0}}};
  switch (image.matrixCoefficients) {
    case AVIF_MATRIX_COEFFICIENTS_IDENTITY:
      return Matrix{{{0, 0, 1}, {1, 0, 0}, {0, 1, 0}}};
    case AVIF_MATRIX_COEFFICIENTS_YCGCO:
      return Matrix{{{1, -1, 1}, {1, 1, 0}, {1, -1, -1}}};
    case AVIF_MATRIX_COEFFICIENTS_UNSPECIFIED:
    case AVIF_MATRIX_COEFFICIENTS_BT470BG:
    case AVIF_MATRIX_COEFFICIENTS_BT601:
      return FromLumaShares(0.299, 0.114);
    case AVIF_MATRIX_COEFFICIENTS_BT709:
      return FromLumaShares(0.2126, 0.0722);
    case AVIF_MATRIX_COEFFICIENTS_FCC:
      return FromLumaShares(0.3, 0.11);
    case AVIF_MATRIX_COEFFICIENTS_SMPTE240:
      return FromLumaShares(0.212, 0.087);
    case AVIF_MATRIX_COEFFICIENTS_BT2020_NCL:
      return FromLumaShares(0.2627, 0.0593);
    case AVIF_MATRIX_COEFFICIENTS_CHROMA_DERIVED_NCL: {
      // Red, green, blue and white, as x and y. Luma is each primary's share of white's light.
      std::array<float, 8> xy = {};
      avifColorPrimariesGetValues(image.colorPrimaries, xy.data());
      const auto area = [&](int a, int b, int c) {
        return double{xy[2 * b] - xy[2 * a]} * (xy[2 * c + 1] - xy[2 * a + 1]) -
               double{xy[2 * c] - xy[2 * a]} * (xy[2 * b + 1] - xy[2 * a + 1]);
      };
      const double whole = area(0, 1, 2) * xy[7];
      return FromLumaShares(area(3, 1, 2) * xy[1] / whole, area(0, 1, 3) * xy[5] / whole);
    }
    default:
      return BadRecord(absl::StrCat("the AVIF image's colours use matrix coefficients ",
                                    image.matrixCoefficients,
                                    ", which are not read; 0 to 2, 4 to 9 and 12 are"));
  }
}

Size SizeOf(const avifImage& image) {
  return {static_cast<int>(image.height), static_cast<int>(image.width)};
}

absl::StatusOr<YuvImage> PlanesOf(const avifImage& image) {
  LADLE_ASSIGN_OR_RETURN(const Matrix matrix, MatrixOf(image));
  YuvImage yuv = {.size = SizeOf(image), .bits = static_cast<int>(image.depth)};
  avifPixelFormatInfo format;
  avifGetPixelFormatInfo(image.yuvFormat, &format);
  yuv.sampling = {1 << format.chromaShiftY, 1 << format.chromaShiftX};
  if (image.alphaPremultiplied) yuv.alpha = {image.alphaPlane, image.alphaRowBytes};
  const bool is_limited = image.yuvRange == AVIF_RANGE_LIMITED;
  const int step = 1 << (yuv.bits - 8);
  for (int plane = 0; plane < kChannels; ++plane) {
    yuv.planes[plane] = {image.yuvPlanes[plane], image.yuvRowBytes[plane]};
    const bool is_chroma =
        plane > 0 && image.matrixCoefficients != AVIF_MATRIX_COEFFICIENTS_IDENTITY;
    yuv.zeros[plane] = static_cast<float>(step * (is_chroma ? 128 : is_limited ? 16 : 0));
    const int span = is_limited ? step * (is_chroma ? 224 : 219) : 256 * step - 1;
    for (int channel = 0; channel < kChannels; ++channel) {
      yuv.weights[channel][plane] = static_cast<float>(matrix[channel][plane] / span);
    }
  }
  return yuv;
}

// AV1 is decoded whole, to the same samples by every decoder. Only the region becomes RGB.
class AvifReader : public ImageReader {
 public:
  explicit AvifReader(Library library) : library_(std::move(library)) {
    header_.size = SizeOf(*library_->image);
    header_.full_range = SampleRange::OfUnsigned(static_cast<int>(library_->image->depth));
    // A frame states a size of its own, which must not take more memory than is reserved. The tiles
    // of a grid may reach past the image.
    constexpr int kOverhang = 512;
    const Size largest = {header_.size.height + kOverhang, header_.size.width + kOverhang};
    library_->imageSizeLimit = std::min(largest.pixels(), kMaxImagePixels);
  }

  DecodingMemory Memory(Rect region) const override {
    // Film grain, enlargement, a grid or a layer has the decoder hold a frame two or three times.
    constexpr size_t kFrames = 3;
    const avifImage& image = *library_->image;
    const size_t planes =
        (image.yuvFormat == AVIF_PIXEL_FORMAT_YUV444 ? 3 : 2) + (library_->alphaPresent ? 1 : 0);
    const size_t frame = planes * (image.depth > 8 ? 2 : 1) * library_->imageSizeLimit;
    return {region.size, (2 << 20) + kFrames * frame};
  }

  absl::StatusOr<ImageView> Decode(Rect region, std::optional<SampleRange> range,
                                   ImageBuffer& buffer) override {
    errno = 0;
    const avifResult result = avifDecoderNextImage(library_.get());
    // The library reports a lack of memory in its AV1 decoder as damage.
    if (result != AVIF_RESULT_OK && errno == ENOMEM) throw std::bad_alloc();
    LADLE_RETURN_IF_ERROR(Check(result, *library_));
    LADLE_ASSIGN_OR_RETURN(const YuvImage planes, PlanesOf(*library_->image));
    if (planes.size != header_.size || SampleRange::OfUnsigned(planes.bits) != header_.full_range) {
      return BadRecord("the AVIF image's frame has another size or depth than its header states");
    }
    const MutableImageView pixels = buffer.Reset(region.size);
    YuvToRgb(planes, region, range.value_or(*header_.full_range), pixels);
    return ImageView(pixels);
  }

 private:
  const Library library_;
};

}  // namespace

OpenedImage OpenAvif(std::string_view encoded) {
  LADLE_ASSIGN_OR_RETURN(Library library, Parse(encoded));
  const avifImage& image = *library->image;
  if (SizeOf(image).pixels() == 0 || image.depth < 8 || image.depth > 16) {
    return DamagedImage("AVIF");
  }
  return std::make_unique<AvifReader>(std::move(library));
}

int AvifOrientation(std::string_view encoded) {
  // By quarter turns to the left, then by what follows: nothing, or a mirror along either axis.
  constexpr std::array<std::array<int, 3>, 4> kOrientations = {
      {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}}};
  const absl::StatusOr<Library> library = Parse(encoded);
  if (!library.ok()) return 1;
  const avifImage& image = *(*library)->image;
  const bool turns = (image.transformFlags & AVIF_TRANSFORM_IROT) != 0;
  const bool mirrors = (image.transformFlags & AVIF_TRANSFORM_IMIR) != 0;
  return kOrientations[turns ? image.irot.angle % 4 : 0][mirrors ? 1 + image.imir.axis % 2 : 0];
}

}  // namespace ladle
