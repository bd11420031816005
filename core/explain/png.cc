#include "core/explain/png.h"

#include <algorithm>
#include <cmath>
#include <opencv2/imgcodecs.hpp>
#include <vector>

#include "core/kernels/convert.h"
#include "core/kernels/resize.h"

namespace ladle {

std::string Png(ImageView picture) {
  const cv::Mat bgr(picture.size.height, picture.size.width, CV_8UC3);
  ConvertToTensor(picture, {.channels = ChannelOrder::kBgr}, bgr.data);
  std::vector<uint8_t> png;
  cv::imencode(".png", bgr, png);
  return {png.begin(), png.end()};
}

std::string SmallPng(ImageView picture) {
  const double scale = std::sqrt(1e6 / picture.size.pixels());
  if (scale >= 1) return Png(picture);
  const auto scaled = [scale](int side) { return std::max(1, static_cast<int>(side * scale)); };
  ImageBuffer buffer;
  const MutableImageView small =
      buffer.Reset({scaled(picture.size.height), scaled(picture.size.width)});
  Resize(picture, small, {});
  return Png(small);
}

}  // namespace ladle
