#include <algorithm>
#include <array>
#include <string>

#include "core/codec/decoder.h"
#include "tests/support/decode_check.h"
#include "tests/support/images.h"
#include "tests/support/matchers.h"
#include "tests/support/mutate.h"

namespace ladle {
namespace {

JpegOptions RandomBaselineOptions(Rng& rng) {
  return {.across = 1 + rng.Below(2),
          .down = 1 + rng.Below(2),
          .quality = rng.Chance(0.2) ? 100 : 1 + rng.Below(100),
          .restart_interval = rng.Chance(0.4) ? 1 + rng.Below(12) : 0,
          .gray = rng.Chance(0.15),
          .optimize = rng.Chance(0.5)};
}

// Besides photo-like ones: flat images have the shortest codes, and black and white noise has the
// longest and overshoots the most.
TestImage RandomImage(Size size, Rng& rng) {
  TestImage image(size, rng.Bits());
  const int kind = rng.Below(4);
  for (int y = 0; kind < 2 && y < size.height; ++y) {
    for (int i = 0; i < image.view().row_bytes(); ++i) {
      image.view().Row(y)[i] = kind == 0 ? 90 : 255 * rng.Below(2);
    }
  }
  return image;
}

// Whether our own code decodes all of the image, so that comparing it with libjpeg-turbo means
// something. The library's buffer has a margin to the left of a crop; ours has none.
bool TakesTheFastPath(std::string_view jpeg) {
  Decoder decoder;
  const Size size = Must(decoder.Open(jpeg));
  const auto pixels = decoder.Decode({0, 1, {size.height, size.width - 1}}, false);
  return pixels.ok() && pixels->stride == pixels->row_bytes() && !decoder.new_seek_points().empty();
}

std::string SeekPointsOf(std::string_view jpeg, size_t max_bytes) {
  Decoder decoder;
  Must(decoder.Open(jpeg));
  Must(decoder.Decode({0, 0, {1, 1}}, false, {.max_bytes = max_bytes}));
  return std::string(decoder.new_seek_points());
}

TEST(BaselineJpeg, EqualsLibjpegOverSamplingsRestartsQualitiesAndCrops) {
  Rng rng(1);
  for (int trial = 0; trial < 600; ++trial) {
    const Size size = {1 + rng.Below(trial % 3 == 0 ? 18 : 100),
                       5 + rng.Below(trial % 4 == 0 ? 14 : 150)};
    const std::string jpeg = EncodeJpeg(RandomImage(size, rng), RandomBaselineOptions(rng));
    ASSERT_TRUE(TakesTheFastPath(jpeg)) << "trial " << trial;
    ASSERT_EQ(FindDecodeDifference(jpeg, rng), "") << "trial " << trial;
  }
}

TEST(BaselineJpeg, EqualsLibjpegOnLargeAndLopsidedImages) {
  Rng rng(2);
  for (const Size size : {Size{375, 500}, Size{9, 9000}, Size{9000, 9}, Size{301, 1203}}) {
    for (int trial = 0; trial < 4; ++trial) {
      const std::string jpeg = EncodeJpeg(RandomImage(size, rng), RandomBaselineOptions(rng));
      ASSERT_TRUE(TakesTheFastPath(jpeg));
      ASSERT_EQ(FindDecodeDifference(jpeg, rng), "") << size.height << "x" << size.width;
    }
  }
}

TEST(BaselineJpeg, DamageGetsLibjpegsVerdictMessageAndPixels) {
  Rng rng(3);
  for (int image = 0; image < 150; ++image) {
    const Size size = {1 + rng.Below(48), 5 + rng.Below(48)};
    const std::string jpeg = EncodeJpeg(RandomImage(size, rng), RandomBaselineOptions(rng));
    for (int trial = 0; trial < 30; ++trial) {
      ASSERT_EQ(FindDecodeDifference(Mutated(jpeg, rng), rng), "") << image << ", " << trial;
    }
  }
}

// A flat band never lets a guessed walk fall in, and has more blocks than its stretch has room for.
TEST(BaselineJpeg, JudgesScansOfManyStretchesAsLibjpegDoes) {
  Rng rng(6);
  for (int trial = 0; trial < 40; ++trial) {
    TestImage image = RandomImage({400, 120}, rng);
    const int top = rng.Below(100);
    for (int y = top; y < top + 300 && trial % 2 == 0; ++y) {
      std::fill_n(image.view().Row(y), image.view().row_bytes(), 200);
    }
    JpegOptions options = RandomBaselineOptions(rng);
    options.restart_interval *= 30;
    const std::string jpeg = EncodeJpeg(image, options);
    ASSERT_TRUE(TakesTheFastPath(jpeg)) << trial;
    ASSERT_EQ(FindDecodeDifference(jpeg, rng), "") << trial;
    for (int damage = 0; damage < 10; ++damage) {
      ASSERT_EQ(FindDecodeDifference(Mutated(jpeg, rng), rng), "") << trial << ", " << damage;
    }
  }
}

TEST(BaselineJpeg, LeavesOverflowingCoefficientsToLibjpeg) {
  Rng rng(4);
  const std::string jpeg = EncodeJpeg(TestImage({40, 40}, 0), {.quality = 100});
  std::string scaled;
  for (int step = 1; step < 256; step += 2) {
    scaled = jpeg;
    scaled.replace(jpeg.find("\xff\xdb") + 5, 64, 64, static_cast<char>(step));
    ASSERT_EQ(FindDecodeDifference(scaled, rng), "") << step;
  }
  EXPECT_FALSE(TakesTheFastPath(scaled));
}

TEST(BaselineJpeg, LeavesOtherKindsToLibjpeg) {
  for (const JpegOptions& options : {JpegOptions{.progressive = true},
                                     JpegOptions{.arithmetic = true}, JpegOptions{.across = 4}}) {
    EXPECT_FALSE(TakesTheFastPath(EncodeJpeg(TestImage({40, 40}, 0), options)));
  }
  EXPECT_FALSE(TakesTheFastPath(EncodeJpeg(TestImage({40, 4}, 0))));
}

TEST(BaselineJpeg, SeekPointsFitTheRoomGiven) {
  const std::string jpeg = EncodeJpeg(TestImage({300, 400}, 0));
  EXPECT_EQ(SeekPointsOf(jpeg, 11), "");
  for (const size_t room : {12, 100, 500}) {
    EXPECT_THAT(SeekPointsOf(jpeg, room).size(),
                testing::AllOf(testing::Le(room), testing::Gt(room * 3 / 4)));
  }
}

TEST(BaselineJpeg, SurvivesAnySeekPoints) {
  Rng rng(5);
  Decoder decoder;
  for (int trial = 0; trial < 500; ++trial) {
    const std::string jpeg = EncodeJpeg(TestImage({50, 70}, trial), RandomBaselineOptions(rng));
    std::string points = SeekPointsOf(jpeg, SIZE_MAX);
    // The highest bytes of a position stay, so that most still lie inside the scan.
    for (size_t i = 4; i < points.size(); ++i) {
      if ((i - 4) % 8 < 6 || rng.Chance(0.01)) points[i] = static_cast<char>(rng.Bits());
    }
    const Rect region = RandomRegion(Must(decoder.Open(jpeg)), rng);
    ASSERT_EQ(Must(decoder.Decode(region, true, {points})).size, region.size);
  }
}

}  // namespace
}  // namespace ladle
