#pragma once

#include "absl/status/statusor.h"
#include "core/data/object_layout.h"
#include "core/data/plain_record.h"

namespace ladle {

// Packed shards need no settings, so objects in a layout that is told are written as Model Garden
// keeps them. This makes `converted` such a record, with all the other fields of `record`, into
// which it points. The classes include `label_offset`, and each mask becomes a PNG.
absl::Status ConvertObjects(const ObjectLayout& layout, const Record& record,
                            PlainRecord& converted);

}  // namespace ladle
