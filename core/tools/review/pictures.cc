#include "core/tools/review/pictures.h"

#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/codec/jpeg/turbo.h"
#include "core/images/shrinker.h"
#include "core/kernels/resize.h"
#include "core/storage/cache/read_plan.h"

namespace ladle {
namespace {

// A photo of 128 pixels then takes about 3 KB.
constexpr int kQuality = 70;
constexpr int kRecordsInAPlan = 64;

int MaxSideFor(size_t pictures) {
  if (pictures <= 500) return 320;
  return pictures <= 1500 ? 192 : 128;
}

absl::StatusOr<std::string> SmallJpeg(const ImageLoader& images, int64_t index, int max_side,
                                      const Overlay& overlay, ReadBuffer& buffer) {
  thread_local Decoder decoder;
  thread_local Shrinker shrinker;
  const Dataset& dataset = images.dataset();
  const Schema& schema = dataset.schema;
  LADLE_ASSIGN_OR_RETURN(const Record* record,
                         dataset.reader->Read(index, Wanted::kAllFields, buffer));
  LADLE_ASSIGN_OR_RETURN(const Size size, images.Open(*record, decoder));
  const Original original = {decoder, record->Bytes(schema.image_key).value_or(""),
                             schema.image_settings, size};
  LADLE_ASSIGN_OR_RETURN(const ImageView pixels,
                         shrinker.ShrinkPixels(original, max_side, AnyScratch));
  if (!overlay) return EncodeJpeg(pixels, kQuality, Chroma::kHalf);
  // Lines would hide most of a tiny image, so that is enlarged first.
  const int zoom = std::max(1, max_side / LongerSide(pixels.size));
  ImageBuffer copy;
  const MutableImageView picture =
      copy.Reset({zoom * pixels.size.height, zoom * pixels.size.width});
  Resize(pixels, picture, {});
  LADLE_RETURN_IF_ERROR(overlay(index, *record, size, picture));
  return EncodeJpeg(picture, kQuality, Chroma::kHalf);
}

}  // namespace

absl::StatusOr<Pictures> DrawPictures(std::span<const int64_t> records, const ImageLoader& images,
                                      const RecordKeys& keys, int threads, const Overlay& overlay) {
  const Reader& reader = *images.dataset().reader;
  Pictures pictures;
  for (const int64_t index : records) pictures.try_emplace(index);
  Lookahead ahead(std::ssize(records), kRecordsInAPlan,
                  [&](int64_t i) { reader.Prefetch(records[i]); });
  const auto draw = [&](int64_t i) -> absl::Status {
    const ReadScope scope = ahead.For(i);
    const int64_t index = records[i];
    Picture& picture = pictures.at(index);
    ReadBuffer buffer;
    const absl::Status status = Guarded([&]() -> absl::Status {
      LADLE_ASSIGN_OR_RETURN(picture.key, keys.Of(index, buffer));
      LADLE_ASSIGN_OR_RETURN(picture.jpeg,
                             SmallJpeg(images, index, MaxSideFor(records.size()), overlay, buffer));
      return absl::OkStatus();
    });
    if (!status.ok() && !IsBadRecord(status)) return At(reader.Place(index), status);
    picture.error = status.message();
    return absl::OkStatus();
  };
  LADLE_RETURN_IF_ERROR(InParallel(std::ssize(records), threads, draw));
  return pictures;
}

}  // namespace ladle
