#pragma once

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "core/images/image_loader.h"
#include "core/labels/record_keys.h"
#include "core/tools/review/page.h"

namespace ladle {

// Small copies of the records' images, the larger the fewer there are. A bad record gets its error
// in place of an image; any other error is the result.
absl::StatusOr<Pictures> DrawPictures(std::span<const int64_t> records, const ImageLoader& images,
                                      const RecordKeys& keys, int threads);

}  // namespace ladle
