#include "core/codec/png/flat_rows.h"

#include <algorithm>
#include <cstdlib>

#include "core/codec/png/png_filters.h"

namespace ladle {
namespace {

constexpr int kWord = sizeof(uint64_t);

int PaethPrediction(int left, int up, int corner) {
  const int to_left = std::abs(up - corner);
  const int to_up = std::abs(left - corner);
  const int to_corner = std::abs(left + up - 2 * corner);
  if (to_left <= to_up && to_left <= to_corner) return left;
  return to_up <= to_corner ? up : corner;
}

// Goes through the row a word at a time. `fill_flat` may make a whole word of zeros at once, and
// says whether it has; `predict` is for the single bytes of all other words.
template <typename FillFlat, typename Predict>
void ByWords(uint8_t* row, int bytes, int pixel_bytes, FillFlat fill_flat, Predict predict) {
  for (int i = pixel_bytes; i < bytes;) {
    const int end = std::min(i + kWord, bytes);
    if (end - i == kWord && WordAt(row + i) == 0 && fill_flat(i)) {
      i = end;
      continue;
    }
    for (; i < end; ++i) row[i] += predict(i);
  }
}

}  // namespace

void UnfilterFlatRow(uint8_t* row, int bytes, int pixel_bytes) {
  const int filter = *row++;
  const uint8_t* __restrict above = row - bytes - 1;
  const int back = pixel_bytes;
  if (filter == kPngSub) {
    const auto repeat_left = [=](int i) {
      if (back == 1) std::memset(row + i, row[i - 1], kWord);
      return back == 1;
    };
    ByWords(row, bytes, back, repeat_left, [=](int i) { return row[i - back]; });
  } else if (filter == kPngUp) {
    for (int i = 0; i < bytes; ++i) row[i] += above[i];
  } else if (filter == kPngAverage) {
    for (int i = 0; i < bytes; ++i) row[i] += ((i < back ? 0 : row[i - back]) + above[i]) / 2;
  } else if (filter == kPngPaeth) {
    // Where the left pixel equals the one above it, the prediction is the pixel above.
    const auto repeat_above = [=](int i) {
      for (int b = 1; b <= back; ++b) {
        if (row[i - b] != above[i - b]) return false;
      }
      std::memcpy(row + i, above + i, kWord);
      return true;
    };
    for (int i = 0; i < back; ++i) row[i] += above[i];
    ByWords(row, bytes, back, repeat_above,
            [=](int i) { return PaethPrediction(row[i - back], above[i], above[i - back]); });
  }
}

}  // namespace ladle
