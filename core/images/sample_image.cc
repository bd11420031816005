#include "core/images/sample_image.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/codec/jpeg/turbo.h"

namespace ladle {
namespace {

bool HaveSamePixels(ImageView a, ImageView b) {
  for (int y = 0; y < a.size.height; ++y) {
    if (!std::equal(a.Row(y), a.Row(y) + a.row_bytes(), b.Row(y))) return false;
  }
  return true;
}

}  // namespace

absl::Status SampleImage::LoadCopy(ScratchCheck check) {
  const std::optional<CopyStore::Entry> entry = images_->copies().Find(index_);
  if (!entry) return absl::OkStatus();
  LADLE_RETURN_IF_ERROR(check(held_bytes_ + entry->place.bytes));
  copy_ = CopyStore::Load(*entry, copy_buffer_);
  if (!copy_) return absl::OkStatus();
  held_bytes_ += entry->place.bytes;
  outcome_ = Copy::kFound;
  return absl::OkStatus();
}

absl::StatusOr<const Record*> SampleImage::Read(const ImageLoader& images, int64_t index,
                                                Wanted wanted, ScratchCheck check) {
  images_ = &images;
  index_ = index;
  copy_.reset();
  needs_shrinking_ = false;
  held_bytes_ = 0;
  outcome_ = Copy::kNone;
  decoded_ = images.decoded().Find(index);
  if (decoded_ == nullptr && images.MayHaveCopy(index)) LADLE_RETURN_IF_ERROR(LoadCopy(check));

  if (!copy_ && decoded_ == nullptr) wanted = Wanted::kAllFields;
  if (wanted == Wanted::kAllButImage && images.copies().keeps_fields()) {
    const std::string_view fields = copy_ ? copy_->fields : decoded_->fields;
    if (!fields.empty()) {
      kept_record_.Assign(fields);
      return record_ = &kept_record_;
    }
    wanted = Wanted::kAllFields;
  }
  const Reader& reader = *images.dataset().reader;
  if (wanted == Wanted::kAllFields) {
    const size_t bytes = reader.ExtentOf(index).bytes;
    held_bytes_ += bytes;
    // A longer record is never read, and has to count as bad whatever the budget is.
    if (bytes <= kMaxRecordBytes) LADLE_RETURN_IF_ERROR(check(held_bytes_));
  }
  LADLE_ASSIGN_OR_RETURN(record_, reader.Read(index, wanted, record_buffer_));
  return record_;
}

Original SampleImage::original() {
  const Schema& schema = images_->dataset().schema;
  return {decoder_, record_->Bytes(schema.image_key).value_or(""), schema.image_settings,
          stored_size_};
}

absl::StatusOr<Size> SampleImage::OpenCopy(std::string_view jpeg) {
  return copy_decoder_.Open(jpeg, {.apply_exif_orientation = true});
}

absl::StatusOr<Size> SampleImage::Open(ScratchCheck check) {
  if (decoded_ != nullptr) {
    stored_size_ = decoded_->stored_size;
    return size_ = decoded_->pixels.size;
  }
  const int max_side = images_->max_side();
  if (!copy_) {
    LADLE_ASSIGN_OR_RETURN(stored_size_, images_->Open(*record_, decoder_));
    needs_shrinking_ = max_side > 0 && NeedsShrinking(original(), max_side);
    // An earlier server, or `ladle index`, may have rewritten it. Looking only now spares ordinary
    // JPEGs the cost.
    if (!decoder_.can_seek() && decoder_.format() == "JPEG" && !images_->MayHaveCopy(index_)) {
      LADLE_RETURN_IF_ERROR(LoadCopy(check));
      if (copy_) images_->irregular().Set(index_);
    }
  }
  if (copy_) {
    stored_size_ = copy_->stored_size;
    LADLE_RETURN_IF_ERROR(OpenCopy(copy_->jpeg).status());
  }
  return size_ = ShrunkSize(stored_size_, max_side);
}

void SampleImage::StoreCopy() {
  const CopyStore& copies = images_->copies();
  const std::string fields = copies.FieldsOf(*record_);
  const bool stored =
      copies.Store(index_, {stored_size_, fields, copy_decoder_.new_seek_points(), copy_buffer_});
  outcome_ = stored ? Copy::kStored : Copy::kNotStored;
}

absl::StatusOr<ImageView> SampleImage::DecodeOpened(Rect region) {
  if (!copy_) return images_->Decode(index_, decoder_, region);
  return copy_decoder_.Decode(region, /*known_sound=*/true, {copy_->seek_points});
}

absl::StatusOr<ImageView> SampleImage::ShrinkAndDecode(Rect region, ScratchCheck check) {
  // Decoding the copy is counted from the start, so that no shrinking is done in vain.
  const size_t bytes = held_bytes_ + 2 * size_.pixels() * kChannels;
  LADLE_ASSIGN_OR_RETURN(
      copy_buffer_, shrinker_.Shrink(original(), images_->max_side(),
                                     [&](size_t shrinking) { return check(bytes + shrinking); }));
  LADLE_RETURN_IF_ERROR(OpenCopy(copy_buffer_).status());
  LADLE_ASSIGN_OR_RETURN(const ImageView pixels,
                         copy_decoder_.Decode(region, /*known_sound=*/true));
  StoreCopy();
  return pixels;
}

absl::StatusOr<ImageView> SampleImage::DecodeAndRewrite(Rect region) {
  const Rect whole = {0, 0, size_};
  LADLE_ASSIGN_OR_RETURN(const ImageView pixels, images_->Decode(index_, decoder_, whole));
  copy_buffer_ = RewriteAsBaseline(original().encoded, decoder_.orientation()).value_or("");
  // Only a comparison is sure to notice smoothed blocks, or a gap that was filled another way.
  if (OpenCopy(copy_buffer_).value_or(Size()) == size_ && copy_decoder_.can_seek()) {
    const absl::StatusOr<ImageView> copied = copy_decoder_.Decode(whole, /*known_sound=*/false);
    if (copied.ok() && !copy_decoder_.new_seek_points().empty() &&
        HaveSamePixels(pixels, *copied)) {
      StoreCopy();
    }
  }
  if (outcome_ == Copy::kNone) images_->irregular().Unset(index_);
  return pixels.Window(region);
}

absl::StatusOr<ImageView> SampleImage::Decode(Rect region, ScratchCheck check) {
  if (decoded_ != nullptr) {
    LADLE_RETURN_IF_ERROR(check(held_bytes_));
    return decoded_->pixels.Window(region);
  }
  const Rect whole = {0, 0, size_};
  const Decoder& decoder = copy_ ? copy_decoder_ : decoder_;
  // No cache is a reason to wait for memory.
  const auto affords = [&](size_t bytes) { return check(held_bytes_ + bytes).ok(); };
  const bool keeps = images_->decoded().HasRoomFor(size_) &&
                     (needs_shrinking_ || affords(decoder.DecodingBytes(whole)));
  const Rect decoded = keeps ? whole : region;
  const bool is_due = !copy_ && !needs_shrinking_ && images_->irregular().Has(index_) &&
                      size_.pixels() >= kMinPixelsForSpeed;
  if (is_due && !images_->copies().has_room()) outcome_ = Copy::kNotStored;

  ImageView pixels;
  if (needs_shrinking_) {
    LADLE_ASSIGN_OR_RETURN(pixels, ShrinkAndDecode(decoded, check));
  } else if (is_due && outcome_ == Copy::kNone &&
             // Two decodes, and the rewriter's coefficients and result.
             affords(2 * decoder.DecodingBytes(whole) + 4 * size_.pixels() * kChannels)) {
    LADLE_ASSIGN_OR_RETURN(pixels, DecodeAndRewrite(decoded));
  } else {
    LADLE_RETURN_IF_ERROR(check(held_bytes_ + decoder.DecodingBytes(decoded)));
    LADLE_ASSIGN_OR_RETURN(pixels, DecodeOpened(decoded));
  }
  if (!keeps) return pixels;
  std::string fields = copy_ ? std::string(copy_->fields) : images_->copies().FieldsOf(*record_);
  // Only to spare the reading of a large original may fields take the room of many pixels.
  if (size_ == stored_size_ && std::ssize(fields) > size_.pixels()) fields = std::string();
  images_->decoded().Keep(index_, {pixels, stored_size_, std::move(fields)});
  return pixels.Window(region);
}

absl::StatusOr<const Record*> SampleImage::FillCache(const ImageLoader& images, int64_t index) {
  LADLE_RETURN_IF_ERROR(Read(images, index, Wanted::kAllButImage, AnyScratch).status());
  const auto visit = [&]() -> absl::Status {
    LADLE_RETURN_IF_ERROR(Open(AnyScratch).status());
    // Any region has the whole image checked.
    return Decode({0, 0, {1, 1}}, AnyScratch).status();
  };
  LADLE_RETURN_IF_ERROR(visit());
  if (outcome_ == Copy::kNone && images.irregular().Has(index)) {
    LADLE_RETURN_IF_ERROR(LoadCopy(AnyScratch));
    LADLE_RETURN_IF_ERROR(visit());
  }
  return record_;
}

}  // namespace ladle
