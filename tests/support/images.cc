#include "tests/support/images.h"

#include <cstdio>
#include <cstdlib>

// clang-format off: this needs <cstdio>.
#include <jpeglib.h>
// clang-format on

#include "core/base/random.h"

namespace ladle {

TestImage::TestImage(Size size, uint64_t seed) : view_(buffer_.Reset(size)) {
  Rng rng(seed);
  const int phase = rng.Below(256);
  for (int y = 0; y < size.height; ++y) {
    for (int i = 0; i < view_.row_bytes(); ++i) {
      view_.Row(y)[i] = (phase + y * (i % kChannels + 1) + i / 2) % 200 + 10 + rng.Below(32);
    }
  }
}

std::vector<uint8_t> PixelsOf(ImageView image) {
  std::vector<uint8_t> pixels;
  for (int y = 0; y < image.size.height; ++y) {
    pixels.insert(pixels.end(), image.Row(y), image.Row(y) + image.row_bytes());
  }
  return pixels;
}

std::string EncodeJpeg(const TestImage& image, const JpegOptions& options) {
  jpeg_compress_struct info = {};
  jpeg_error_mgr errors = {};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &bytes, &size);
  info.image_height = image.view().size.height;
  info.image_width = image.view().size.width;
  info.input_components = kChannels;
  info.in_color_space = JCS_RGB;
  jpeg_set_defaults(&info);
  if (options.gray) jpeg_set_colorspace(&info, JCS_GRAYSCALE);
  jpeg_set_quality(&info, options.quality, TRUE);
  info.comp_info[0].h_samp_factor = options.across;
  info.comp_info[0].v_samp_factor = options.down;
  info.restart_interval = options.restart_interval;
  info.optimize_coding = options.optimize && !options.arithmetic;
  info.arith_code = options.arithmetic;
  if (options.progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  while (info.next_scanline < info.image_height) {
    JSAMPROW row = image.view().Row(info.next_scanline);
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string encoded(reinterpret_cast<char*>(bytes), size);
  std::free(bytes);
  return encoded;
}

}  // namespace ladle
