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
  // Fails if a piece that was accepted is gone, so that no server publishes the rest as the whole.
  static absl::StatusOr<DraftListing> Read(const Folder& folder);

  // One from each writer that found no draft and began one; none if there is no draft. Pieces under
  // other ids are from writers that outlived a deletion, and count for nothing.
  std::set<std::string> ids;
  int world_size = 0;
  uint64_t records_hash = 0;
  // As they were when the draft was begun. Empty if the classes had no names.
  v1::ClassNumbering numbering;
  // Known from the first rows on.
  std::optional<RowFormat> format;
  std::set<int> closed_ranks;
  // Two servers took different rows for one record, so it can never be published.
  bool has_conflict = false;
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

  // One rank's hold on the draft.
  struct Seat {
    // One of the draft's ids, by which a deletion is noticed even if a new draft has begun.
    std::string id;
    int rank = 0;
    int world_size = 1;
    bool keep_first = false;
  };

  // Catches up with the folder. Gives a seat without an id one, beginning the draft if need be.
  // A new draft keeps the dataset's own numbering of classes, or without one `taught`.
  absl::Status Join(Seat& seat, const v1::ClassNumbering& taught);
  // Once this succeeds, the rows will be in the version.
  absl::Status Add(const Seat& seat, const RowFormat& format, Piece piece);
  // Returns the ranks that are still open. With none, the draft can be written out.
  absl::StatusOr<std::vector<int>> Close(const Seat& seat);
  absl::Status WriteTo(Folder::Append append, bool imported) const;

  // Call before removing a draft's files. From then on every writer knows that it is gone.
  static absl::Status End(const Folder& folder);

 private:
  absl::Status List() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status LoadNewPieces() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status CheckNotDeleted(const Seat& seat) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status SettleFormat(const Seat& seat, const RowFormat& format)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // These look at the folder itself, since other servers change it.
  absl::Status CheckStillBegun(const Seat& seat) const;
  absl::Status CheckStillOpen(const Seat& seat) const;
  std::string BegunMark(const Seat& seat) const;
  absl::Status Put(const std::string& name, std::string_view content = "") const;

  const Folder folder_;
  const LabeledData data_;
  const int threads_;
  mutable absl::Mutex mu_;
  DraftListing listing_ ABSL_GUARDED_BY(mu_);
  std::optional<PieceIndex> index_ ABSL_GUARDED_BY(mu_);
};

}  // namespace ladle
