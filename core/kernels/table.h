// Kernels that treat each channel value on its own.

#pragma once

#include <array>
#include <cstdint>

#include "core/kernels/image.h"

namespace ladle {

// The new value for each old value of one channel.
using Table = std::array<uint8_t, 256>;
using ChannelTables = std::array<Table, kChannels>;

using Histogram = std::array<uint32_t, 256>;
using ChannelHistograms = std::array<Histogram, kChannels>;

// `destination` may be `source` itself.
void ApplyTables(ImageView source, const ChannelTables& tables, MutableImageView destination);

ChannelHistograms CountValues(ImageView image);

// The sum over all pixels and channels.
uint64_t SumValues(ImageView image);

struct ValueRange {
  Rgb lowest;
  Rgb highest;
};
ValueRange FindValueRange(ImageView image);

}  // namespace ladle
