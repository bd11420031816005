#include "core/targets/objects/drawn_image.h"

#include "core/base/status.h"
#include "core/codec/decoder.h"
#include "core/codec/orientation.h"
#include "core/data/stated_size.h"
#include "core/render/upright_map.h"

namespace ladle {
namespace {

// The image that is upright if the served one is as stored, or the other way round.
DrawnImage OtherWayUp(Size served, int orientation, bool is_upright) {
  if (orientation == 1) return {served};
  const Size size = UprightSize(served, orientation);
  return {size, is_upright ? FromUprightToStored(served, orientation)
                           : Inverse(FromUprightToStored(size, orientation))};
}

}  // namespace

std::optional<bool> IsDrawnUpright(const Dataset& dataset) {
  const v1::ObjectDecoder& decoder = dataset.spec.decoder();
  if (decoder.has_drawn_upright()) return decoder.drawn_upright();
  return dataset.traits.has_upright_objects ? std::optional(true) : std::nullopt;
}

absl::StatusOr<DrawnImage> DrawnImage::Facing(const Dataset& dataset, const Record& record,
                                              Size served, bool is_upright) {
  if (is_upright == dataset.schema.image_settings.apply_exif_orientation ||
      !dataset.spec.raw_shape().empty()) {
    return DrawnImage{served};
  }
  LADLE_ASSIGN_OR_RETURN(const std::string_view encoded, record.Bytes(dataset.schema.image_key));
  return OtherWayUp(served, ExifOrientation(encoded), is_upright);
}

absl::StatusOr<DrawnImage> DrawnImage::Scored(const Dataset& dataset, const Record& record,
                                              Size served, Size scored, bool was_upright) {
  LADLE_ASSIGN_OR_RETURN(DrawnImage drawn, Facing(dataset, record, served, was_upright));
  if (drawn.size == scored) return drawn;
  // A record that states its upright size is served upright without the setting, so `was_upright`
  // and today's setting may both mislead. That is only so where the sizes tell.
  if (scored == served) return DrawnImage{served};
  if (dataset.spec.raw_shape().empty()) {
    LADLE_ASSIGN_OR_RETURN(const std::string_view encoded, record.Bytes(dataset.schema.image_key));
    ImageSettings as_stored = dataset.schema.image_settings;
    as_stored.apply_exif_orientation = false;
    LADLE_ASSIGN_OR_RETURN(const Size stored, Decoder().Open(encoded, as_stored));
    drawn = OtherWayUp(served, ExifOrientation(encoded), /*is_upright=*/served == stored);
    if (drawn.size == scored) return drawn;
  }
  return BadRecord(absl::StrCat("its teacher saw an image of ", ToText(scored),
                                ", but this one is ", ToText(served)));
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
