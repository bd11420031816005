// Finds the records of an earlier state of a dataset in today's.
//
// A record is only ever matched with one that has the same digest of its image, and with at most
// one. The evidence, from the cheapest and strongest on:
//
// 1. Its whole shard is still there. No identity is read.
// 2. A record has its name and its digest.
// 3. A record has its digest alone, as after a renaming. Among millions of images some share a size
//    and a CRC-32 by chance, so this counts only while the odds of any such accident in the whole
//    dataset are below one in 100,000, or if a neighbour of the record has come along with it.

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/labels/record_identities.h"

namespace ladle {

inline constexpr uint32_t kNoRecord = UINT32_MAX;

// Some records as they once were. Counted through `runs`, each is a *row*.
struct PastRecords {
  DigestKind kind = {};
  // By their numbers at that time, rising.
  std::vector<RecordRun> runs;
  // All that the dataset had, or none.
  std::vector<ShardMark> shards;
  // Gives what AppendStored() made of each row's identity. It is called only if need be.
  std::function<absl::StatusOr<std::string>()> read_identities;
};

struct RecordMatch {
  // Today's number for each row, or kNoRecord.
  std::vector<uint32_t> record_of_row;
  // Rows that were not found, each with a record that has its name and is no row itself. The images
  // of those have changed.
  std::vector<std::pair<uint32_t, uint32_t>> changed = {};
};

// May wait for storage.
absl::StatusOr<RecordMatch> FindRecords(const PastRecords& past, const RecordIdentities& today);

}  // namespace ladle
