#include "core/targets/objects/drawn_image.h"

#include "core/base/status.h"
#include "core/codec/orientation.h"
#include "core/data/stated_size.h"
#include "core/render/upright_map.h"

namespace ladle {

std::optional<bool> IsDrawnUpright(const Dataset& dataset) {
  const v1::ObjectDecoder& decoder = dataset.spec.decoder();
  if (decoder.has_drawn_upright()) return decoder.drawn_upright();
  return dataset.traits.has_upright_objects ? std::optional(true) : std::nullopt;
}

absl::StatusOr<DrawnImage> DrawnImage::Facing(const Dataset& dataset, const Record& record,
                                              Size served, bool is_upright) {
  DrawnImage drawn = {served};
  if (is_upright == dataset.schema.image_settings.apply_exif_orientation ||
      !dataset.spec.raw_shape().empty()) {
    return drawn;
  }
  LADLE_ASSIGN_OR_RETURN(const std::string_view encoded, record.Bytes(dataset.schema.image_key));
  if (const int orientation = ExifOrientation(encoded); orientation != 1) {
    drawn.size = UprightSize(served, orientation);
    drawn.turn = is_upright ? FromUprightToStored(served, orientation)
                            : Inverse(FromUprightToStored(drawn.size, orientation));
  }
  return drawn;
}

absl::StatusOr<DrawnImage> DrawnImage::Of(const Dataset& dataset, const Record& record,
                                          Size served) {
  const std::string& key = dataset.schema.image_key;
  const std::optional<bool> is_upright = IsDrawnUpright(dataset);
  DrawnImage drawn = {served};
  if (!is_upright) {
    LADLE_RETURN_IF_ERROR(CheckOrientationOfBoxes(record, key, dataset.spec, served));
  } else {
    LADLE_ASSIGN_OR_RETURN(drawn, Facing(dataset, record, served, *is_upright));
  }
  if (!dataset.traits.has_annotation_files) return drawn;
  // Whether the image was resized or cropped since, nothing tells.
  const Size stated = StatedSize(record).value_or(drawn.size);
  if (stated == drawn.size) return drawn;
  return BadRecord(absl::StrCat("its objects were drawn on an image of ", ToText(stated),
                                ", but this one is ", ToText(drawn.size)));
}

std::vector<Scene::Move> DrawnImage::MovesBefore(std::span<const Scene::Move> moves) const {
  std::vector<Scene::Move> all;
  if (turn) all.push_back({Inverse(*turn), {0, 0, size}});
  all.insert(all.end(), moves.begin(), moves.end());
  return all;
}

}  // namespace ladle
