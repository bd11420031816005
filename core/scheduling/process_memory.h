#pragma once

#include <cstddef>
#include <filesystem>

namespace ladle {

size_t ResidentBytes();
// The same without the mapped indexes of large datasets, which the kernel takes back as needed.
size_t HeldBytes();

// The lowest limit of this process's control group and those above it, or else the machine's
// memory. Reads /proc and /sys under `root`.
size_t AvailableMemory(const std::filesystem::path& root = "/");

}  // namespace ladle
