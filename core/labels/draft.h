#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/labels/pieces.h"
#include "core/storage/folder.h"

namespace ladle {

// What a draft's folder holds. Apart from the pieces and a recipe its files are empty, and their
// names say all.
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
  // The mark that holds the scoring source's recipe. Empty if it has no fixed augmentations.
  std::string recipe_mark;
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

// The version that a draft is published on top of.
struct VersionBase {
  std::string name;
  uint64_t hash = 0;
  RowFormat format;
};

// A label version that is being written, perhaps by several servers at once. Thread-safe.
//
// A row is first held in this server's memory, where it already keeps out other rows for its
// record. Whichever rank flushes stores the held rows of all ranks as one piece, a file in the
// folder, so any server can go on from there. Rows stay held until that has succeeded, or the draft
// is deleted.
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
    // The rows that it added are stored once this many flushes have succeeded.
    int64_t needs_flushes = 0;
    // Whether any of them were new, since its own last flush.
    bool has_news = false;
  };

  // Catches up with the folder. Gives a seat without an id one, beginning the draft if need be.
  // A new draft keeps `taught`, which NumberingToRemember() gives, as the numbering of its classes.
  // All writers must have the same `recipe`.
  absl::Status Join(Seat& seat, const v1::ClassNumbering& taught,
                    const v1::AugmentationRecipe& recipe);
  absl::Status Add(Seat& seat, const RowFormat& format, Piece piece);
  // Once this succeeds, the seat's rows will be in the version.
  absl::Status Flush(Seat& seat);
  bool HasStored(const Seat& seat) const { return flushes_done_ >= seat.needs_flushes; }
  // Returns the ranks that are still open. With none, the draft can be written out.
  absl::StatusOr<std::vector<int>> Close(const Seat& seat, bool may_be_empty);
  // `base` may be null.
  absl::Status WriteTo(Folder::Append append, bool imported, const VersionBase* base) const;

  // Call before removing a draft's files. From then on every writer knows that it is gone.
  static absl::Status End(const Folder& folder);

 private:
  absl::Status List() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status LoadNewPieces(bool keep_first) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::StatusOr<v1::AugmentationRecipe> ReadRecipe() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status StoreHeldRows(const Seat& seat);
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
  // Held during a flush, so that the other ranks can go on adding.
  absl::Mutex flushing_ ABSL_ACQUIRED_BEFORE(mu_);
  std::atomic<int64_t> flushes_done_ = 0;
  mutable absl::Mutex mu_;
  int64_t flushes_begun_ ABSL_GUARDED_BY(mu_) = 0;
  DraftListing listing_ ABSL_GUARDED_BY(mu_);
  // Shared with a flush, which may outlast a deletion.
  std::shared_ptr<PieceIndex> index_ ABSL_GUARDED_BY(mu_);
};

}  // namespace ladle
