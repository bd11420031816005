#include "core/codec/decoder.h"

#include <opencv2/imgcodecs.hpp>

#include "core/base/status.h"
#include "tests/support/decode_check.h"
#include "tests/support/images.h"
#include "tests/support/matchers.h"
#include "tests/support/mutate.h"

namespace ladle {
namespace {

absl::StatusOr<std::vector<uint8_t>> DecodeRegion(std::string_view encoded, Rect region,
                                                  bool known_sound) {
  thread_local Decoder decoder;
  LADLE_RETURN_IF_ERROR(decoder.Open(encoded).status());
  LADLE_ASSIGN_OR_RETURN(const ImageView pixels, decoder.Decode(region, known_sound));
  return PixelsOf(pixels);
}

JpegOptions RandomOptions(Rng& rng) {
  constexpr std::array<std::pair<int, int>, 7> kSamplings = {
      {{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}, {4, 2}}};
  const auto [across, down] = kSamplings[rng.Below(kSamplings.size())];
  return {.across = across,
          .down = down,
          .quality = 30 + rng.Below(71),
          .restart_interval = rng.Chance(0.3) ? 1 + rng.Below(9) : 0,
          .gray = rng.Chance(0.1),
          .progressive = rng.Chance(0.3),
          .optimize = rng.Chance(0.3),
          .arithmetic = rng.Chance(0.1)};
}

TEST(Decoder, CropsEqualTheFullDecode) {
  Rng rng(1);
  for (int trial = 0; trial < 600; ++trial) {
    const Size size = {1 + rng.Below(trial % 3 == 0 ? 9 : 90),
                       1 + rng.Below(trial % 4 == 0 ? 9 : 90)};
    const std::string jpeg = EncodeJpeg(TestImage(size, trial), RandomOptions(rng));
    const cv::Mat full =
        cv::imdecode(std::vector<uint8_t>(jpeg.begin(), jpeg.end()), cv::IMREAD_COLOR_RGB);
    for (int crop = 0; crop < 12; ++crop) {
      const Rect region = RandomRegion(size, rng);
      ASSERT_EQ(Must(DecodeRegion(jpeg, region, crop % 2 == 0)),
                PixelsOf(ImageView::Packed(full.data, size).Window(region)))
          << "trial " << trial << ", crop " << crop;
    }
  }
}

// libjpeg then smooths each block by its neighbours, those outside the crop included.
TEST(Decoder, CropsOfAProgressiveJpegThatLacksScansEqualTheFullDecode) {
  Rng rng(3);
  const Size size = {70, 90};
  const std::string whole = EncodeJpeg(TestImage(size, 0), {.progressive = true});
  const size_t first = whole.find("\xff\xda");
  for (size_t end = first; (end = whole.find("\xff\xda", end + 1)) != std::string::npos;) {
    const std::string jpeg = whole.substr(0, end) + "\xff\xd9";
    const std::vector<uint8_t> full = Must(DecodeRegion(jpeg, {0, 0, size}, false));
    for (int crop = 0; crop < 20; ++crop) {
      const Rect region = RandomRegion(size, rng);
      ASSERT_EQ(Must(DecodeRegion(jpeg, region, false)),
                PixelsOf(ImageView::Packed(full.data(), size).Window(region)));
    }
  }
}

TEST(Decoder, VerdictDoesNotDependOnTheCrop) {
  Rng rng(2);
  int bad = 0;
  constexpr int kTrials = 3000;
  for (int trial = 0; trial < kTrials; ++trial) {
    const std::string jpeg =
        Mutated(EncodeJpeg(TestImage({50, 60}, trial), RandomOptions(rng)), rng);
    const absl::StatusOr<Size> size = Decoder().Open(jpeg);
    if (!size.ok() || size->pixels() > 1 << 20) continue;
    const absl::Status verdict = DecodeRegion(jpeg, {0, 0, *size}, false).status();
    ASSERT_TRUE(verdict.ok() || IsBadRecord(verdict));
    bad += verdict.ok() ? 0 : 1;
    for (const Rect region : {Rect{0, 0, {1, 1}}, RandomRegion(*size, rng)}) {
      ASSERT_EQ(DecodeRegion(jpeg, region, false).ok(), verdict.ok()) << "trial " << trial;
    }
  }
  EXPECT_GT(bad, kTrials / 10);
  EXPECT_LT(bad, kTrials * 9 / 10);
}

TEST(Decoder, CutOffJpegIsBadEvenAboveTheCut) {
  const std::string jpeg = EncodeJpeg(TestImage({200, 200}, 0));
  EXPECT_THAT(DecodeRegion(jpeg.substr(0, jpeg.size() - 300), {0, 0, {8, 8}}, false),
              FailsWith("Premature end"));
}

TEST(Decoder, StrayBytesBeforeTheEndMarkerAreHarmless) {
  const std::string jpeg = EncodeJpeg(TestImage({30, 30}, 0));
  const std::string stray = std::string(jpeg).insert(jpeg.size() - 2, "0123456789abcdef");
  const Rect whole = {0, 0, {30, 30}};
  EXPECT_EQ(Must(DecodeRegion(stray, whole, false)), Must(DecodeRegion(jpeg, whole, false)));
}

TEST(Decoder, DoesNotBorrowTablesFromAnEarlierImage) {
  std::string jpeg = EncodeJpeg(TestImage({16, 16}, 0));
  const Rect whole = {0, 0, {16, 16}};
  Must(DecodeRegion(jpeg, whole, false));
  jpeg.replace(jpeg.find("\xff\xdb"), 2, "\xff\xfe");  // A quantisation table becomes a comment.
  EXPECT_THAT(DecodeRegion(jpeg, whole, false), FailsWith("Quantization table"));
}

TEST(Decoder, RefusesHugeDeclaredSizes) {
  std::string jpeg = EncodeJpeg(TestImage({16, 16}, 0));
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\xf0\xf0\xf0\xf0");
  EXPECT_THAT(Decoder().Open(jpeg), FailsWith("61680x61680; the limit is"));
}

TEST(Decoder, NamesWhatItCannotRead) {
  EXPECT_THAT(Decoder().Open(""), FailsWith("empty"));
  EXPECT_THAT(Decoder().Open("<html>not found"), FailsWith("'<html>not found'"));
  EXPECT_THAT(Decoder().Open("\x89PNG\r\n\x1a\n"), FailsWith("PNG"));
}

}  // namespace
}  // namespace ladle
