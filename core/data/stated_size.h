// Many records state their image's height and width. That settles, or contradicts, how the image is
// to be read.

#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/codec/decoder.h"
#include "core/data/record.h"
#include "ladle/v1/dataset.pb.h"

namespace ladle {

// Empty if the record states none that makes sense.
std::optional<Size> StatedSize(const Record& record);

// The values of a field of floats or integers.
absl::StatusOr<std::vector<double>> NumbersOf(const Record& record, std::string_view key);

// Opens the record's image. Refuses raw pixels whose record gives them another shape than
// `raw_shape`. Unless `spec` says what to do with EXIF orientations, it turns the image of a record
// that has boxes and states the upright size, since the boxes were then drawn on the upright image.
absl::StatusOr<Size> OpenAsStated(const Record& record, std::string_view image_key,
                                  const v1::Dataset& spec, const ImageSettings& settings,
                                  Decoder& decoder);

// For a record with boxes, whose image was opened with the size `served`. Refuses an image with an
// EXIF orientation if nothing tells whether the boxes were drawn before or after turning it, or if
// the record's size contradicts what `spec` says of that.
absl::Status CheckOrientationOfBoxes(const Record& record, std::string_view image_key,
                                     const v1::Dataset& spec, Size served);

}  // namespace ladle
