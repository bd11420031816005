// Network and FUSE mounts, on which asking the kernel to read ahead does little or nothing.

#pragma once

#include <memory>
#include <string>

#include "core/storage/file.h"

namespace ladle {

// Whether the path leads to NFS, Lustre, FUSE or the like. False for a bucket's.
bool IsOnSlowMount(const std::string& path);

// A file that is opened anew by each read, so that making this object waits for nothing. A read
// gives FileChanged() if the size is not that in `info`.
std::shared_ptr<const File> OpenedByEachRead(FileInfo info,
                                             std::shared_ptr<DescriptorBudget> descriptors);

}  // namespace ladle
