// Kernels that move whole pixels along rows. Source and destination must not overlap.

#pragma once

#include <span>

#include "core/kernels/image.h"

namespace ladle {

void Copy(ImageView source, MutableImageView destination);

// Copies with left and right exchanged.
void Mirror(ImageView source, MutableImageView destination);

// Copies the window of `destination`'s size whose corner is at (top, left) in `source`. The window
// may lie outside `source`, partly or wholly and by any distance.
void CopyWithBorder(ImageView source, int top, int left, const Border& border,
                    MutableImageView destination);

// Copies the pixels where `rows` and `columns` cross. They lie inside `source`, and there is one
// for each row and column of `destination`.
void CopyGrid(ImageView source, std::span<const int> rows, std::span<const int> columns,
              MutableImageView destination);

void Fill(Rgb colour, MutableImageView destination);

}  // namespace ladle
