#include "core/ops/asset.h"

#include <algorithm>
#include <opencv2/core.hpp>

#include "absl/strings/ascii.h"
#include "core/base/hash.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/storage/text_file.h"

namespace ladle {
namespace {

constexpr size_t kMaxAssetBytes = 256 << 20;

// Reads the numbers itself, since OpenCV would allocate whatever size the file declares.
absl::StatusOr<std::vector<float>> ReadMatrix(const cv::FileStorage& file, const char* name,
                                              int64_t count, uint64_t& hash) {
  if (!file[name].isMap()) return Invalid("no matrix ", name);
  const cv::FileNode data = file[name]["data"];
  if (data.size() != count) return Invalid(name, " has ", data.size(), " values, not ", count);
  std::vector<float> values;
  values.reserve(count);
  for (const cv::FileNode& value : data) {
    if ((!value.isReal() && !value.isInt()) || !std::isfinite(values.emplace_back(value))) {
      return Invalid(name, " has a value that is not a finite number");
    }
  }
  hash =
      Scramble(hash + Hash({reinterpret_cast<const char*>(values.data()), count * sizeof(float)}));
  return values;
}

absl::StatusOr<Asset> Parse(const std::string& text) {
  const cv::FileStorage file(text, cv::FileStorage::READ | cv::FileStorage::MEMORY);
  Asset asset;
  uint64_t hash = 0;
  if (!file["MeanImg"].empty()) {
    Asset::MeanImage& mean = asset.mean.emplace(Asset::MeanImage{});
    mean.size = {file["Row"], file["Col"]};
    mean.channels = file["Channel"];
    if (std::min(mean.size.height, mean.size.width) < 1 ||
        (mean.channels != 1 && mean.channels != kChannels)) {
      return Invalid("Row and Col must be at least 1, and Channel 1 or 3");
    }
    LADLE_ASSIGN_OR_RETURN(mean.values,
                           ReadMatrix(file, "MeanImg", mean.size.pixels() * mean.channels, hash));
  }
  if (!file["EigVal"].empty()) {
    Asset::Lighting& lighting = asset.lighting.emplace();
    LADLE_ASSIGN_OR_RETURN(const auto values, ReadMatrix(file, "EigVal", 3, hash));
    LADLE_ASSIGN_OR_RETURN(const auto vectors, ReadMatrix(file, "EigVec", 9, hash));
    std::ranges::copy(values, lighting.eigenvalues.begin());
    std::ranges::copy(vectors, lighting.eigenvectors.begin());
  }
  if (!asset.mean && !asset.lighting) return Invalid("holds neither MeanImg nor EigVal");
  asset.hash = HashAsText(hash);
  return asset;
}

}  // namespace

absl::StatusOr<Asset> Asset::Load(const std::string& path) {
  LADLE_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path, kMaxAssetBytes));
  try {
    return At(path, Parse(std::string(absl::StripAsciiWhitespace(text))));
  } catch (const cv::Exception& error) {
    return Invalid(path, ": not OpenCV XML in UTF-8: ", absl::StripAsciiWhitespace(error.what()));
  }
}

}  // namespace ladle
