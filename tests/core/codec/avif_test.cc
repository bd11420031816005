#include <avif/avif.h>
#include <hwy/targets.h>

#include <memory>

#include "absl/cleanup/cleanup.h"
#include "core/base/status.h"
#include "core/codec/decoder.h"
#include "tests/support/decode_check.h"
#include "tests/support/images.h"
#include "tests/support/matchers.h"
#include "tests/support/mutate.h"

namespace ladle {
namespace {

using Planes = std::unique_ptr<avifImage, void (*)(avifImage*)>;

// Noise in every plane.
Planes RandomPlanes(Size size, int bits, avifPixelFormat format, bool has_alpha, Rng& rng) {
  Planes image(avifImageCreate(size.width, size.height, bits, format), avifImageDestroy);
  EXPECT_EQ(avifImageAllocatePlanes(image.get(), has_alpha ? AVIF_PLANES_ALL : AVIF_PLANES_YUV),
            AVIF_RESULT_OK);
  for (int plane = AVIF_CHAN_Y; plane <= AVIF_CHAN_A; ++plane) {
    uint8_t* row = avifImagePlane(image.get(), plane);
    for (int y = 0; row != nullptr && y < avifImagePlaneHeight(image.get(), plane); ++y) {
      for (int x = 0; x < avifImagePlaneWidth(image.get(), plane); ++x) {
        const int sample = rng.Below(1 << bits);
        if (bits == 8) row[x] = sample;
        if (bits > 8) reinterpret_cast<uint16_t*>(row)[x] = sample;
      }
      row += avifImagePlaneRowBytes(image.get(), plane);
    }
  }
  return image;
}

// The planes are stored without loss.
std::string Encode(const Planes& image, int frames = 1) {
  const std::unique_ptr<avifEncoder, void (*)(avifEncoder*)> encoder(avifEncoderCreate(),
                                                                     avifEncoderDestroy);
  encoder->codecChoice = AVIF_CODEC_CHOICE_AOM;
  encoder->speed = AVIF_SPEED_FASTEST;
  encoder->quality = encoder->qualityAlpha = AVIF_QUALITY_LOSSLESS;
  for (int frame = 0; frame < frames; ++frame) {
    EXPECT_EQ(avifEncoderAddImage(encoder.get(), image.get(), 1,
                                  frames == 1 ? AVIF_ADD_IMAGE_FLAG_SINGLE : 0),
              AVIF_RESULT_OK);
  }
  avifRWData bytes = AVIF_DATA_EMPTY;
  EXPECT_EQ(avifEncoderFinish(encoder.get(), &bytes), AVIF_RESULT_OK);
  const absl::Cleanup free_bytes = [&] { avifRWDataFree(&bytes); };
  return {bytes.data, bytes.data + bytes.size};
}

// As Pillow asks for it, less the alpha.
std::vector<uint8_t> LibrarysRgb(const Planes& image) {
  avifRGBImage rgba;
  avifRGBImageSetDefaults(&rgba, image.get());
  std::vector<uint16_t> deep(size_t{4} * image->width * image->height);
  // At 8 bits, it would round before it divides by alpha.
  rgba.depth = 16;
  rgba.pixels = reinterpret_cast<uint8_t*>(deep.data());
  rgba.rowBytes = 8 * image->width;
  EXPECT_EQ(avifImageYUVToRGB(image.get(), &rgba), AVIF_RESULT_OK);
  std::vector<uint8_t> rgb;
  for (size_t i = 0; i < deep.size(); ++i) {
    if (i % 4 != 3) rgb.push_back((deep[i] + 128) / 257);
  }
  return rgb;
}

std::vector<uint8_t> Decode(std::string_view avif, const ImageSettings& settings = {}) {
  Decoder decoder;
  const Size size = Must(decoder.Open(avif, settings));
  return PixelsOf(Must(decoder.Decode({0, 0, size}, false)));
}

TEST(Avif, EveryKindIsWithinOneLevelOfLibavifAndTheSameOnEachInstructionSet) {
  constexpr std::array kMatrices = {1, 2, 4, 5, 6, 7, 8, 9, 12, 0};
  const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  const absl::Cleanup restore = [] { hwy::SetSupportedTargetsForTest(0); };
  Rng rng(1);
  for (int trial = 0; trial < 120; ++trial) {
    SCOPED_TRACE(trial);
    const auto format = static_cast<avifPixelFormat>(AVIF_PIXEL_FORMAT_YUV444 + trial % 4);
    const bool has_alpha = rng.Chance(0.4);
    const Planes image = RandomPlanes({1 + rng.Below(24), 1 + rng.Below(70)}, 8 + trial % 3 * 2,
                                      format, has_alpha, rng);
    // The last matrix is only for full chroma.
    image->matrixCoefficients = kMatrices[rng.Below(kMatrices.size() - (trial % 4 == 0 ? 0 : 1))];
    image->colorPrimaries = rng.Chance(0.5) ? 9 : 12;
    const bool is_limited = image->matrixCoefficients != 8 && rng.Chance(0.5);
    image->yuvRange = is_limited ? AVIF_RANGE_LIMITED : AVIF_RANGE_FULL;
    image->alphaPremultiplied = has_alpha && rng.Chance(0.5) ? AVIF_TRUE : AVIF_FALSE;
    const std::string avif = Encode(image, trial % 7 == 0 ? 2 : 1);

    const std::vector<uint8_t> pixels = Decode(avif);
    const std::vector<uint8_t> expected = LibrarysRgb(image);
    ASSERT_EQ(pixels.size(), expected.size());
    for (size_t i = 0; i < pixels.size(); ++i) ASSERT_NEAR(pixels[i], expected[i], 1) << i;
    for (const int64_t target : targets) {
      hwy::SetSupportedTargetsForTest(target);
      ASSERT_EQ(Decode(avif), pixels);
      for (int crop = 0; crop < 3; ++crop) ASSERT_EQ(FindRegionDifference(avif, rng), "");
    }
  }
}

TEST(Avif, ValueRangeCountsInTheImagesOwnDepth) {
  Rng rng(2);
  const Planes image = RandomPlanes({1, 3}, 12, AVIF_PIXEL_FORMAT_YUV400, false, rng);
  std::ranges::copy(std::array{50, 300, 4000}, reinterpret_cast<uint16_t*>(image->yuvPlanes[0]));
  EXPECT_THAT(Decode(Encode(image), {.value_range = SampleRange{100, 610}}),
              testing::ElementsAre(0, 0, 0, 100, 100, 100, 255, 255, 255));
}

TEST(Avif, IsTurnedToTheLeftAndThenMirroredWhenOrientationIsApplied) {
  Rng rng(3);
  const Planes image = RandomPlanes({2, 3}, 8, AVIF_PIXEL_FORMAT_YUV444, false, rng);
  const std::vector<uint8_t> stored = Decode(Encode(image));
  // The stored pixels' numbers in reading order, for each number of quarter turns.
  const std::array<std::vector<int>, 4> turned = {
      {{0, 1, 2, 3, 4, 5}, {2, 5, 1, 4, 0, 3}, {5, 4, 3, 2, 1, 0}, {3, 0, 4, 1, 5, 2}}};
  for (int angle = 0; angle < 4; ++angle) {
    for (const int axis : {-1, 0, 1}) {
      image->transformFlags = AVIF_TRANSFORM_IROT | (axis < 0 ? 0 : AVIF_TRANSFORM_IMIR);
      image->irot.angle = angle;
      image->imir.axis = std::max(axis, 0);
      const int width = angle % 2 == 0 ? 3 : 2;
      std::vector<uint8_t> upright;
      for (int i = 0; i < 6; ++i) {
        const int y = axis == 0 ? 6 / width - 1 - i / width : i / width;
        const int x = axis == 1 ? width - 1 - i % width : i % width;
        std::copy_n(&stored[kChannels * turned[angle][y * width + x]], kChannels,
                    std::back_inserter(upright));
      }
      const std::string avif = Encode(image);
      EXPECT_EQ(Decode(avif, {.apply_exif_orientation = true}), upright) << angle << ", " << axis;
      EXPECT_EQ(Decode(avif), stored);
    }
  }
}

TEST(Avif, DamageIsABadRecordWhateverTheCrop) {
  Rng rng(4);
  const std::string avif = Encode(RandomPlanes({9, 14}, 8, AVIF_PIXEL_FORMAT_YUV420, true, rng));
  for (size_t length = 12; length < avif.size(); ++length) {
    Decoder decoder;
    absl::Status verdict = decoder.Open(std::string_view(avif).substr(0, length)).status();
    if (verdict.ok()) verdict = decoder.Decode({0, 0, {1, 1}}, false).status();
    ASSERT_TRUE(IsBadRecord(verdict)) << length;
  }
  // dav1d prints its complaints.
  testing::internal::CaptureStderr();
  std::string difference;
  for (int trial = 0; trial < 1500 && difference.empty(); ++trial) {
    difference = FindRegionDifference(Mutated(avif, rng), rng);
  }
  testing::internal::GetCapturedStderr();
  EXPECT_EQ(difference, "");
}

TEST(Avif, AFrameCannotTakeMoreMemoryThanItsHeaderReserves) {
  Rng rng(5);
  std::string avif = Encode(RandomPlanes({600, 600}, 8, AVIF_PIXEL_FORMAT_YUV400, false, rng));
  // The header now states 8 columns and 88 rows.
  avif[avif.find("ispe") + 10] = avif[avif.find("ispe") + 14] = 0;
  avif[avif.find("ispe") + 11] = 8;
  Decoder decoder;
  ASSERT_EQ(Must(decoder.Open(avif)), (Size{88, 8}));
  EXPECT_THAT(decoder.Decode({0, 0, {1, 1}}, false), FailsWith("cannot decode the AVIF image"));
}

TEST(Avif, ColoursThatAreNotReadAreNamed) {
  Rng rng(6);
  const Planes image = RandomPlanes({4, 4}, 10, AVIF_PIXEL_FORMAT_YUV444, false, rng);
  image->matrixCoefficients = AVIF_MATRIX_COEFFICIENTS_ICTCP;
  const std::string avif = Encode(image);
  Decoder decoder;
  Must(decoder.Open(avif));
  EXPECT_THAT(decoder.Decode({0, 0, {1, 1}}, false), FailsWith("matrix coefficients 14"));
}

}  // namespace
}  // namespace ladle
