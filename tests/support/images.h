#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/kernels/image.h"

namespace ladle {

// Gradients with noise on them, the same for the same seed.
class TestImage {
 public:
  TestImage(Size size, uint64_t seed);

  MutableImageView view() const { return view_; }

 private:
  ImageBuffer buffer_;
  MutableImageView view_;
};

// The pixels without any gaps between rows, for comparing.
std::vector<uint8_t> PixelsOf(ImageView image);

struct JpegOptions {
  // The luma's sampling factors: 2 and 2 for 4:2:0.
  int across = 2;
  int down = 2;
  int quality = 90;
  int restart_interval = 0;
  bool gray = false;
  bool progressive = false;
  bool optimize = false;
  bool arithmetic = false;
};
std::string EncodeJpeg(const TestImage& image, const JpegOptions& options = {});

}  // namespace ladle
