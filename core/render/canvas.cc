#include "core/render/canvas.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "core/base/portable_math.h"
#include "core/kernels/blend.h"
#include "core/kernels/blur.h"
#include "core/kernels/box_blur.h"
#include "core/kernels/copy.h"
#include "core/kernels/hsv.h"
#include "core/kernels/resize.h"
#include "core/kernels/warp.h"
#include "core/render/tables.h"

namespace ladle {

ImageView Canvas::Render(ImageView source, const Recipe& recipe) {
  Run(source, recipe, std::nullopt);
  Settle();
  return image_;
}

void Canvas::RenderInto(ImageView source, const Recipe& recipe, MutableImageView destination) {
  Run(source, recipe, destination);
  if (image_.data != destination.data) MoveTo(destination);
}

size_t Canvas::BytesFor(const Recipe& recipe) {
  // Edits draw back and forth between two buffers, so the two largest results count.
  int64_t largest = 0;
  int64_t second_largest = 0;
  int64_t in_resizes = 0;
  int64_t in_warps = 0;
  Size size = recipe.InputRegion().size;
  for (const Edit& edit : recipe.edits()) {
    if (const auto* crop = std::get_if<edit::Crop>(&edit)) {
      size = crop->rect.size;
      continue;
    }
    if (const auto* padded = std::get_if<edit::PadAndCrop>(&edit)) {
      size = padded->rect.size;
    } else if (const auto* draw = std::get_if<edit::Draw>(&edit)) {
      size = draw->size;
    } else if (const auto* resize = std::get_if<edit::Resize>(&edit)) {
      // Some filters work on one axis at a time, and keep the image in between.
      if (resize->antialias && resize->filter != Filter::kLinear) {
        in_resizes = std::max({in_resizes, Size{size.height, resize->size.width}.pixels(),
                               Size{resize->size.height, size.width}.pixels()});
      }
      size = resize->size;
    } else if (const auto* warp = std::get_if<edit::PillowWarp>(&edit)) {
      // Interpolation reads from a copy that has a margin.
      if (warp->filter != Filter::kNearest) in_warps = std::max(in_warps, size.pixels());
    }
    second_largest = std::max(second_largest, std::min(largest, size.pixels()));
    largest = std::max(largest, size.pixels());
  }
  return (largest + second_largest + in_resizes + in_warps) * kChannels;
}

void Canvas::Run(ImageView source, const Recipe& recipe,
                 std::optional<MutableImageView> destination) {
  // A recipe may leave a buffer unused, with what an earlier, huge image needed.
  for (ImageBuffer& buffer : buffers_) buffer.TrimFor(recipe.largest());
  image_ = source;
  writable_.reset();
  deferred_.reset();
  const std::vector<Edit>& edits = recipe.edits();
  for (size_t next = 0; next < edits.size();) {
    const Edit& edit = edits[next++];
    mirror_with_resize_ = std::holds_alternative<edit::Resize>(edit) && next < edits.size() &&
                          std::holds_alternative<edit::Mirror>(edits[next]);
    if (mirror_with_resize_) ++next;
    destination_ = next == edits.size() ? destination : std::nullopt;
    std::visit([this](const auto& alternative) { Apply(alternative); }, edit);
  }
  destination_.reset();
}

MutableImageView Canvas::NextImage(Size size) {
  if (destination_) return *destination_;
  next_buffer_ ^= 1;
  return buffers_[next_buffer_].Reset(size);
}

void Canvas::MoveTo(MutableImageView target) {
  deferred_ ? ApplyTables(image_, *deferred_, target) : Copy(image_, target);
  deferred_.reset();
  image_ = *(writable_ = target);
}

void Canvas::Settle() {
  if (!deferred_) return;
  const auto destination = std::exchange(destination_, std::nullopt);
  MoveTo(writable_ ? *writable_ : NextImage(image_.size));
  destination_ = destination;
}

MutableImageView Canvas::InPlace() {
  if (destination_ || !writable_) MoveTo(NextImage(image_.size));
  Settle();
  return *writable_;
}

void Canvas::Defer(const ChannelTables& tables) {
  deferred_ = deferred_ ? Chain(*deferred_, tables) : tables;
}

template <typename Kernel>
void Canvas::Redraw(Size size, Kernel kernel) {
  Settle();
  const MutableImageView target = NextImage(size);
  kernel(image_, target);
  image_ = *(writable_ = target);
}

void Canvas::Apply(const edit::Crop& crop) {
  image_ = image_.Window(crop.rect);
  if (writable_) writable_ = writable_->Window(crop.rect);
}

void Canvas::Apply(const edit::PadAndCrop& padded) {
  Redraw(padded.rect.size, [&](ImageView from, MutableImageView to) {
    CopyWithBorder(from, padded.rect.top, padded.rect.left, padded.border, to);
  });
}

void Canvas::Apply(const edit::Resize& resize) {
  Redraw(resize.size, [&](ImageView from, MutableImageView to) {
    ResizeWindow(
        from, resize.whole.value_or(resize.size), resize.top, resize.left, to,
        {.antialias = resize.antialias, .mirror = mirror_with_resize_, .filter = resize.filter});
  });
}

void Canvas::Apply(const edit::Mirror&) { Redraw(image_.size, Mirror); }

void Canvas::Apply(const edit::UpsideDown&) {
  Redraw(image_.size, [](ImageView from, MutableImageView to) {
    Copy({from.Row(from.size.height - 1), from.size, -from.stride}, to);
  });
}

void Canvas::Apply(const edit::Warp& warp) {
  Redraw(image_.size, [&](ImageView from, MutableImageView to) {
    WarpNearest(from, warp.affine, warp.border, to);
  });
}

void Canvas::Apply(const edit::PillowWarp& warp) {
  Redraw(image_.size, [&](ImageView from, MutableImageView to) {
    WarpLikePillow(from, warp.affine, warp.filter, warp.fill, to);
  });
}

void Canvas::Apply(const edit::Slide& slide) {
  const MutableImageView window = InPlace().Window(slide.rect);
  const auto [height, width] = window.size;
  const int gap = std::min(std::abs(slide.up), height);
  // Each row is read before it is overwritten.
  for (int i = 0; gap > 0 && i < height - gap; ++i) {
    const int y = slide.up > 0 ? i : height - 1 - i;
    std::copy_n(window.Row(y + slide.up), window.row_bytes(), window.Row(y));
  }
  if (gap > 0) Fill(slide.fill, window.Window({slide.up > 0 ? height - gap : 0, 0, {gap, width}}));
}

void Canvas::Apply(const edit::Paint& paint) { Fill(paint.colour, InPlace().Window(paint.rect)); }

void Canvas::Apply(const edit::MapValues& map) { Defer({map.table, map.table, map.table}); }

void Canvas::Apply(const edit::Shift& shift) {
  const auto [red, green, blue] = shift.amounts;
  Defer({LinearTable(1, red), LinearTable(1, green), LinearTable(1, blue)});
}

void Canvas::Apply(const edit::GainAndLift& change) {
  double mean = 0;
  if (change.mean_share != 0) {
    Settle();
    mean = static_cast<double>(SumValues(image_)) / (image_.size.pixels() * kChannels);
  }
  Apply(edit::MapValues{LinearTable(change.gain, change.mean_share * mean)});
}

void Canvas::Apply(const edit::AutoContrast& stretch) {
  Settle();
  Defer(AutoContrastTables(FindValueRange(image_), stretch.dialect));
}

void Canvas::Apply(const edit::Equalize&) {
  const ChannelHistograms counts = CountValues(image_);
  Defer(EqualizeTables(deferred_ ? MapHistograms(counts, *deferred_) : counts));
}

void Canvas::Apply(const edit::Contrast& contrast) {
  Settle();
  const int64_t pixels = image_.size.pixels();
  const int64_t rounding = contrast.dialect == Dialect::kPillow ? pixels / 2 : 0;
  const uint8_t mean = (SumGray(image_, contrast.dialect) + rounding) / pixels;
  Apply(edit::MapValues{BlendTable(mean, contrast.factor)});
}

void Canvas::Apply(const edit::Color& color) {
  Redraw(image_.size, [&](ImageView from, MutableImageView to) {
    BlendWithGray(from, color.factor, color.dialect, to);
  });
}

void Canvas::Apply(const edit::Sharpness& sharpness) {
  Redraw(image_.size, [&](ImageView from, MutableImageView to) {
    BlendWithSmoothed(from, sharpness.factor, sharpness.dialect, to);
  });
}

void Canvas::Apply(const edit::Hsv& hsv) {
  Redraw(image_.size, [&](ImageView from, MutableImageView to) {
    AdjustHsv(from, hsv.hue_turns, hsv.saturation_factor, to);
  });
}

void Canvas::Apply(const edit::PillowHue& hue) {
  Redraw(image_.size,
         [&](ImageView from, MutableImageView to) { TurnHueLikePillow(from, hue.steps, to); });
}

void Canvas::Apply(const edit::GaussianBlur& blur) {
  absl::InlinedVector<float, 32> weights(blur.taps);
  const int reach = blur.taps / 2;
  double sum = weights[reach] = 1;
  for (int i = 1; i <= reach; ++i) {
    const double distance = i / blur.sigma;
    sum += 2 * (weights[reach - i] = weights[reach + i] = portable::Exp(-distance * distance / 2));
  }
  for (float& weight : weights) weight /= sum;
  Redraw(image_.size, [&](ImageView from, MutableImageView to) { Blur(from, weights, to); });
}

void Canvas::Apply(const edit::BoxBlur& blur) {
  Redraw(image_.size, [&](ImageView from, MutableImageView to) {
    BoxBlur(from, blur.radius, blur.vertical, to);
  });
}

void Canvas::Apply(const edit::Draw& draw) { Redraw(draw.size, std::cref(draw.draw)); }

}  // namespace ladle
