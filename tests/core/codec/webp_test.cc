#include <webp/encode.h>

#include <opencv2/imgcodecs.hpp>

#include "core/base/status.h"
#include "core/codec/decoder.h"
#include "tests/support/decode_check.h"
#include "tests/support/images.h"
#include "tests/support/matchers.h"
#include "tests/support/mutate.h"

namespace ladle {
namespace {

// Lossy with each kind of loop filter, or lossless, and with or without alpha.
std::string RandomWebp(Size size, Rng& rng) {
  const TestImage image(size, rng.Bits());
  const bool has_alpha = rng.Chance(0.3);
  std::vector<uint8_t> rgba;
  for (const uint8_t value : PixelsOf(image.view())) {
    rgba.push_back(value);
    if (rgba.size() % 4 == 3) rgba.push_back(has_alpha ? value & 0xc0 : 255);
  }
  WebPConfig config;
  WebPPicture picture;
  EXPECT_TRUE(WebPConfigInit(&config) && WebPPictureInit(&picture));
  config.lossless = picture.use_argb = rng.Chance(0.2) ? 1 : 0;
  config.quality = static_cast<float>(rng.Below(101));
  config.method = rng.Below(3);
  config.filter_type = rng.Below(2);
  config.filter_strength = rng.Below(101);
  config.partitions = rng.Below(4);
  picture.height = size.height;
  picture.width = size.width;
  std::string webp;
  picture.custom_ptr = &webp;
  picture.writer = [](const uint8_t* bytes, size_t count, const WebPPicture* of) {
    static_cast<std::string*>(of->custom_ptr)->append(bytes, bytes + count);
    return 1;
  };
  EXPECT_TRUE(WebPPictureImportRGBA(&picture, rgba.data(), 4 * size.width) &&
              WebPEncode(&config, &picture));
  WebPPictureFree(&picture);
  return webp;
}

absl::StatusOr<std::vector<uint8_t>> DecodeRegion(std::string_view webp, Rect region,
                                                  bool known_sound) {
  thread_local Decoder decoder;
  LADLE_RETURN_IF_ERROR(decoder.Open(webp).status());
  LADLE_ASSIGN_OR_RETURN(const ImageView pixels, decoder.Decode(region, known_sound));
  return PixelsOf(pixels);
}

TEST(Webp, CropsEqualOpenCvsWholeDecode) {
  Rng rng(1);
  for (int trial = 0; trial < 300; ++trial) {
    const Size size = {1 + rng.Below(trial % 5 == 0 ? 5 : 90),
                       1 + rng.Below(trial % 7 == 0 ? 5 : 120)};
    const std::string webp = RandomWebp(size, rng);
    const cv::Mat whole =
        cv::imdecode(std::vector<uint8_t>(webp.begin(), webp.end()), cv::IMREAD_COLOR_RGB);
    ASSERT_FALSE(whole.empty()) << trial;
    for (int crop = 0; crop < 20; ++crop) {
      const Rect region = RandomRegion(size, rng);
      ASSERT_EQ(Must(DecodeRegion(webp, region, crop % 2 == 0)),
                PixelsOf(ImageView::Packed(whole.data, size).Window(region)))
          << "trial " << trial << ", crop " << crop;
    }
  }
}

TEST(Webp, VerdictDoesNotDependOnTheCrop) {
  Rng rng(2);
  int bad_only_below = 0;
  for (int image = 0; image < 40; ++image) {
    const std::string sound = RandomWebp({70, 40}, rng);
    for (int trial = 0; trial < 50; ++trial) {
      std::string webp = sound;
      webp[rng.Below(webp.size())] ^= static_cast<char>(1 + rng.Below(255));
      if (trial % 5 == 0) webp = Mutated(sound, rng);
      ASSERT_EQ(FindRegionDifference(webp, rng), "") << image << ", " << trial;
      if (Decoder().Open(webp).value_or(Size()) != Size{70, 40}) continue;
      const Rect corner = {0, 0, {1, 1}};
      if (DecodeRegion(webp, corner, true).ok() && !DecodeRegion(webp, corner, false).ok()) {
        ++bad_only_below;
      }
    }
  }
  // So the check matters, and an image that is known to be sound is spared it.
  EXPECT_GT(bad_only_below, 50);
}

}  // namespace
}  // namespace ladle
