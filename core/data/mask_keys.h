#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace ladle {

// Model Garden's key, which `ladle pack` writes too.
inline constexpr std::string_view kMaskKey = "image/segmentation/class/encoded";

// Where records hold their mask of classes unless `mask_field_key` says otherwise: in Model Garden,
// in TFDS, on Hugging Face and in tars.
inline constexpr auto kUsualMaskKeys = std::to_array<std::string_view>(
    {kMaskKey, "segmentation_mask", "mask", "annotation", "label", "mask.png", "seg.png"});

// No PNG is shorter, so a shorter value under such a key is something else, such as a class's name.
inline constexpr int64_t kLeastPngBytes = 67;

}  // namespace ladle
