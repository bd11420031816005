// Network and FUSE mounts, on which asking the kernel to read ahead does little or nothing.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "core/storage/file.h"

namespace ladle {

// Whether the path leads to NFS, Lustre, FUSE or the like. False for a bucket's.
bool IsOnSlowMount(const std::string& path);

// Stands for the path's bucket, or else its top folder, which is as near as a path comes to naming
// its mount. What has one origin tends to hang together.
uint64_t OriginOf(std::string_view path);

// A file that is opened anew by each read, so that making this object waits for nothing. A read
// gives FileChanged() if the size is not that in `info`.
std::shared_ptr<const File> OpenedByEachRead(FileInfo info,
                                             std::shared_ptr<DescriptorBudget> descriptors);

}  // namespace ladle
