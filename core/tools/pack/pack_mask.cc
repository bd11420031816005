#include "core/tools/pack/pack_mask.h"

#include <opencv2/imgcodecs.hpp>
#include <vector>

#include "core/base/status.h"
#include "core/codec/png/png_file.h"
#include "core/data/mask_keys.h"
#include "core/data/stated_size.h"
#include "core/targets/segmentation/mask_follower.h"
#include "core/targets/segmentation/stored_masks.h"

namespace ladle {
namespace {

// A pixel's number, or else its colour in OpenCV's order from the lowest byte on.
absl::StatusOr<int32_t> ValueOf(const StoredPixel& pixel) {
  const auto [red, green, blue] = pixel.colour.value_or(Rgb());
  return pixel.number.value_or(red << 16 | green << 8 | blue);
}

std::string Encode(Plane<int32_t> values, const PngFile& original) {
  cv::Mat pixels;
  if (original.is_gray() || original.has_palette()) {
    cv::Mat(values.size.height, values.size.width, CV_32SC1, values.data)
        .convertTo(pixels, original.bits() > 8 ? CV_16U : CV_8U);
  } else {
    const cv::Mat bytes(values.size.height, values.size.width, CV_8UC4, values.data);
    pixels.create(bytes.size(), CV_8UC3);
    cv::mixChannels(bytes, pixels, {0, 0, 1, 1, 2, 2});
  }
  std::vector<uint8_t> png;
  cv::imencode(".png", pixels, png);
  return {png.begin(), png.end()};
}

absl::Status AddMask(const Dataset& dataset, const std::string& key, int64_t index,
                     const Record& record, PackedImage& packed) {
  thread_local StoredMasks::Workspace workspace;
  thread_local Decoder decoder;
  const Schema& schema = dataset.schema;
  LADLE_ASSIGN_OR_RETURN(const Size image, OpenAsStated(record, schema.image_key, dataset.spec,
                                                        schema.image_settings, decoder));
  if (image != packed.size) {
    return Invalid("it would no longer fit a shrunk image; pack without --max-side, and set ",
                   "max_side where the shards are read");
  }
  LADLE_ASSIGN_OR_RETURN(const EncodedMask mask,
                         FindMask(dataset, key, index, record, image, workspace.file));
  const Plane<int32_t> stored = PlaneIn<int32_t>(workspace.stored, mask.size);
  LADLE_RETURN_IF_ERROR(workspace.decoder.Decode(mask.png, ValueOf, stored));
  if (mask.orientation == 1) {
    packed.other_fields.AddBytes(kMaskKey, mask.png);
    return absl::OkStatus();
  }
  const Plane<int32_t> turned = PlaneIn<int32_t>(workspace.turned, image);
  TurnPlaneUpright<int32_t>(stored, mask.orientation, turned);
  LADLE_ASSIGN_OR_RETURN(const PngFile original, PngFile::Open(mask.png));
  packed.other_fields.AddBytes(kMaskKey, Encode(turned, original));
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckMasksCanBePacked(const Dataset& dataset) {
  // Where images have classes too, the offset is for those.
  const bool is_shifted = dataset.spec.label_offset() != 0 && dataset.schema.label_key.empty();
  if (dataset.spec.mask_classes().empty() && !is_shifted) {
    return absl::OkStatus();
  }
  return Invalid("masks are packed with their stored values; leave out mask_classes and ",
                 "label_offset here, and set them where the shards are read");
}

absl::Status PackMask(const Dataset& dataset, const std::string& key, int64_t index,
                      const Record& record, PackedImage& packed) {
  const absl::Status status = AddMask(dataset, key, index, record, packed);
  return status.ok() ? status : At(MaskPlace(dataset, key, index), status);
}

}  // namespace ladle
