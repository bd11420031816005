#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "absl/status/statusor.h"
#include "core/images/image_loader.h"
#include "core/labels/record_keys.h"
#include "core/tools/review/page.h"

namespace ladle {

// Draws a record's labels on `picture`, which is a small copy of its image of the size `served`.
// Many threads call it at once.
using Overlay = std::function<absl::Status(int64_t index, const Record& record, Size served,
                                           MutableImageView picture)>;

// Small copies of the records' images, the larger the fewer there are. A bad record gets its error
// in place of an image; any other error is the result.
absl::StatusOr<Pictures> DrawPictures(std::span<const int64_t> records, const ImageLoader& images,
                                      const RecordKeys& keys, int threads,
                                      const Overlay& overlay = nullptr);

}  // namespace ladle
