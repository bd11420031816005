#pragma once

#include <array>
#include <cstdint>

#include "core/codec/jpeg/baseline/frame.h"
#include "core/codec/jpeg/baseline/idct.h"
#include "core/codec/scratch.h"

namespace ladle::baseline {

// Turns rows of MCUs into a region's pixels. It holds the samples of only two such rows, so they
// are still in the cache when they are converted.
class Painter {
 public:
  // False if the frame's quantisation is out of the ordinary. `pixels` has the region's size and is
  // packed at the start of an ImageBuffer.
  bool Start(const Frame& frame, Rect region, MutableImageView pixels);

  // The MCUs under the region, and those whose chroma blends into it.
  Rect mcus() const { return mcus_; }

  // Takes the blocks of each row of mcus() in turn. False as InverseDct() is.
  bool AddMcuRow(int mcu_row, const int16_t* blocks);

 private:
  // Starts at the left edge of mcus(). `y` counts the component's own rows.
  uint8_t* SampleRow(int component, int y) const;
  void RepeatChromaEdges(int component, int top) const;
  const uint8_t* UpsampledRow(int component, int y) const;
  void PaintRow(int y) const;

  const Frame* frame_ = nullptr;
  Rect region_;
  Rect mcus_;
  // Of the whole image.
  Size chroma_size_;
  MutableImageView pixels_;
  int next_row_ = 0;
  std::array<Quantization, kMaxComponents> quantization_;
  Scratch<uint8_t> samples_;
  ptrdiff_t stride_ = 0;
};

}  // namespace ladle::baseline
