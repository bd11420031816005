#include "core/codec/decoder.h"

#include <array>

#include "absl/cleanup/cleanup.h"
#include "core/base/status.h"
#include "core/codec/formats.h"
#include "core/codec/jpeg/baseline/region_decoder.h"
#include "core/codec/jpeg/segments.h"
#include "core/codec/orientation.h"
#include "core/codec/png/png.h"
#include "core/codec/readers.h"

namespace ladle {
namespace {

// An image that spans fewer shows next to nothing.
constexpr int kMinLevels = 32;

size_t BytesOf(Size size) { return size.pixels() * kChannels + kReadSlackBytes; }

OpenedImage OpenReader(std::string_view encoded, std::string_view format,
                       const ImageSettings& settings) {
  if (settings.raw) return OpenRaw(encoded, *settings.raw);
  if (IsHeic(encoded)) {
    return BadRecord(
        "it is a HEIC image, which is not read; convert such files to JPEG first, as with "
        "`heif-convert photo.heic photo.jpg` or ImageMagick's `mogrify -format jpg *.heic`");
  }
  if (format.empty()) {
    return BadRecord(absl::StrCat("the image is not JPEG, PNG, WebP, AVIF, BMP, GIF, TIFF or PNM; ",
                                  DescribeBytes(encoded), "; bare uint8 pixels need raw_shape"));
  }
  if (format == "PNG") return OpenPng(encoded, settings);
  if (format == "WebP") return OpenWebp(encoded);
  if (format == "AVIF") return OpenAvif(encoded);
  if (format == "TIFF") return OpenTiff(encoded, settings);
  return format == "BMP" ? OpenBmp(encoded) : OpenWithOpenCv(encoded);
}

// One range holds for a whole dataset, in which a photo of 8 bits may lie among scans of 16.
absl::Status CheckRangeFits(SampleRange stated, SampleRange full) {
  const LevelMap levels(stated);
  if (levels(full.high) - levels(full.low) >= kMinLevels) return absl::OkStatus();
  return BadRecord(absl::StrCat("the image's samples go from ", full.low, " to ", full.high,
                                ", so value_range [", stated.low, ", ", stated.high,
                                "] would leave it nearly blank"));
}

// The pixels lie in a buffer of the decoder's own.
void MapInPlace(ImageView pixels, LevelMap levels) {
  std::array<uint8_t, 256> table = {};
  for (int level = 0; level < std::ssize(table); ++level) table[level] = levels(level);
  for (int y = 0; y < pixels.size.height; ++y) {
    auto* row = const_cast<uint8_t*>(pixels.Row(y));
    for (int i = 0; i < pixels.row_bytes(); ++i) row[i] = table[row[i]];
  }
}

}  // namespace

struct Decoder::Workspace {
  baseline::RegionDecoder baseline;
  PlainPngDecoder plain_png;
  ImageBuffer stored;
  ImageBuffer upright;
};

Decoder::Decoder() = default;
Decoder::~Decoder() = default;

void Decoder::Begin(std::string_view encoded, const ImageSettings& settings) {
  reader_.reset();
  frame_.reset();
  new_seek_points_.clear();
  baseline_met_stray_bytes_ = false;
  stored_size_ = {};
  encoded_ = encoded;
  range_ = settings.value_range;
  format_ = settings.raw ? "raw" : FormatOf(encoded);
  orientation_ = settings.apply_exif_orientation && !settings.raw ? ExifOrientation(encoded) : 1;
  turn_ = orientation_;
}

absl::StatusOr<Size> Decoder::OpenSamples(std::vector<double> samples,
                                          const ImageSettings& settings) {
  Begin({}, settings);
  LADLE_ASSIGN_OR_RETURN(reader_, OpenRawSamples(std::move(samples), settings));
  full_range_ = reader_->header().full_range;
  stored_size_ = reader_->header().size;
  return stored_size_;
}

absl::StatusOr<Size> Decoder::Open(std::string_view encoded, const ImageSettings& settings) {
  Begin(encoded, settings);
  LADLE_ASSIGN_OR_RETURN(stored_size_, OpenStored(encoded, settings));
  if (range_ == full_range_) range_.reset();
  if (range_ && full_range_) LADLE_RETURN_IF_ERROR(CheckRangeFits(*range_, *full_range_));
  return UprightSize(stored_size_, turn_);
}

absl::StatusOr<Size> Decoder::OpenStored(std::string_view encoded, const ImageSettings& settings) {
  if (encoded.empty()) return BadRecord("the image is empty");
  if (format_ == "JPEG") {
    if (settings.accept_cut_off_jpegs) encoded = WithoutCutOffSegment(encoded);
    LADLE_ASSIGN_OR_RETURN(const Size size, jpeg_.Open(encoded, settings.accept_cut_off_jpegs));
    frame_ = jpeg_.BaselineFrame();
    full_range_ = jpeg_.full_range();
    return size;
  }
  LADLE_ASSIGN_OR_RETURN(reader_, OpenReader(encoded, format_, settings));
  full_range_ = reader_->header().full_range;
  if (reader_->header().orientation != 1) turn_ = reader_->header().orientation;
  return reader_->header().size;
}

bool Decoder::met_stray_bytes() const {
  return format_ == "JPEG" && (jpeg_.met_stray_bytes() || baseline_met_stray_bytes_);
}

size_t Decoder::FastPathBytes() const {
  if (frame_) return baseline::RegionDecoder::ScratchBytes(*frame_);
  return format_ == "PNG" && full_range_ == kByteRange ? PlainPngDecoder::ScratchBytes(encoded_)
                                                       : 0;
}

DecodingMemory Decoder::StoredMemory(Rect stored_region) const {
  return reader_ ? reader_->Memory(stored_region) : jpeg_.Memory(stored_region);
}

size_t Decoder::DecodingBytes(Rect region) const {
  if (stored_size_.pixels() == 0) return 0;
  const DecodingMemory memory = StoredMemory(StoredRegion(region, stored_size_, turn_));
  // A fast path may decline when it has filled its scratch, so the two add up.
  return sizeof(Workspace) + FastPathBytes() + BytesOf(memory.buffer) + memory.working_bytes +
         (turn_ == 1 ? 0 : BytesOf(region.size));
}

std::optional<ImageView> Decoder::DecodeBaseline(Rect region, KeptSeekPoints kept) {
  baseline::RegionDecoder& decoder = workspace_->baseline;
  if (!decoder.Open(*frame_)) return std::nullopt;
  // Only a sound image gets seek points, so having them also spares it the check.
  if (const auto points = baseline::SeekPoints::Parse(kept.bytes, *frame_)) {
    return decoder.Decode(*points, region, workspace_->stored);
  }
  if (!decoder.IndexScan(kept.max_bytes, new_seek_points_)) {
    new_seek_points_.clear();
    return std::nullopt;
  }
  baseline_met_stray_bytes_ = decoder.met_stray_bytes();
  const std::optional<ImageView> pixels = decoder.Decode(
      *baseline::SeekPoints::Parse(new_seek_points_, *frame_), region, workspace_->stored);
  if (new_seek_points_.size() > kept.max_bytes) new_seek_points_.clear();
  return pixels;
}

absl::StatusOr<ImageView> Decoder::Decode(Rect region, bool known_sound, KeptSeekPoints kept) {
  if (workspace_ == nullptr) workspace_ = std::make_unique<Workspace>();
  // This closes the image, so that no library keeps its buffers until the next one.
  const absl::Cleanup close = [&] {
    reader_.reset();
    stored_size_ = {};
  };
  LADLE_ASSIGN_OR_RETURN(
      const ImageView stored,
      DecodeStored(StoredRegion(region, stored_size_, turn_), known_sound, kept));
  if (range_ && full_range_ == kByteRange) MapInPlace(stored, LevelMap(*range_));
  if (turn_ == 1) return stored;
  return TurnUpright(stored, turn_, workspace_->upright);
}

absl::StatusOr<ImageView> Decoder::DecodeStored(Rect region, bool known_sound,
                                                KeptSeekPoints kept) {
  Workspace& space = *workspace_;
  if (frame_) {
    if (const std::optional<ImageView> pixels = DecodeBaseline(region, kept)) return *pixels;
  } else if (FastPathBytes() > 0 && space.plain_png.Open(encoded_)) {
    return space.plain_png.Decode(region, space.stored);
  } else if (known_sound && format_ == "WebP") {
    if (const auto pixels = DecodeSoundWebp(encoded_, stored_size_, region, space.stored)) {
      return *pixels;
    }
  }
  const std::optional<SampleRange> range = full_range_ == kByteRange ? std::nullopt : range_;
  if (reader_) return reader_->Decode(region, range, space.stored);
  return jpeg_.Decode(region, known_sound, space.stored, range);
}

}  // namespace ladle
