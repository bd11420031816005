#include "core/tools/pack/convert.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/codec/jpeg/segments.h"
#include "core/data/object_keys.h"
#include "core/data/stated_size.h"
#include "core/images/shrinker.h"
#include "core/tools/pack/encode.h"

namespace ladle {
namespace {

using Kind = Record::Kind;

// A turned JPEG rounds differently in the inverse DCT and in chroma upsampling.
constexpr int kMaxRoundingLevels = 4;

// TensorFlow 2.19 has no decoder for WebP, TIFF or 12-bit JPEG, and gives a GIF an axis of frames.
bool SuitsTensorFlow(std::string_view encoded, std::string_view format) {
  constexpr std::array kLossyFrameMarkers = {0xc0, 0xc1, 0xc2, 0xc9, 0xca};
  const auto is_8_bit = [&](int marker) {
    return !FindJpegSegment(encoded, marker, "\x08").empty();
  };
  return format == "PNG" || (format == "JPEG" && std::ranges::any_of(kLossyFrameMarkers, is_8_bit));
}

// Guards against what the coefficients do not carry, such as whether CMYK is inverted.
bool DecodesTo(std::string_view encoded, ImageView expected, int tolerance) {
  thread_local Decoder decoder;
  if (decoder.Open(encoded).value_or(Size()) != expected.size) return false;
  const absl::StatusOr<ImageView> actual = decoder.Decode({0, 0, expected.size}, false);
  if (!actual.ok()) return false;
  for (int y = 0; y < expected.size.height; ++y) {
    int largest = 0;
    for (int x = 0; x < expected.row_bytes(); ++x) {
      largest = std::max(largest, std::abs(actual->Row(y)[x] - expected.Row(y)[x]));
    }
    if (largest > tolerance) return false;
  }
  return true;
}

bool DecodesUnaided(std::string_view encoded) {
  thread_local Decoder decoder;
  return decoder.Open(encoded).ok() && decoder.Decode({0, 0, {1, 1}}, /*known_sound=*/false).ok();
}

absl::StatusOr<PackedImage> ShrinkImage(const Record& record, const Original& original,
                                        int max_side, PackedImage packed) {
  thread_local Shrinker shrinker;
  packed.size = ShrunkSize(original.size, max_side);
  const std::string_view masks = ObjectKeysOf(record).masks;
  if (packed.size != original.size && record.KindOf(masks) == Kind::kBytes) {
    return Invalid("its masks, in ", Quoted(masks), ", would no longer fit a shrunk image; pack ",
                   "without --max-side, and set max_side where the shards are read");
  }
  LADLE_ASSIGN_OR_RETURN(packed.encoded, shrinker.Shrink(original, max_side, AnyScratch));
  packed.is_converted = true;
  return packed;
}

absl::Status CopyField(const Record& record, std::string_view key, Kind kind, ExampleWriter& to) {
  const Kind held = record.KindOf(key);
  if (kind == Kind::kBytes) {
    LADLE_ASSIGN_OR_RETURN(const std::vector<std::string_view> strings, record.Strings(key));
    to.AddStrings(key, strings);
  } else if (held == Kind::kFloats) {
    LADLE_ASSIGN_OR_RETURN(const std::vector<float> floats, record.Floats(key));
    to.AddFloats(key, floats);
  } else {
    LADLE_ASSIGN_OR_RETURN(const Record::Integers integers, record.Int64s(key));
    if (kind == Kind::kFloats) {
      to.AddFloats(key, std::vector<float>(integers.begin(), integers.end()));
    } else {
      to.AddIntegers(key, integers);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PackedImage> ConvertImage(const Record& record, const ImageSource& source,
                                         std::string_view name) {
  thread_local Decoder decoder;
  const auto& [spec, settings, key, keep_formats] = source;
  LADLE_ASSIGN_OR_RETURN(const std::string_view encoded, record.Bytes(key));
  PackedImage packed;
  packed.file_name = name.empty() ? HashAsText(Hash(encoded)) : std::string(name);
  LADLE_ASSIGN_OR_RETURN(packed.size, OpenAsStated(record, key, spec, settings, decoder));
  // The packed record states its size, which would then settle the matter by accident.
  if (record.Has(ObjectKeysOf(record).boxes)) {
    LADLE_RETURN_IF_ERROR(CheckOrientationOfBoxes(record, key, spec, packed.size));
  }
  if (const Original original = {decoder, encoded, settings, packed.size};
      NeedsShrinking(original, spec.max_side())) {
    return ShrinkImage(record, original, spec.max_side(), std::move(packed));
  }
  const bool needs_png = settings.value_range || settings.raw ||
                         (settings.accept_cut_off_jpegs && !DecodesUnaided(encoded)) ||
                         (!keep_formats && !SuitsTensorFlow(encoded, decoder.format()));
  packed.is_converted = needs_png || decoder.orientation() != 1;
  // Any region has the whole image checked.
  LADLE_ASSIGN_OR_RETURN(const ImageView pixels,
                         decoder.Decode({0, 0, packed.is_converted ? packed.size : Size{1, 1}},
                                        /*known_sound=*/false));
  if (!packed.is_converted) {
    packed.encoded = encoded;
    return packed;
  }
  std::optional<std::string> turned;
  if (decoder.format() == "JPEG" && !needs_png)
    turned = TurnJpegUpright(encoded, decoder.orientation());
  // With `max_side`, the shards promise the very pixels that the setting gives.
  const int tolerance = spec.has_max_side() ? 0 : kMaxRoundingLevels;
  packed.encoded =
      turned && DecodesTo(*turned, pixels, tolerance) ? *std::move(turned) : EncodePng(pixels);
  return packed;
}

absl::Status FieldKinds::Note(const Record& record) {
  for (const std::string_view key : record.Keys()) {
    const Kind kind = record.KindOf(key);
    if (kind == Kind::kNothing) continue;
    Kind& known = kinds_.emplace(key, kind).first->second;
    if (known == kind) continue;
    if (known == Kind::kBytes || kind == Kind::kBytes) {
      return Invalid("field ", Quoted(key), " holds ", NameOf(kind), " here, but ", NameOf(known),
                     " in another record");
    }
    known = Kind::kFloats;
  }
  return absl::OkStatus();
}

Kind FieldKinds::KindOf(const Record& record, std::string_view key) const {
  const auto found = kinds_.find(key);
  return found == kinds_.end() ? record.KindOf(key) : found->second;
}

absl::Status CopyOtherFields(const Record& record, std::string_view label_key,
                             std::initializer_list<std::string_view> packed_otherwise,
                             const FieldKinds& kinds, PackedImage& packed) {
  for (const std::string_view key : record.Keys()) {
    if (key == packed_keys::kClassName && key != label_key) {
      packed.class_name = record.Bytes(key).value_or("");
    }
    if (key == label_key || std::ranges::count(packed_otherwise, key) > 0 ||
        std::ranges::count(packed_keys::kAll, key) > 0)
      continue;
    const Kind kind = kinds.KindOf(record, key);
    if (kind == Kind::kNothing) {
      packed.other_fields.AddEmpty(key);
    } else {
      LADLE_RETURN_IF_ERROR(CopyField(record, key, kind, packed.other_fields));
    }
  }
  return absl::OkStatus();
}

}  // namespace ladle
