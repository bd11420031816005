// Tells a tree of class folders from the other ways in which datasets lay out their folders.

#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/data/reader.h"

namespace ladle {

// What lies in one subfolder of a tree.
struct FolderOutline {
  std::string name;
  // At any depth, and directly in it.
  size_t images = 0;
  size_t own_images = 0;
  // The names of those of its subfolders that hold images.
  std::set<std::string> subfolders = {};
};

// Nothing if the folders may well be classes. `loose_images` lie beside them.
std::optional<OpenQuestion> DoubtClassFolders(const std::string& root,
                                              const std::vector<FolderOutline>& folders,
                                              size_t loose_images);

}  // namespace ladle
