#include "core/storage/gzip/inflated_file.h"

#include <algorithm>
#include <array>

#include "core/base/status.h"
#include "core/storage/cache/cached_file.h"
#include "core/storage/file_system.h"

namespace ladle {
namespace {

using Point = InflateIndex::Point;

// Making a point costs as much as inflating 64 KiB.
constexpr uint64_t kMinGapBytes = 128 << 10;
constexpr uint64_t kMaxGapBytes = 16 << 20;

// Photos hardly shrink and drawings by some tens; DEFLATE reaches 1,032.
constexpr uint64_t kMaxRatio = 250;
constexpr uint64_t kAnyRatioBytes = 256 << 20;

// A disk is asked for little more than is needed, and a bucket for all of it in one request.
constexpr size_t kLocalPieceBytes = 64 << 10;
constexpr size_t kBucketPieceBytes = 4 << 20;

void AddPointIfDue(Inflater& inflater, int thinning, InflateIndex& index) {
  const Point last = index.points.empty() ? Point() : index.points.back();
  const uint64_t gap = index.size - last.offset;
  const uint64_t earned = (inflater.bytes_consumed() - last.compressed_offset) / thinning;
  if (gap < (earned < sizeof(Point) + last.runs_bytes ? kMaxGapBytes : kMinGapBytes)) return;
  std::string runs;
  const std::optional<InflateState> state = inflater.Save(runs);
  if (!state) return;
  index.points.push_back({inflater.bytes_consumed(), index.size, index.runs.size(),
                          static_cast<uint32_t>(runs.size()), state->bits, state->byte});
  index.runs += runs;
}

// Where the compressed bytes for all before `offset` probably end. It lies between two points.
uint64_t LikelyEnd(const Point& before, const Point& after, uint64_t offset) {
  // Asking for a little too much is far cheaper than a second request.
  constexpr double kMargin = 0.03;
  constexpr uint64_t kMarginBytes = 2 << 10;
  const double share = kMargin + 1.0 * (offset - before.offset) / (after.offset - before.offset);
  const uint64_t between = after.compressed_offset - before.compressed_offset;
  return before.compressed_offset +
         std::min(between, static_cast<uint64_t>(share * between) + kMarginBytes);
}

class InflatedFile final : public File {
 public:
  InflatedFile(std::shared_ptr<const File> compressed, InflateIndex index)
      : File(InflatedInfo(compressed->info(), index.size)),
        compressed_(std::move(compressed)),
        index_(std::move(index)) {}

  absl::StatusOr<size_t> ReadAt(uint64_t offset, absl::Span<char> buffer) const override {
    if (offset >= size() || buffer.empty()) return 0;
    buffer = buffer.subspan(0, size() - offset);
    const absl::Status status = Inflate(offset, buffer);
    // These same bytes inflated when they were indexed.
    if (IsBadRecord(status)) return FileChanged();
    LADLE_RETURN_IF_ERROR(status);
    return buffer.size();
  }

  absl::Status CheckUnchanged() const override { return compressed_->CheckUnchanged(); }

 private:
  absl::Status Inflate(uint64_t offset, absl::Span<char> buffer) const {
    const std::vector<Point>& points = index_.points;
    const auto next = std::ranges::upper_bound(points, offset, {}, &Point::offset);
    const auto beyond =
        std::ranges::lower_bound(points, offset + buffer.size(), {}, &Point::offset);
    const Point start = next == points.begin() ? Point() : *std::prev(next);
    const Point last = beyond == points.begin() ? Point() : *std::prev(beyond);
    const Point end = beyond == points.end()
                          ? Point{.compressed_offset = compressed_->size(), .offset = size()}
                          : *beyond;
    const uint64_t likely_end = LikelyEnd(last, end, offset + buffer.size());

    std::string piece;
    uint64_t position = start.compressed_offset;
    const size_t piece_bytes =
        FileSystem::Of(path()).is_remote() ? kBucketPieceBytes : kLocalPieceBytes;
    const auto input = [&]() -> absl::StatusOr<std::string_view> {
      const uint64_t until = position < likely_end ? likely_end : end.compressed_offset;
      piece.resize(std::min(piece_bytes, until - position));
      LADLE_ASSIGN_OR_RETURN(const size_t count,
                             compressed_->ReadAt(position, absl::MakeSpan(piece)));
      position += count;
      return std::string_view(piece.data(), count);
    };
    Inflater inflater(index_.compression, input);
    if (next != points.begin()) {
      inflater.Resume({static_cast<uint8_t>(start.bits), static_cast<uint8_t>(start.byte),
                       std::string_view(index_.runs).substr(start.runs_offset, start.runs_bytes)});
    }
    std::array<char, 64 << 10> unwanted;
    for (uint64_t at = start.offset; at < offset + buffer.size();) {
      if (inflater.finished()) return FileChanged();
      LADLE_ASSIGN_OR_RETURN(
          const size_t count,
          inflater.Step(at < offset ? absl::MakeSpan(unwanted).subspan(0, offset - at)
                                    : buffer.subspan(at - offset)));
      at += count;
    }
    return absl::OkStatus();
  }

  const std::shared_ptr<const File> compressed_;
  const InflateIndex index_;
};

}  // namespace

uint64_t InflateIndex::LongestGap() const {
  uint64_t longest = 0;
  uint64_t last = 0;
  for (const Point& point : points) {
    longest = std::max(longest, point.offset - std::exchange(last, point.offset));
  }
  return std::max(longest, size - last);
}

absl::Status InflateAll(
    const File& compressed, int thinning, InflateIndex& index,
    absl::FunctionRef<absl::Status(uint64_t offset, std::string_view block)> take) {
  BlockReader reader(compressed);
  const auto input = [&reader] { return reader.Next(); };
  Inflater inflater(index.compression, input);
  std::string block(kBlockBytes, '\0');
  absl::Status status;
  while (status.ok() && !inflater.finished()) {
    size_t filled = 0;
    while (status.ok() && !inflater.finished() && filled < block.size()) {
      const absl::StatusOr<size_t> count = inflater.Step(absl::MakeSpan(block).subspan(filled));
      status = count.status();
      filled += count.value_or(0);
      index.size += count.value_or(0);
      if (status.ok()) AddPointIfDue(inflater, thinning, index);
    }
    if (index.size > kAnyRatioBytes + kMaxRatio * inflater.bytes_consumed()) {
      return absl::DataLossError(absl::StrCat("the shard unpacks to over ", kMaxRatio,
                                              " times its size; unpack it first if that is meant"));
    }
    if (filled > 0) LADLE_RETURN_IF_ERROR(take(index.size - filled, {block.data(), filled}));
  }
  index.points.shrink_to_fit();
  index.runs.shrink_to_fit();
  return status;
}

FileInfo InflatedInfo(const FileInfo& compressed, uint64_t size) {
  return {compressed.path, size, compressed.version + " inflated", compressed.modified_seconds};
}

std::shared_ptr<const File> Inflated(std::shared_ptr<const File> compressed, InflateIndex index) {
  return std::make_shared<InflatedFile>(std::move(compressed), std::move(index));
}

}  // namespace ladle
