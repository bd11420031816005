// The tables behind the ops that change each value on its own.

#pragma once

#include <cstdint>

#include "core/kernels/blend.h"
#include "core/kernels/table.h"

namespace ladle {

Table InvertTable();
// Keeps the top `bits` bits, 0 to 8.
Table PosterizeTable(int bits);
// Inverts the values from `threshold` up.
Table SolarizeTable(int threshold);
// Adds to the values below 128.
Table SolarizeAddTable(int addition);
// Blends with one constant value: 0 for brightness, the mean grey for contrast.
Table BlendTable(uint8_t dull, float factor);
// value * gain + lift, rounded.
Table LinearTable(float gain, float lift);

ChannelTables AutoContrastTables(const ValueRange& range, Dialect dialect);
ChannelTables EqualizeTables(const ChannelHistograms& counts);

// The tables that do `first`, then `second`.
ChannelTables Chain(const ChannelTables& first, const ChannelTables& second);
// The histograms that an image would have after `tables`.
ChannelHistograms MapHistograms(const ChannelHistograms& counts, const ChannelTables& tables);

}  // namespace ladle
