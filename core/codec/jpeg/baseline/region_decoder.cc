#include "core/codec/jpeg/baseline/region_decoder.h"

#include <algorithm>

namespace ladle::baseline {
namespace {

// Enough segments to keep all lanes busy, in a part of the second-level cache.
constexpr int kBandBlocks = 1536;

// A buffer that followed the sizes of random crops would be freed and faulted in again and again.
// So all but the smallest crops ask for the whole image's room, and leave the rest untouched.
Size RoomFor(Size region, Size image) {
  constexpr int kSmallestShare = 16;
  return region.pixels() * kSmallestShare >= image.pixels() ? image : region;
}

}  // namespace

size_t RegionDecoder::ScratchBytes(const Frame& frame) {
  // Indexing needs room for a few starts of each block, and for the stretch and the seek point that
  // each MCU may begin.
  constexpr size_t kBytesOfABlock = 4 * sizeof(BlockStart);
  constexpr size_t kBytesOfARestart = 128;
  const size_t mcus = frame.num_mcus();
  const size_t indexing = mcus * (frame.mcu_blocks() * kBytesOfABlock + 16) +
                          (mcus / frame.mcus_between_restarts() + 1) * kBytesOfARestart;
  // A band ends with a whole row of MCUs, which may start in the row above.
  const size_t band = (kBandBlocks + 2 * frame.mcu_columns() * frame.mcu_blocks()) * kBlockValues;
  const size_t painter = size_t{128} * (frame.size.width + 256);
  return frame.scan.size() + indexing + band * sizeof(int16_t) + painter;
}

bool RegionDecoder::Open(const Frame& frame) {
  is_indexed_ = false;
  frame_ = &frame;
  return frame.scan.size() <= kMaxScanBytes && tables_.Build(frame) && scan_.Unstuff(frame.scan);
}

bool RegionDecoder::IndexScan(size_t max_bytes, std::string& seek_points) {
  is_indexed_ = indexer_.IndexScan(*frame_, tables_, scan_, max_bytes, seek_points);
  return is_indexed_;
}

int RegionDecoder::PlanBand(const SeekPoints& points, Rect mcus, int top) {
  const int interval = points.interval();
  segments_.clear();
  row_starts_.clear();
  int planned = 0;
  int next_mcu = 0;
  for (int row = top; row < mcus.bottom() && planned * frame_->mcu_blocks() < kBandBlocks; ++row) {
    const int begin = row * frame_->mcu_columns() + mcus.left;
    const int end = begin + mcus.size.width;
    // The last segment goes on, unless a seek point lets it skip ahead.
    next_mcu = std::max(next_mcu, begin - begin % interval);
    row_starts_.push_back(planned + begin - next_mcu);
    while (next_mcu < end) {
      if (next_mcu % interval == 0) segments_.push_back({points[next_mcu / interval], next_mcu});
      const int count = std::min(end - next_mcu, interval - next_mcu % interval);
      segments_.back().num_mcus += count;
      next_mcu += count;
      planned += count;
    }
  }
  return planned;
}

std::optional<ImageView> RegionDecoder::Decode(const SeekPoints& points, Rect region,
                                               ImageBuffer& buffer) {
  const MutableImageView pixels =
      MutableImageView::Packed(buffer.Reset(RoomFor(region.size, frame_->size)).data, region.size);
  if (!painter_.Start(*frame_, region, pixels)) return std::nullopt;
  const size_t region_bytes = frame_->scan.size() * region.size.pixels() / frame_->size.pixels();
  states_.Build(*frame_, tables_, region_bytes);
  const int mcu_values = frame_->mcu_blocks() * kBlockValues;
  const Rect mcus = painter_.mcus();
  for (int row = mcus.top; row < mcus.bottom();) {
    int16_t* blocks = blocks_.Reset(PlanBand(points, mcus, row) * mcu_values);
    if (!DecodeSegments(*frame_, states_, scan_, segments_, blocks)) return std::nullopt;
    for (const int start : row_starts_) {
      if (!painter_.AddMcuRow(row++, blocks + start * mcu_values)) return std::nullopt;
    }
  }
  return pixels;
}

}  // namespace ladle::baseline
