#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/codec/jpeg/baseline/coefficients.h"
#include "core/codec/jpeg/baseline/painter.h"
#include "core/codec/jpeg/baseline/scan_indexer.h"

namespace ladle::baseline {

// Decodes only the blocks under a region, to the same pixels as libjpeg-turbo. It never judges an
// image: what it cannot vouch for, it declines, and leaves to libjpeg-turbo. Safe on any scan and
// any seek points. Not thread-safe.
class RegionDecoder {
 public:
  // The most that is held for such a frame, beside the pixels.
  static size_t ScratchBytes(const Frame& frame);

  // False to decline. `frame` must stay valid until the last call about it.
  bool Open(const Frame& frame);

  // Checks the whole scan and finds its seek points, within `max_bytes` if that is possible. False
  // to decline.
  bool IndexScan(size_t max_bytes, std::string& seek_points);
  // Only IndexScan() sees the end of the scan, so this is false without it.
  bool met_stray_bytes() const { return is_indexed_ && indexer_.met_stray_bytes(); }

  // Empty to decline. The seek points must be from indexing this very scan, or the pixels may be
  // wrong.
  std::optional<ImageView> Decode(const SeekPoints& points, Rect region, ImageBuffer& buffer);

 private:
  // Plans the next band of MCU rows, and returns how many MCUs it has to decode.
  int PlanBand(const SeekPoints& points, Rect mcus, int top);

  const Frame* frame_ = nullptr;
  HuffmanTables tables_;
  StepStates states_;
  Scan scan_;
  ScanIndexer indexer_;
  bool is_indexed_ = false;
  Painter painter_;
  // The band: what to decode, where each of its rows starts among those MCUs, and their blocks.
  std::vector<Segment> segments_;
  std::vector<int> row_starts_;
  Scratch<int16_t> blocks_;
};

}  // namespace ladle::baseline
