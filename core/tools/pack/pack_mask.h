#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "core/data/dataset.h"
#include "core/tools/pack/pack_input.h"

namespace ladle {

// Refuses the settings for masks that packed shards could not carry.
absl::Status CheckMasksCanBePacked(const Dataset& dataset);

// Checks the record's mask, and adds it to `packed`, which has its image. It keeps its bytes unless
// it needs turning upright. `key` is from MaskKeyOf().
absl::Status PackMask(const Dataset& dataset, const std::string& key, int64_t index,
                      const Record& record, PackedImage& packed);

}  // namespace ladle
