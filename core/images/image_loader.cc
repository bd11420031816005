#include "core/images/image_loader.h"

#include <algorithm>
#include <bit>

#include "absl/log/log.h"
#include "core/base/status.h"
#include "core/data/stated_size.h"
#include "core/images/dark_images.h"
#include "core/images/shrinker.h"

namespace ladle {
namespace {

// Of the image that has just been decoded. One that the fast decoder takes gets seek points, unless
// there is no room for them.
bool MissedFastDecoder(const Decoder& decoder, KeptSeekPoints kept) {
  constexpr size_t kAmpleBytes = 64;
  if (!decoder.can_seek()) return decoder.format() == "JPEG";
  return kept.bytes.empty() && decoder.new_seek_points().empty() && kept.max_bytes >= kAmpleBytes;
}

// 0 if the image keeps its pixels.
absl::StatusOr<double> LikelyCopyBytesOf(const ImageLoader& images, int64_t index) {
  const Dataset& dataset = images.dataset();
  ReadBuffer buffer;
  Decoder decoder;
  LADLE_ASSIGN_OR_RETURN(const Record* record,
                         dataset.reader->Read(index, Wanted::kAllFields, buffer));
  LADLE_ASSIGN_OR_RETURN(const Size size, images.Open(*record, decoder));
  const Original original = {decoder, record->Bytes(dataset.schema.image_key).value_or(""),
                             dataset.schema.image_settings, size};
  if (!NeedsShrinking(original, images.max_side())) return 0.0;
  return LikelyCopyBytes(ShrunkSize(size, images.max_side()));
}

}  // namespace

ImageLoader::ImageLoader(std::shared_ptr<const Dataset> dataset, const Storage& storage)
    : dataset_(std::move(dataset)),
      seek_store_(*dataset_->reader, dataset_->schema.image_key, storage),
      copies_(*dataset_, storage),
      decoded_(dataset_->spec.cache_decoded() ? dataset_->num_records() : 0,
               storage.decoded_budget),
      sound_(dataset_->num_records()),
      irregular_(dataset_->num_records()) {}

absl::StatusOr<std::shared_ptr<const ImageLoader>> ImageLoader::Create(
    std::shared_ptr<const Dataset> dataset, const Storage& storage) {
  LADLE_RETURN_IF_ERROR(CheckMaxSide(dataset->spec));
  std::shared_ptr<const ImageLoader> loader(new ImageLoader(std::move(dataset), storage));
  const Schema& schema = loader->dataset().schema;
  if (schema.first.is_deep && !schema.image_settings.value_range) {
    LADLE_RETURN_IF_ERROR(RefuseDarkImages(*loader));
  }
  return loader;
}

absl::StatusOr<Size> ImageLoader::Open(const Record& record, Decoder& decoder) const {
  const Schema& schema = dataset_->schema;
  return OpenAsStated(record, schema.image_key, dataset_->spec, schema.image_settings, decoder);
}

absl::StatusOr<ImageView> ImageLoader::Decode(int64_t index, Decoder& decoder, Rect region) const {
  std::string buffer;
  const KeptSeekPoints kept =
      decoder.can_seek() ? seek_store_.Load(index, buffer) : KeptSeekPoints();
  const bool known_sound = sound_.Has(index);
  LADLE_ASSIGN_OR_RETURN(const ImageView pixels, decoder.Decode(region, known_sound, kept));
  if (!known_sound) sound_.Set(index);
  if (!known_sound && MissedFastDecoder(decoder, kept)) irregular_.Set(index);
  if (!known_sound && decoder.met_stray_bytes()) {
    const uint64_t count = ++with_stray_bytes_;
    LOG_IF(WARNING, std::has_single_bit(count) && std::countr_zero(count) % 5 == 0)
        << dataset_->reader->Place(index)
        << ": the JPEG has harmless stray bytes; such images so far: " << count;
  }
  if (!decoder.new_seek_points().empty()) seek_store_.Store(index, decoder.new_seek_points());
  return pixels;
}

double ImageLoader::MeanCopyBytes() const {
  absl::call_once(copies_estimated_, [this] {
    constexpr int64_t kMaxImages = 16;
    const int64_t records = dataset_->num_records();
    const int64_t count = std::min(records, kMaxImages);
    for (int64_t i = 0; i < count; ++i) {
      const absl::StatusOr<double> bytes = LikelyCopyBytesOf(*this, records * i / count);
      // Streams will tell of storage that fails, and must not wait for this meanwhile.
      if (!bytes.ok() && !IsBadRecord(bytes.status())) return;
      mean_copy_bytes_ += bytes.value_or(0) / static_cast<double>(count);
    }
  });
  return mean_copy_bytes_;
}

void ImageLoader::Prefetch(int64_t index, Wanted wanted) const {
  bool has_stand_in = false;
  bool lacks_fields = false;
  if (const std::shared_ptr<const DecodedImage> decoded = decoded_.Find(index)) {
    has_stand_in = true;
    lacks_fields = copies_.keeps_fields() && decoded->fields.empty();
  } else if (MayHaveCopy(index)) {
    if (const std::optional<CopyStore::Entry> copy = copies_.Find(index)) {
      copy->log->Prefetch(copy->place);
      has_stand_in = true;
      lacks_fields = copy->lacks_fields;
    }
  }
  if (has_stand_in && wanted == Wanted::kAllButImage && !lacks_fields) return;
  dataset_->reader->Prefetch(index);
  // A dataset of PNGs would only pay for looking.
  if (!has_stand_in && dataset_->schema.first.can_seek) seek_store_.Prefetch(index);
}

}  // namespace ladle
