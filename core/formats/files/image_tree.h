#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/data/input.h"
#include "core/formats/files/image_list.h"
#include "ladle/v1/dataset.pb.h"

namespace ladle {

struct TreeOptions {
  const v1::Dataset& spec;
  // That of `spec`, resolved; or empty.
  std::string classes_from = {};
  // The folders that Ladle writes to, by the setting that names each. None may become a class.
  std::map<std::string, std::string> written = {};
};

// Lists the images in trees of class folders, in torchvision's order, and in folders of unlabeled
// images. A path that is a file is one unlabeled image. The list may be empty.
absl::StatusOr<ImageList> ListImageTrees(const Input& input, const TreeOptions& tree);

}  // namespace ladle
