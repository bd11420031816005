#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/labels/pieces.h"
#include "core/storage/folder.h"

namespace ladle {

// What a draft's folder holds. Apart from the pieces its files are empty, and their names say all.
struct DraftListing {
  static absl::StatusOr<DraftListing> Read(const Folder& folder);

  // 0 if there is no draft.
  int world_size = 0;
  uint64_t records_hash = 0;
  // Known from the first rows on.
  std::optional<RowFormat> format;
  std::set<int> closed_ranks;
  // Sorted.
  std::vector<std::string> pieces;

  // Only the lowest, if there are very many.
  std::vector<int> OpenRanks() const;
};

// A label version that is being written, perhaps by several servers at once. Everything that it
// accepts is in its folder, so any server can go on with it. Thread-safe.
class Draft {
 public:
  static constexpr int kMaxWorldSize = 1 << 20;

  Draft(Folder folder, const LabeledData& data, int threads)
      : folder_(std::move(folder)), data_(data), threads_(threads) {}

  // Catches up with the folder. Starts the draft if there is none, unless it `must_exist`. Returns
  // a number for the calls below, by which they notice that the draft was deleted meanwhile.
  absl::StatusOr<int> Join(int world_size, bool must_exist);

  // That of the first rows, if there have been any.
  std::optional<RowFormat> format() const;

  absl::Status Add(int generation, int rank, const RowFormat& format, const Piece& piece);

  // Returns the ranks that are still open. With none, the draft can be written out.
  absl::StatusOr<std::vector<int>> Close(int generation, int rank);
  absl::Status WriteTo(Folder::Append append, bool imported) const;

 private:
  absl::Status List() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status LoadNewPieces() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status CheckNotDeleted(int generation) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status SettleFormat(const RowFormat& format) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status Put(const std::string& name, std::string_view content = "") const;

  const Folder folder_;
  const LabeledData data_;
  const int threads_;
  mutable absl::Mutex mu_;
  int generation_ ABSL_GUARDED_BY(mu_) = 0;
  DraftListing listing_ ABSL_GUARDED_BY(mu_);
  std::optional<PieceIndex> index_ ABSL_GUARDED_BY(mu_);
};

}  // namespace ladle
