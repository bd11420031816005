// Who each record of a dataset is, wherever it lies: its name, and a digest of its image.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/data/dataset.h"
#include "core/data/record_scan.h"
#include "ladle/v1/label_file.pb.h"

namespace ladle {

using DigestKind = v1::LabelFileHeader::DigestKind;

// Label versions store these, so no release may compute one differently.
struct Identity {
  static constexpr size_t kImageBytes = 7;

  // HashOfName(), or 0 without a name.
  uint64_t name = 0;
  // Its low 32 bits are a checksum, and the 24 above them the size or more of a hash. It is 0 for a
  // bad record, which is never taken for any other.
  uint64_t image = 0;
};

// Its low 32 bits are never 0, unless the name is empty.
uint64_t HashOfName(std::string_view name);

// A file holds the low 32 bits of `name`, and then `image`.
inline constexpr size_t kStoredIdentityBytes = sizeof(uint32_t) + Identity::kImageBytes;
void AppendStored(const Identity& identity, std::string& stored);
Identity LoadStoredIdentity(std::string_view stored, int64_t place);

// Two shards with the same mark have the same records in the same order. Files hold these as they
// lie in memory.
struct ShardMark {
  uint64_t content = 0;
  int64_t records = 0;

  auto operator<=>(const ShardMark&) const = default;
};

// The identities of one dataset's records. Thread-safe.
class RecordIdentities {
 public:
  RecordIdentities() = default;
  RecordIdentities(const RecordIdentities&) = delete;
  RecordIdentities& operator=(const RecordIdentities&) = delete;
  virtual ~RecordIdentities() = default;

  // Reads nothing yet. What it later learns from the records goes to the cache, a shard at a time.
  static std::shared_ptr<const RecordIdentities> Of(std::shared_ptr<const Dataset> dataset,
                                                    Storage storage);

  virtual int64_t num_records() const = 0;
  // The kind that costs this format the least. For most others, every image has to be read.
  virtual DigestKind native_kind() const = 0;
  // The shards that have records, in order. Empty for a dataset of loose files.
  virtual std::vector<ShardMark> shards() const { return {}; }

  // Calls `visit` with the records of `runs`, which must rise, in order. May wait for storage.
  using Visitor = absl::FunctionRef<void(int64_t record, const Identity&)>;
  virtual absl::Status Visit(DigestKind kind, std::span<const RecordRun> runs,
                             Visitor visit) const = 0;
};

}  // namespace ladle
