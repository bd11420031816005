#pragma once

#include <array>
#include <optional>

#include "core/kernels/image.h"
#include "core/kernels/table.h"
#include "core/render/recipe.h"

namespace ladle {

// Carries out recipes, touching each pixel as few times as it can: crops move no pixels, a resize
// takes in the mirror after it, and neighbouring per-value edits become one table. Keeps its memory
// from one image to the next. Not thread-safe.
class Canvas {
 public:
  // Never changes `source`. The result points into it or into this canvas.
  ImageView Render(ImageView source, const Recipe& recipe);

  // Has the last edit write straight into `destination`, which has the recipe's size.
  void RenderInto(ImageView source, const Recipe& recipe, MutableImageView destination);

  // The most memory that either takes for the recipe, with what the kernels need on the way.
  static size_t BytesFor(const Recipe& recipe);

 private:
  void Run(ImageView source, const Recipe& recipe, std::optional<MutableImageView> destination);

  void Apply(const edit::Crop& crop);
  void Apply(const edit::PadAndCrop& padded);
  void Apply(const edit::Resize& resize);
  void Apply(const edit::Mirror&);
  void Apply(const edit::UpsideDown&);
  void Apply(const edit::Warp& warp);
  void Apply(const edit::PillowWarp& warp);
  void Apply(const edit::Slide& slide);
  void Apply(const edit::Paint& paint);
  void Apply(const edit::MapValues& map);
  void Apply(const edit::Shift& shift);
  void Apply(const edit::GainAndLift& change);
  void Apply(const edit::AutoContrast& stretch);
  void Apply(const edit::Equalize&);
  void Apply(const edit::Contrast& contrast);
  void Apply(const edit::Color& color);
  void Apply(const edit::Sharpness& sharpness);
  void Apply(const edit::Hsv& hsv);
  void Apply(const edit::PillowHue& hue);
  void Apply(const edit::GaussianBlur& blur);
  void Apply(const edit::BoxBlur& blur);
  void Apply(const edit::Draw& draw);

  // Runs `kernel(source, destination)` on up-to-date pixels, and goes on from its result.
  template <typename Kernel>
  void Redraw(Size size, Kernel kernel);
  // For edits that change only a part: the up-to-date pixels, in memory that may be written.
  MutableImageView InPlace();
  // Where the current edit's result goes: the final destination, or the buffer not being read.
  MutableImageView NextImage(Size size);

  void Defer(const ChannelTables& tables);
  // Applies the deferred tables, leaving the pixels in a buffer of ours.
  void Settle();
  // Writes the current pixels, through any deferred tables, and goes on from there.
  void MoveTo(MutableImageView target);

  std::array<ImageBuffer, 2> buffers_;
  int next_buffer_ = 0;

  ImageView image_;
  // The same pixels as `image_`, once they are ours to change.
  std::optional<MutableImageView> writable_;
  std::optional<ChannelTables> deferred_;
  // Set only during the last edit.
  std::optional<MutableImageView> destination_;
  bool mirror_with_resize_ = false;
};

}  // namespace ladle
