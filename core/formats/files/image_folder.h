// Trees of class folders, and folders or lists of unlabeled images.

#pragma once

#include "core/data/reader.h"
#include "core/formats/files/image_list.h"

namespace ladle {

absl::StatusOr<bool> AreImageFolders(const Input& input);
ReaderOrError OpenImageFolders(const Input& input);

// The images that OpenImageFolders() reads. The list may be empty.
absl::StatusOr<ImageList> ListImageFolders(const Input& input);

}  // namespace ladle
