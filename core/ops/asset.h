#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/kernels/image.h"

namespace ladle {

// The content of an OpenCV XML file, as CNTK's tools write them. It holds either part or both.
struct Asset {
  struct MeanImage {
    Size size;
    int channels;
    // Interleaved, and BGR if there are three channels.
    std::vector<float> values;
  };
  // The principal axes of a dataset's colours.
  struct Lighting {
    std::array<float, kChannels> eigenvalues;
    // [channel in RGB order][axis], flattened.
    std::array<float, size_t{kChannels} * kChannels> eigenvectors;
  };

  static absl::StatusOr<Asset> Load(const std::string& path);

  std::optional<MeanImage> mean;
  std::optional<Lighting> lighting;
  // Of the numbers, so that it does not depend on how the file was saved.
  std::string hash;
};

}  // namespace ladle
