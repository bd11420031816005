#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/data/reader.h"

namespace ladle {

// What a `mask_path` gives for each of the records, whether or not there are such files.
absl::StatusOr<std::vector<std::string>> FillMaskPath(std::string_view pattern,
                                                      const Reader& images, int threads);

// Opens the files that `mask_path` names for the records of `images`, in their order, as
// Dataset::mask_files. Null without `mask_path`.
ReaderOrError OpenMaskFiles(const Input& input, const Reader& images);

}  // namespace ladle
