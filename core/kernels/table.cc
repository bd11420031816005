#include "core/kernels/table.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

namespace ladle {

void ApplyTables(ImageView source, const ChannelTables& tables, MutableImageView destination) {
  for (int y = 0; y < source.size.height; ++y)
    for (int i = 0; i < source.row_bytes(); ++i)
      destination.Row(y)[i] = tables[i % kChannels][source.Row(y)[i]];
}

ChannelHistograms CountValues(ImageView image) {
  ChannelHistograms counts = {};
  for (int y = 0; y < image.size.height; ++y)
    for (int i = 0; i < image.row_bytes(); ++i) ++counts[i % kChannels][image.Row(y)[i]];
  return counts;
}

ValueRange FindValueRange(ImageView image) {
  ValueRange range = {{255, 255, 255}, {0, 0, 0}};
  for (int y = 0; y < image.size.height; ++y)
    for (int i = 0; i < image.row_bytes(); ++i) {
      range.lowest[i % kChannels] = std::min(range.lowest[i % kChannels], image.Row(y)[i]);
      range.highest[i % kChannels] = std::max(range.highest[i % kChannels], image.Row(y)[i]);
    }
  return range;
}

}  // namespace ladle
