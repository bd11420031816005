#include "core/data/shard_reader.h"

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/data/class_names.h"
#include "core/storage/checksums.h"

namespace ladle {

absl::Status ShardReader::IndexTheRest() const {
  return shards_.is_unread() ? shards_.Scan().status() : absl::OkStatus();
}

absl::StatusOr<bool> ShardReader::HasHash(std::string_view hash) const {
  const auto checksum_method = [](std::string_view of) {
    return std::string(IsChecksumMethod(MethodOf(of)) ? MethodOf(of) : "");
  };
  const std::string own = HashForPlans();
  const std::string method = checksum_method(hash);
  if (method == checksum_method(own)) return hash == own;
  const absl::MutexLock lock(hashes_mu_);
  if (!hashes_.contains(method)) {
    LADLE_ASSIGN_OR_RETURN(std::string found,
                           method.empty() ? HashOfRecords() : shards_.HashOfFilesBy(method));
    hashes_[method] = std::move(found);
  }
  return hash == hashes_[method];
}

absl::StatusOr<std::string> ShardReader::HashOfRecords() const {
  LADLE_ASSIGN_OR_RETURN(const ShardSet scanned, shards_.Scan());
  return HashAsText(scanned.manifest().records_hash);
}

absl::StatusOr<const Record*> ShardReader::ParseFields(std::string_view, ReadBuffer&) const {
  return absl::UnimplementedError("the format keeps no fields");
}

bool ShardReader::HasSameFiles(const std::vector<std::string>& shards,
                               const std::set<std::string>& class_lists,
                               const Storage& storage) const {
  const absl::StatusOr<uint64_t> files = ShardSet::FilesHashNow(shards, storage);
  const absl::StatusOr<ClassNames> classes = JoinClassLists(class_lists);
  return files.ok() && *files == shards_.manifest().files_hash && classes.ok() &&
         *classes == declarations_.class_names;
}

}  // namespace ladle
