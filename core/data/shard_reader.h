#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "core/data/shard_set.h"

namespace ladle {

// A reader that leaves its format only Read() to write, and ParseFields() if it keeps fields.
class ShardReader : public Reader {
 public:
  // Null if the reader is of another kind.
  static const ShardReader* Of(const Reader& reader) {
    return dynamic_cast<const ShardReader*>(&reader);
  }

  const ShardSet& shards() const { return shards_; }
  // The record of which ShardFormat::fields made `fields`. It points into those and `buffer`.
  virtual absl::StatusOr<const Record*> ParseFields(std::string_view fields,
                                                    ReadBuffer& buffer) const;
  // Reads what opening has left unread, stores what it learns, and fails if that is damaged.
  virtual absl::Status IndexTheRest() const;

  absl::StatusOr<bool> HasHash(std::string_view hash) const override;
  void Prefetch(int64_t index) const override { shards_.Prefetch(index); }
  Extent ExtentOf(int64_t index) const override { return shards_.ExtentOf(index); }
  Location Locate(int64_t index) const override { return shards_.Locate(index); }

 protected:
  explicit ShardReader(ShardSet shards) : shards_(std::move(shards)) {
    manifest_ = shards_.manifest();
    declarations_.warnings = shards_.losses();
  }

  // What HashForPlans() gives where the same files are not opened by a Shortcut. It is asked only
  // of a reader that was, and may read everything.
  virtual absl::StatusOr<std::string> HashOfRecords() const;

  // For IsCurrent(): whether these are its shards, unchanged, and give the same class names.
  bool HasSameFiles(const std::vector<std::string>& shards,
                    const std::set<std::string>& class_lists, const Storage& storage) const;

  const ShardSet shards_;

 private:
  // What HasHash() has found out, by method. The method of HashOfRecords() counts as "".
  mutable absl::Mutex hashes_mu_;
  mutable std::map<std::string, std::string> hashes_ ABSL_GUARDED_BY(hashes_mu_);
};

}  // namespace ladle
