#pragma once

#include <vector>

#include "core/labels/record_identities.h"

namespace ladle {

// A dataset that is nothing but identities.
class ListedIdentities final : public RecordIdentities {
 public:
  explicit ListedIdentities(std::vector<Identity> identities, std::vector<ShardMark> shards = {})
      : identities_(std::move(identities)), shards_(std::move(shards)) {}

  int64_t num_records() const override { return std::ssize(identities_); }
  DigestKind native_kind() const override {
    return v1::LabelFileHeader::DIGEST_KIND_SIZE_AND_CRC32;
  }
  std::vector<ShardMark> shards() const override { return shards_; }
  absl::Status Visit(DigestKind, std::span<const RecordRun> runs, Visitor visit) const override {
    for (const RecordRun& run : runs) {
      for (int64_t record = run.first; record < run.end(); ++record) {
        visit(record, identities_[record]);
      }
    }
    return absl::OkStatus();
  }

 private:
  const std::vector<Identity> identities_;
  const std::vector<ShardMark> shards_;
};

}  // namespace ladle
