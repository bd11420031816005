#include "core/render/tables.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace ladle {
namespace {

// Calls `function` with 0 to 255 in order, and clamps and truncates its results.
template <typename Function>
Table Tabulate(Function function) {
  Table table;
  for (int value = 0; value < 256; ++value) {
    table[value] = static_cast<uint8_t>(std::clamp<decltype(function(0))>(function(value), 0, 255));
  }
  return table;
}

Table IdentityTable() {
  return Tabulate([](int value) { return value; });
}

template <typename Real>
Table StretchTable(int low, int high) {
  if (high <= low) return IdentityTable();
  const Real scale = Real{255} / (high - low);
  return Tabulate([=](int value) { return value * scale - low * scale; });
}

Table EqualizeTable(const Histogram& counts) {
  const auto highest = std::find_if(counts.rbegin(), counts.rend(), [](auto n) { return n > 0; });
  const uint32_t step = std::accumulate(std::next(highest), counts.rend(), uint32_t{0}) / 255;
  if (step == 0) return IdentityTable();
  uint32_t below = step / 2;
  return Tabulate([&](int value) { return std::exchange(below, below + counts[value]) / step; });
}

}  // namespace

Table InvertTable() { return SolarizeTable(0); }

Table PosterizeTable(int bits) {
  return Tabulate([mask = 0xff00 >> bits](int value) { return value & mask; });
}

Table SolarizeTable(int threshold) {
  return Tabulate([=](int value) { return value < threshold ? value : 255 - value; });
}

Table SolarizeAddTable(int addition) {
  return Tabulate([=](int value) { return value < 128 ? value + addition : value; });
}

Table BlendTable(uint8_t dull, float factor) {
  return Tabulate([=](int value) { return Blend(dull, value, factor); });
}

Table LinearTable(float gain, float lift) {
  return Tabulate([=](int value) { return static_cast<float>(value) * gain + lift + 0.5F; });
}

ChannelTables AutoContrastTables(const ValueRange& range, Dialect dialect) {
  const auto stretch = dialect == Dialect::kPillow ? StretchTable<double> : StretchTable<float>;
  ChannelTables tables;
  for (int c = 0; c < kChannels; ++c) tables[c] = stretch(range.lowest[c], range.highest[c]);
  return tables;
}

ChannelTables EqualizeTables(const ChannelHistograms& counts) {
  ChannelTables tables;
  std::ranges::transform(counts, tables.begin(), EqualizeTable);
  return tables;
}

ChannelTables Chain(const ChannelTables& first, const ChannelTables& second) {
  ChannelTables tables;
  for (int c = 0; c < kChannels; ++c) {
    tables[c] = Tabulate([&](int value) { return second[c][first[c][value]]; });
  }
  return tables;
}

ChannelHistograms MapHistograms(const ChannelHistograms& counts, const ChannelTables& tables) {
  ChannelHistograms mapped = {};
  for (int c = 0; c < kChannels; ++c) {
    for (int value = 0; value < 256; ++value) mapped[c][tables[c][value]] += counts[c][value];
  }
  return mapped;
}

}  // namespace ladle
