#include "core/images/shrinker.h"

#include <algorithm>
#include <optional>

#include "core/base/status.h"
#include "core/codec/jpeg/turbo.h"
#include "core/codec/orientation.h"
#include "core/codec/readers.h"
#include "core/config/checks.h"
#include "core/kernels/resize.h"

namespace ladle {
namespace {

// A model sees a small copy's pixels one for one, so those are kept more finely.
constexpr int kMaxFineSide = 256;
constexpr int kFineQuality = 95;
constexpr int kQuality = 90;

// Decoders reduce by averaging squares, which aliases. So they stop at one and a half times the
// wanted size, and leave the rest to a proper filter.
int DivisorFor(Size stored, Size wanted) {
  int divisor = 8;
  while (divisor > 1 && 2 * LongerSide(stored) < 3 * divisor * LongerSide(wanted)) divisor /= 2;
  return divisor;
}

}  // namespace

absl::Status CheckMaxSide(const v1::Dataset& spec) {
  return spec.has_max_side() ? CheckRange("max_side", spec.max_side(), {8, 16384})
                             : absl::OkStatus();
}

Size ShrunkSize(Size stored, int max_side) {
  const int64_t longer = LongerSide(stored);
  if (max_side == 0 || longer <= max_side) return stored;
  const auto scaled = [&](int64_t side) {
    return std::max(1, static_cast<int>((2 * side * max_side + longer) / (2 * longer)));
  };
  return {scaled(stored.height), scaled(stored.width)};
}

double LikelyCopyBytes(Size size) {
  return (LongerSide(size) <= kMaxFineSide ? 0.7 : 0.3) * static_cast<double>(size.pixels());
}

bool NeedsShrinking(const Original& image, int max_side) {
  if (max_side == 0) return false;
  if (LongerSide(image.size) > max_side) return true;
  const std::string_view format = image.decoder.format();
  return image.size.pixels() >= kMinPixelsForSpeed &&
         (format == "AVIF" || (format == "WebP" && IsLossyWebp(image.encoded)));
}

absl::StatusOr<ImageView> Shrinker::DecodeReduced(const Original& image, Size wanted,
                                                  ScratchCheck check) {
  Decoder& decoder = image.decoder;
  const Rect whole = {0, 0, image.size};
  const int divisor = DivisorFor(image.size, wanted);
  const bool is_jpeg = decoder.format() == "JPEG";
  const bool is_webp = decoder.format() == "WebP" && IsLossyWebp(image.encoded);
  // Values are clipped to their range before they are averaged.
  if (divisor > 1 && (is_jpeg || is_webp) && !image.settings.value_range) {
    const Size size = {(image.size.height + divisor - 1) / divisor,
                       (image.size.width + divisor - 1) / divisor};
    // The library holds what it would for any region, and the result may have to be turned.
    LADLE_RETURN_IF_ERROR(
        check(decoder.DecodingBytes({0, 0, {1, 1}}) + 2 * size.pixels() * kChannels));
    const int turn = decoder.orientation();
    const std::optional<ImageView> reduced =
        is_jpeg ? DecodeReducedJpeg(image.encoded, divisor, reduced_)
                : DecodeReducedWebp(image.encoded, UprightSize(size, turn), reduced_);
    if (reduced) return turn == 1 ? *reduced : TurnUpright(*reduced, turn, upright_);
  }
  LADLE_RETURN_IF_ERROR(check(decoder.DecodingBytes(whole)));
  return decoder.Decode(whole, /*known_sound=*/false);
}

absl::StatusOr<ImageView> Shrinker::ShrinkPixels(const Original& image, int max_side,
                                                 ScratchCheck check) {
  const Size size = ShrunkSize(image.size, max_side);
  // The resized pixels, the encoder's growing buffer and the result.
  const size_t own_bytes = 3 * size.pixels() * kChannels;
  LADLE_ASSIGN_OR_RETURN(ImageView pixels, DecodeReduced(image, size, [&](size_t bytes) {
                           return check(bytes + own_bytes);
                         }));
  if (pixels.size != size) {
    const MutableImageView resized = resized_.Reset(size);
    Resize(pixels, resized, {.antialias = true, .filter = Filter::kCubic});
    pixels = resized;
  }
  return pixels;
}

absl::StatusOr<std::string> Shrinker::Shrink(const Original& image, int max_side,
                                             ScratchCheck check) {
  LADLE_ASSIGN_OR_RETURN(const ImageView pixels, ShrinkPixels(image, max_side, check));
  return LongerSide(pixels.size) <= kMaxFineSide ? EncodeJpeg(pixels, kFineQuality, Chroma::kFull)
                                                 : EncodeJpeg(pixels, kQuality, Chroma::kHalf);
}

}  // namespace ladle
