#pragma once

#include "core/data/reader.h"

namespace ladle {

// Opens the files that `mask_path` names for the records of `images`, in their order, as
// Dataset::mask_files. Null without `mask_path`.
ReaderOrError OpenMaskFiles(const Input& input, const Reader& images);

}  // namespace ladle
