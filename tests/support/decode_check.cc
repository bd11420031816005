#include "tests/support/decode_check.h"

#include <hwy/targets.h>

#include <cstring>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "core/base/status.h"
#include "core/codec/decoder.h"
#include "core/codec/jpeg/baseline/late_stores.h"
#include "core/codec/png/png.h"
#include "core/codec/readers.h"
#include "tests/support/mutate.h"

namespace ladle {
namespace {

using baseline::LoadsWaitForStores;
using baseline::SetLoadsWaitForStores;

// A damaged header can declare far more than is worth decoding.
constexpr int64_t kMaxPixels = 1 << 20;

bool SamePixels(ImageView a, ImageView b) {
  if (a.size != b.size) return false;
  for (int y = 0; y < a.size.height; ++y) {
    if (std::memcmp(a.Row(y), b.Row(y), a.row_bytes()) != 0) return false;
  }
  return true;
}

std::string Compare(const absl::StatusOr<ImageView>& actual, const absl::StatusOr<ImageView>& whole,
                    Rect region) {
  if (actual.status().message() != whole.status().message()) {
    return absl::StrCat(actual.status().ToString(), " instead of ", whole.status().ToString());
  }
  if (!whole.ok() || SamePixels(*actual, whole->Window(region))) return "";
  return absl::StrCat("other pixels in ", region.size.height, "x", region.size.width, " at ",
                      region.top, ", ", region.left);
}

std::string CheckJpeg(std::string_view encoded, const absl::StatusOr<ImageView>& whole, Size size,
                      Rng& rng) {
  thread_local Decoder decoder;
  const absl::Cleanup restore = [wait = LoadsWaitForStores()] { SetLoadsWaitForStores(wait); };
  const auto decode = [&](Rect region, KeptSeekPoints kept) -> absl::StatusOr<ImageView> {
    SetLoadsWaitForStores(rng.Chance(0.5));
    LADLE_RETURN_IF_ERROR(decoder.Open(encoded).status());
    return decoder.Decode(region, /*known_sound=*/false, kept);
  };
  const Rect first = rng.Chance(0.5) ? Rect{0, 0, size} : RandomRegion(size, rng);
  const size_t max_bytes = 12 + rng.Below(1 << rng.Below(12));
  if (const std::string fault = Compare(decode(first, {.max_bytes = max_bytes}), whole, first);
      !fault.empty()) {
    return "on the first pass, " + fault;
  }
  const std::string points(decoder.new_seek_points());
  if (points.empty()) return "";
  if (!whole.ok()) return "seek points for a bad image";
  for (int i = 0; i < 3; ++i) {
    const Rect region = RandomRegion(size, rng);
    if (const std::string fault = Compare(decode(region, {points}), whole, region);
        !fault.empty()) {
      return "with seek points, " + fault;
    }
    if (!decoder.new_seek_points().empty()) return "the seek points were not used";
  }
  // Only the cache's checksum keeps these from giving wrong pixels, but they must do no harm.
  const std::string wrong = Mutated(points, rng);
  return decode({0, 0, size}, {wrong}).ok() ? "" : "wrong seek points changed the verdict";
}

std::string CheckPng(std::string_view encoded, Rng& rng) {
  thread_local PlainPngDecoder decoder;
  ImageBuffer buffer;
  const std::optional<Size> size = decoder.Open(encoded);
  if (!size) return "";
  const Rect region = rng.Chance(0.5) ? Rect{0, 0, *size} : RandomRegion(*size, rng);
  const OpenedImage library = OpenPng(encoded, {});
  if (!library.ok() || (*library)->header().size != *size) return "another header than libpng's";
  ImageBuffer whole;
  return Compare(decoder.Decode(region, buffer), (*library)->Decode({0, 0, *size}, {}, whole),
                 region);
}

template <typename Check>
std::string OnEachTarget(Check check) {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  const absl::Cleanup restore = [] { hwy::SetSupportedTargetsForTest(0); };
  for (const int64_t target : targets) {
    hwy::SetSupportedTargetsForTest(target);
    if (const std::string fault = check(); !fault.empty()) {
      return absl::StrCat(hwy::TargetName(target), ": ", fault);
    }
  }
  return "";
}

}  // namespace

Rect RandomRegion(Size size, Rng& rng) {
  const int top = rng.Below(size.height);
  const int left = rng.Below(size.width);
  return {top, left, {1 + rng.Below(size.height - top), 1 + rng.Below(size.width - left)}};
}

std::string FindDecodeDifference(std::string_view bytes, Rng& rng) {
  // With nothing after the last byte, so that AddressSanitizer sees any read past it.
  const std::vector<char> exact(bytes.begin(), bytes.end());
  const std::string_view encoded(exact.data(), exact.size());
  if (encoded.starts_with("\x89PNG")) return OnEachTarget([&] { return CheckPng(encoded, rng); });
  JpegDecoder library;
  const absl::StatusOr<Size> size = library.Open(encoded);
  if (!size.ok() || size->pixels() > kMaxPixels) return "";
  ImageBuffer buffer;
  const absl::StatusOr<ImageView> whole =
      library.Decode({0, 0, *size}, /*known_sound=*/false, buffer);
  return OnEachTarget([&] { return CheckJpeg(encoded, whole, *size, rng); });
}

std::string FindRegionDifference(std::string_view bytes, Rng& rng) {
  constexpr size_t kMaxBytes = 32 << 20;
  const std::vector<char> exact(bytes.begin(), bytes.end());
  const std::string_view encoded(exact.data(), exact.size());
  ImageSettings settings;
  if (rng.Chance(0.5)) settings.value_range = {-1, 100};
  Decoder of_whole;
  Decoder of_region;
  const absl::StatusOr<Size> size = of_whole.Open(encoded, settings);
  if (!size.ok() || of_whole.DecodingBytes({0, 0, *size}) > kMaxBytes) return "";
  of_region.Open(encoded, settings).IgnoreError();
  const Rect region = RandomRegion(*size, rng);
  return Compare(of_region.Decode(region, /*known_sound=*/false),
                 of_whole.Decode({0, 0, *size}, /*known_sound=*/false), region);
}

}  // namespace ladle
