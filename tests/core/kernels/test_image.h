// Images with guards around them, and a way to run a check on every instruction set.

#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/kernels/image.h"

namespace ladle {

// Widths on both sides of each vector length.
inline constexpr auto kTestSizes = std::to_array<Size>({{1, 1},
                                                        {1, 9},
                                                        {7, 1},
                                                        {2, 2},
                                                        {3, 3},
                                                        {5, 4},
                                                        {4, 8},
                                                        {3, 15},
                                                        {4, 16},
                                                        {5, 17},
                                                        {3, 21},
                                                        {3, 22},
                                                        {32, 32},
                                                        {6, 43},
                                                        {3, 64},
                                                        {9, 65},
                                                        {5, 259}});

enum class Layout { kPacked, kStrided };

// Seeded noise, surrounded by more noise that nothing may overwrite. It ends kReadSlackBytes after
// the last pixel, so AddressSanitizer sees any read beyond that.
class TestImage {
 public:
  explicit TestImage(Size size, Layout layout = Layout::kPacked, uint32_t seed = 1);

  MutableImageView view() { return {&bytes_[kLeadingBytes], size_, stride_}; }
  ImageView view() const { return {&bytes_[kLeadingBytes], size_, stride_}; }
  Size size() const { return size_; }
  Rgb At(int y, int x) const;
  void SetEach(const std::function<Rgb(int y, int x)>& pixel);
  std::span<const uint8_t> bytes_with_guards() const { return bytes_; }

 private:
  static constexpr int kLeadingBytes = 67;

  Size size_;
  ptrdiff_t stride_;
  std::vector<uint8_t> bytes_;
};

// Black and white noise, which brings out errors in weights and makes filters overshoot.
TestImage FullContrast(Size size);

inline uint8_t PillowLuma(Rgb pixel) {
  return (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 32768) >> 16;
}

uint64_t HashBytes(std::span<const uint8_t> bytes);

// Runs `check` once for each instruction set that the kernels and this CPU share.
void ForEachTarget(const std::function<void()>& check);

// Runs `check` on noise of each test size, in each layout.
void ForEachSource(const std::function<void(const TestImage&)>& check);

// Expects `kernel` to turn `before` into the pixels of `reference`, give or take `tolerance`, and
// to leave the guards alone. All targets must agree exactly.
void ExpectTurns(const TestImage& before, const std::function<void(MutableImageView)>& kernel,
                 const std::function<Rgb(int y, int x)>& reference, int tolerance = 0);

// The same for a fresh destination in each layout.
void ExpectWrites(Size size, const std::function<void(MutableImageView)>& kernel,
                  const std::function<Rgb(int y, int x)>& reference, int tolerance = 0);

// Expects every target to write pixels with this hash. A change alters users' batches.
void ExpectGolden(Size size, const std::function<void(MutableImageView)>& kernel, uint64_t hash);

}  // namespace ladle
