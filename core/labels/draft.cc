#include "core/labels/draft.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/hash.h"
#include "core/base/parallel.h"
#include "core/base/status.h"

namespace ladle {
namespace {

// The 1 is the format of drafts.
constexpr std::string_view kBegun = "begun1";   // -WORLD_SIZE-RECORDS_HASH
constexpr std::string_view kFormat = "format";  // -NUM_CLASSES-TOP_K
constexpr std::string_view kClosed = "closed";  // -RANK

constexpr std::string_view kStartAgain = "; delete the version, or choose a new name";

bool ParseNumber(std::string_view text, int low, int high, int& number) {
  return absl::SimpleAtoi(text, &number) && number >= low && number <= high;
}

// Returns false for a name that makes no sense, or that contradicts an earlier one.
bool ReadMark(std::string_view name, DraftListing& listing) {
  const std::vector<std::string_view> parts = absl::StrSplit(name, '-');
  if (parts[0] == kBegun && parts.size() == 3) {
    return listing.world_size == 0 &&
           ParseNumber(parts[1], 1, Draft::kMaxWorldSize, listing.world_size) &&
           absl::SimpleHexAtoi(parts[2], &listing.records_hash);
  }
  if (parts[0] == kFormat && parts.size() == 3) {
    if (listing.format) return false;
    RowFormat& format = listing.format.emplace();
    return ParseNumber(parts[1], 1, kMaxClasses, format.num_classes) &&
           ParseNumber(parts[2], 0, format.num_classes, format.top_k);
  }
  if (parts[0] == kClosed && parts.size() == 2) {
    int rank = 0;
    if (!ParseNumber(parts[1], 0, Draft::kMaxWorldSize, rank)) return false;
    listing.closed_ranks.insert(rank);
    return true;
  }
  // File systems and file managers leave files of their own.
  return !name.starts_with("begun");
}

}  // namespace

absl::StatusOr<DraftListing> DraftListing::Read(const Folder& folder) {
  LADLE_ASSIGN_OR_RETURN(std::vector<std::string> names, folder.List());
  DraftListing listing;
  for (std::string& name : names) {
    if (Piece::IsName(name)) {
      listing.pieces.push_back(std::move(name));
    } else if (!ReadMark(name, listing)) {
      return Invalid("its writers disagree on the world size, the data or the classes (",
                     folder.PathOf(name), ")", kStartAgain);
    }
  }
  return listing;
}

std::vector<int> DraftListing::OpenRanks() const {
  constexpr size_t kMaxTold = 1024;
  std::vector<int> open;
  for (int rank = 0; rank < world_size && open.size() < kMaxTold; ++rank) {
    if (!closed_ranks.contains(rank)) open.push_back(rank);
  }
  return open;
}

absl::Status Draft::Put(const std::string& name, std::string_view content) const {
  const absl::Status status =
      folder_.Create(name, [&](Folder::Append append) { return append(content); });
  return absl::IsAlreadyExists(status) ? absl::OkStatus() : status;
}

absl::Status Draft::List() {
  LADLE_ASSIGN_OR_RETURN(DraftListing now, DraftListing::Read(folder_));
  if (listing_.world_size != 0 &&
      (now.world_size != listing_.world_size || (index_ && now.format != index_->format()) ||
       (index_ && !index_->IsWithin(now.pieces)))) {
    ++generation_;
    index_.reset();
  }
  listing_ = std::move(now);
  if (listing_.format && !index_) index_.emplace(data_, *listing_.format);
  return absl::OkStatus();
}

absl::Status Draft::LoadNewPieces() {
  if (!index_) return absl::OkStatus();
  PieceIndex& index = *index_;
  std::vector<std::string> names = std::move(listing_.pieces);
  listing_.pieces.clear();
  std::erase_if(names, [&](const std::string& name) { return index.Has(name); });
  absl::Mutex admitting;
  return InParallel(std::ssize(names), threads_, [&](int64_t i) -> absl::Status {
    LADLE_ASSIGN_OR_RETURN(const Piece piece, Piece::Load(folder_, names[i], index.format()));
    const absl::MutexLock lock(admitting);
    return index.Admit(piece);
  });
}

absl::Status Draft::CheckNotDeleted(int generation) const {
  if (generation == generation_ && listing_.world_size != 0) return absl::OkStatus();
  return absl::NotFoundError("it was deleted while it was being written");
}

absl::StatusOr<int> Draft::Join(int world_size, bool must_exist) {
  const absl::MutexLock lock(mu_);
  LADLE_RETURN_IF_ERROR(List());
  if (must_exist) LADLE_RETURN_IF_ERROR(CheckNotDeleted(generation_));
  if (listing_.world_size == 0) {
    // A writer that outlived a deletion may have left rows, which nobody wants.
    if (!listing_.pieces.empty() || !listing_.closed_ranks.empty()) {
      return Invalid("an earlier writer went on after the version was deleted", kStartAgain);
    }
    LADLE_RETURN_IF_ERROR(
        Put(absl::StrCat(kBegun, "-", world_size, "-", HashAsText(data_.records_hash))));
    LADLE_RETURN_IF_ERROR(List());
  }
  if (listing_.records_hash != data_.records_hash) {
    return absl::FailedPreconditionError(absl::StrCat("it was begun for other data", kStartAgain));
  }
  if (listing_.world_size != world_size) {
    return Invalid("it was begun with world_size ", listing_.world_size, ", not ", world_size,
                   kStartAgain);
  }
  LADLE_RETURN_IF_ERROR(LoadNewPieces());
  return generation_;
}

std::optional<RowFormat> Draft::format() const {
  const absl::MutexLock lock(mu_);
  return listing_.format;
}

absl::Status Draft::SettleFormat(const RowFormat& format) {
  // Another server may have had the first rows since we last looked.
  if (!index_) LADLE_RETURN_IF_ERROR(List());
  if (!index_) {
    LADLE_RETURN_IF_ERROR(Put(absl::StrCat(kFormat, "-", format.num_classes, "-", format.top_k)));
    index_.emplace(data_, listing_.format.emplace(format));
  }
  if (index_->format() == format) return absl::OkStatus();
  return Invalid("these rows give ", format.ToText(), ", but earlier ones gave ",
                 index_->format().ToText());
}

absl::Status Draft::Add(int generation, int rank, const RowFormat& format, const Piece& piece) {
  {
    const absl::MutexLock lock(mu_);
    LADLE_RETURN_IF_ERROR(CheckNotDeleted(generation));
    LADLE_RETURN_IF_ERROR(SettleFormat(format));
    LADLE_ASSIGN_OR_RETURN(const bool is_news, index_->Check(piece));
    if (!is_news) return absl::OkStatus();
    if (listing_.closed_ranks.contains(rank)) {
      return Invalid("rank ", rank, " has closed its part, so it cannot add records", kStartAgain);
    }
  }
  // Other ranks need not wait for this one's disk.
  LADLE_RETURN_IF_ERROR(Put(piece.name(), piece.bytes()));
  const absl::MutexLock lock(mu_);
  LADLE_RETURN_IF_ERROR(CheckNotDeleted(generation));
  return index_->Admit(piece);
}

absl::StatusOr<std::vector<int>> Draft::Close(int generation, int rank) {
  const absl::MutexLock lock(mu_);
  LADLE_RETURN_IF_ERROR(List());
  LADLE_RETURN_IF_ERROR(CheckNotDeleted(generation));
  if (listing_.pieces.empty() && listing_.OpenRanks() == std::vector{rank}) {
    return Invalid("no labels were added");
  }
  LADLE_RETURN_IF_ERROR(Put(absl::StrCat(kClosed, "-", rank)));
  // Of two ranks that close at once, at least the later sees both marks.
  LADLE_RETURN_IF_ERROR(List());
  LADLE_RETURN_IF_ERROR(CheckNotDeleted(generation));
  if (!listing_.OpenRanks().empty()) return listing_.OpenRanks();
  // A listing takes time, so that one may have passed over a piece and still seen its rank's mark.
  LADLE_RETURN_IF_ERROR(List());
  LADLE_RETURN_IF_ERROR(CheckNotDeleted(generation));
  LADLE_RETURN_IF_ERROR(LoadNewPieces());
  return std::vector<int>();
}

absl::Status Draft::WriteTo(Folder::Append append, bool imported) const {
  const absl::MutexLock lock(mu_);
  if (!index_ || index_->empty()) return Invalid("no labels were added", kStartAgain);
  VersionWriter writer(data_, index_->format(), imported, append);
  LADLE_RETURN_IF_ERROR(index_->WriteTo(writer, folder_, threads_));
  return writer.Finish();
}

}  // namespace ladle
