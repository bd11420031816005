#include "core/storage/mounts.h"

#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <map>

#include "absl/base/no_destructor.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/storage/local_file.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

// As statfs() gives them.
constexpr auto kSlowTypes = std::to_array<uint32_t>({
    0x00006969,  // NFS
    0x0BD00BD0,  // Lustre
    0x65735546,  // FUSE
    0x00C36400,  // Ceph
    0x47504653,  // GPFS
    0x19830326,  // BeeGFS
    0xFF534D42,  // CIFS
    0xFE534D42,  // SMB 2
    0x01021997,  // 9P
});

class FileOpenedByEachRead final : public File {
 public:
  FileOpenedByEachRead(FileInfo info, std::shared_ptr<DescriptorBudget> descriptors)
      : File(std::move(info)), descriptors_(std::move(descriptors)) {}

  absl::StatusOr<size_t> ReadAt(uint64_t offset, absl::Span<char> buffer) const override {
    LADLE_ASSIGN_OR_RETURN(const auto file, OpenUnchanged());
    return file->ReadAt(offset, buffer);
  }

  absl::Status CheckUnchanged() const override { return OpenUnchanged().status(); }

 private:
  absl::StatusOr<std::shared_ptr<const File>> OpenUnchanged() const {
    LADLE_ASSIGN_OR_RETURN(auto file, LocalFile::Open(path(), descriptors_));
    if (file->size() != size()) return FileChanged();
    return file;
  }

  const std::shared_ptr<DescriptorBudget> descriptors_;
};

}  // namespace

bool IsOnSlowMount(const std::string& path) {
  struct stat file = {};
  if (IsBucketPath(path) || stat(path.c_str(), &file) != 0) return false;
  // Lustre answers statfs() by asking all its servers, which is too slow to do for each shard.
  static absl::NoDestructor<absl::Mutex> mu;
  static absl::NoDestructor<std::map<dev_t, bool>> by_device;
  {
    const absl::MutexLock lock(*mu);
    if (const auto known = by_device->find(file.st_dev); known != by_device->end()) {
      return known->second;
    }
  }
  struct statfs system = {};
  if (statfs(path.c_str(), &system) != 0) return false;
  const absl::MutexLock lock(*mu);
  return (*by_device)[file.st_dev] =
             std::ranges::count(kSlowTypes, static_cast<uint32_t>(system.f_type)) > 0;
}

uint64_t OriginOf(std::string_view path) {
  return Hash(path.substr(0, path.find('/', IsBucketPath(path) ? path.find(':') + 3 : 1)));
}

std::shared_ptr<const File> OpenedByEachRead(FileInfo info,
                                             std::shared_ptr<DescriptorBudget> descriptors) {
  return std::make_shared<FileOpenedByEachRead>(std::move(info), std::move(descriptors));
}

}  // namespace ladle
