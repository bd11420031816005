#include "core/tools/explain/overlay.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <opencv2/imgproc.hpp>

namespace ladle {
namespace {

constexpr int kFont = cv::FONT_HERSHEY_SIMPLEX;
constexpr double kFontScale = 0.36;

// Light enough for black text.
Rgb ColourOf(int64_t class_id) {
  static constexpr std::array<Rgb, 8> kColours = {{{255, 255, 255},
                                                   {0, 255, 0},
                                                   {255, 80, 255},
                                                   {0, 230, 255},
                                                   {255, 230, 0},
                                                   {255, 120, 40},
                                                   {150, 160, 255},
                                                   {255, 130, 150}}};
  return kColours[class_id < 0 ? 0 : 1 + class_id % (kColours.size() - 1)];
}

cv::Rect Scaled(const Box& box, Size view, Size picture) {
  const auto point = [&](double y, double x) {
    return cv::Point(std::lround(x * picture.width / view.width),
                     std::lround(y * picture.height / view.height));
  };
  const cv::Point corner = point(box.ymin, box.xmin);
  const cv::Point extent = point(box.ymax, box.xmax) - corner;
  return {corner.x, corner.y, std::max(extent.x, 1), std::max(extent.y, 1)};
}

void Tint(const ShownObject& object, Size view, MutableImageView picture) {
  const Rgb colour = ColourOf(object.class_id);
  const auto [height, width] = object.mask_size;
  const PointMap to_view = {.xx = 1.0 * view.width / picture.size.width,
                            .yy = 1.0 * view.height / picture.size.height};
  const PointMap m = Chained(to_view, object.to_mask);
  for (int y = 0; y < picture.size.height; ++y) {
    for (int x = 0; x < picture.size.width; ++x) {
      const double row = m.yx * (x + 0.5) + m.yy * (y + 0.5) + m.y0;
      const double column = m.xx * (x + 0.5) + m.xy * (y + 0.5) + m.x0;
      if (!(row >= 0 && row < height && column >= 0 && column < width)) continue;
      const int share = object.mask[static_cast<size_t>(row) * width + static_cast<size_t>(column)];
      uint8_t* pixel = picture.Pixel(y, x);
      for (int c = 0; c < kChannels; ++c) pixel[c] += (colour[c] - pixel[c]) * share / 512;
    }
  }
}

// Masks have too many classes for a list of colours. Steps of the golden ratio keep the hues of
// neighbouring numbers far apart.
Rgb HueOf(int32_t class_number) {
  const double hue = 6 * std::fmod(std::abs(class_number * 0.618034), 1.0);
  const auto level = [hue](int start) {
    const double at = std::fmod(hue + start, 6.0);
    return static_cast<uint8_t>(255 * (1 - std::clamp(std::min(at, 4 - at), 0.0, 1.0)));
  };
  return {level(5), level(3), level(1)};
}

}  // namespace

void DrawMask(const ShownMask& mask, MutableImageView picture) {
  // Lines and stripes must still show when a large picture is shrunk.
  const int line = 1 + std::max(picture.size.height, picture.size.width) / 300;
  const auto class_at = [&](int y, int x) {
    const PointMap& m = mask.to_mask;
    const double down = std::clamp(y, 0, picture.size.height - 1) + 0.5;
    const double across = std::clamp(x, 0, picture.size.width - 1) + 0.5;
    const double row = m.yx * across + m.yy * down + m.y0;
    const double column = m.xx * across + m.xy * down + m.x0;
    if (!(row >= 0 && row < mask.size.height && column >= 0 && column < mask.size.width)) {
      return mask.ignore_label;
    }
    return mask.classes[static_cast<size_t>(row) * mask.size.width + static_cast<size_t>(column)];
  };
  for (int y = 0; y < picture.size.height; ++y) {
    for (int x = 0; x < picture.size.width; ++x) {
      const int32_t own = class_at(y, x);
      const bool is_ignored = own == mask.ignore_label;
      if (own == 0 && !is_ignored) continue;
      const bool is_edge =
          !is_ignored && (class_at(y - line, x) != own || class_at(y + line, x) != own ||
                          class_at(y, x - line) != own || class_at(y, x + line) != own);
      const uint8_t stripe = (x + y) / (4 * line) % 2 == 0 ? 255 : 0;
      const Rgb colour = is_ignored ? Rgb{stripe, stripe, stripe} : HueOf(own);
      uint8_t* pixel = picture.Pixel(y, x);
      for (int c = 0; c < kChannels; ++c) {
        pixel[c] = is_edge ? colour[c] : (3 * pixel[c] + 2 * colour[c]) / 5;
      }
    }
  }
}

void DrawObjects(std::span<const ShownObject> objects, Size view, MutableImageView picture) {
  for (const ShownObject& object : objects) {
    if (!object.mask.empty()) Tint(object, view, picture);
  }
  cv::Mat canvas(picture.size.height, picture.size.width, CV_8UC3, picture.data, picture.stride);
  for (const ShownObject& object : objects) {
    const auto [red, green, blue] = ColourOf(object.class_id);
    const cv::Scalar colour(red, green, blue);
    const cv::Rect box = Scaled(object.box, view, picture.size);
    cv::rectangle(canvas, box, colour);
    const cv::Size tag =
        cv::getTextSize(object.caption, kFont, kFontScale, 1, nullptr) + cv::Size(2, 4);
    const cv::Point corner(std::max(0, std::min(box.x, canvas.cols - tag.width)),
                           std::max(0, box.y - tag.height));
    cv::rectangle(canvas, cv::Rect(corner, tag), colour, cv::FILLED);
    cv::putText(canvas, object.caption, corner + cv::Point(1, tag.height - 3), kFont, kFontScale,
                {0, 0, 0}, 1, cv::LINE_AA);
  }
}

}  // namespace ladle
