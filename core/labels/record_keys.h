// A record's *key* is what a person calls it by: its name, such as its path. If another record has
// that name too, `#` and its image's digest follow; without a name, it is `image#` and the digest.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/labels/record_identities.h"
#include "core/labels/record_names.h"

namespace ladle {

// The keys of one dataset's records. It takes 16 bytes a record. Thread-safe.
class RecordKeys {
 public:
  // Looks at every record, unless the cache has their identities.
  static absl::StatusOr<RecordKeys> Open(std::shared_ptr<const Dataset> dataset,
                                         const RecordIdentities& identities);

  // Valid UTF-8. Reads the record only if it has a name. Empty for a bad record.
  absl::StatusOr<std::string> Of(int64_t index, ReadBuffer& buffer) const;
  // The same, for a record that is at hand.
  std::string Of(int64_t index, const Record& record) const;
  absl::Status ForEach(int64_t first, int64_t end,
                       absl::FunctionRef<void(int64_t index, std::string_view key)> use) const;

  // The records that each key may mean, in rising order. A name also does without its digest, and
  // with one that it no longer needs.
  std::vector<std::vector<uint32_t>> Find(std::span<const std::string> keys) const;

 private:
  explicit RecordKeys(std::shared_ptr<const Dataset> dataset)
      : dataset_(std::move(dataset)), names_(*dataset_) {}

  std::string KeyOf(int64_t index, std::string_view name) const;

  std::shared_ptr<const Dataset> dataset_;
  RecordNames names_;
  std::vector<Identity> identities_;
  absl::flat_hash_set<uint64_t> repeated_names_;
};

}  // namespace ladle
