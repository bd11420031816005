// Ops only choose: from an image's size and their random numbers they write a recipe of edits.
// Since no pixel is needed for that, the recipe can tell the decoder what to leave out.

#pragma once

#include <variant>
#include <vector>

#include "core/kernels/image.h"
#include "core/kernels/table.h"
#include "core/kernels/warp.h"

namespace ladle {
namespace edit {

// Keeps a rectangle inside the image.
struct Crop {
  Rect rect;
};
// Keeps a rectangle that reaches outside the image.
struct PadAndCrop {
  Rect rect;
  Border border;
};
struct Resize {
  Size size;
  bool antialias;
};
struct Mirror {};
struct Warp {
  Affine affine;
  Border border;
};
// Paints a rectangle inside the image.
struct Paint {
  Rect rect;
  Rgb colour;
};
struct MapValues {
  Table table;
};
struct AutoContrast {};
struct Equalize {};
struct Contrast {
  float factor;
};
struct Color {
  float factor;
};
struct Sharpness {
  float factor;
};

}  // namespace edit

using Edit = std::variant<edit::Crop, edit::PadAndCrop, edit::Resize, edit::Mirror, edit::Warp,
                          edit::Paint, edit::MapValues, edit::AutoContrast, edit::Equalize,
                          edit::Contrast, edit::Color, edit::Sharpness>;

// The edits that turn one image into one view.
class Recipe {
 public:
  // Starts again from an image of the given size, keeping the memory.
  void Reset(Size input);

  // The size after the edits so far.
  Size size() const { return size_; }
  const std::vector<Edit>& edits() const { return edits_; }

  void Add(const Edit& edit);

  // The part of the input that the result depends on.
  Rect InputRegion() const;
  // Makes the recipe fit an input that holds only `region`, which must include InputRegion().
  void NarrowInputTo(Rect region);

 private:
  Size input_;
  Size size_;
  std::vector<Edit> edits_;
};

}  // namespace ladle
