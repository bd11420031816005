#include "core/labels/draft.h"

#include <algorithm>
#include <array>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/hash.h"
#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/labels/augmented_outputs.h"
#include "core/labels/taught_classes.h"

namespace ladle {
namespace {

// The 1 is the format of drafts.
constexpr std::string_view kBegun = "begun1";     // -WORLD_SIZE-RECORDS_HASH-ID
constexpr std::string_view kFormat = "format";    // See FormatName().
constexpr std::string_view kClosed = "closed";    // -RANK
constexpr std::string_view kClasses = "classes";  // -ID-NUM_CLASSES-NAMES_HASH
constexpr std::string_view kRecipe = "recipe";    // -ID-HASH
constexpr std::string_view kConflict = "conflict";
// Before a piece's name, this makes the name of its receipt: an empty file that is made once the
// piece is stored. A receipt without its piece tells any server that accepted rows are gone.
constexpr std::string_view kReceipt = "stored-";

constexpr size_t kMaxHeldBytes = 16 << 20;

constexpr std::string_view kStartAgain = "; delete the version, or choose a new name";

absl::Status Deleted() { return absl::NotFoundError("it was deleted while it was being written"); }

absl::Status PieceLost(std::string_view place) {
  return absl::DataLossError(absl::StrCat(place, ": a file of added rows has been removed; put it ",
                                          "back, or delete the version and write it again"));
}

absl::Status AlreadyClosed(int rank) {
  return Invalid("rank ", rank,
                 " has closed its part, so it cannot add records; does every writer ",
                 "have its own rank?");
}

std::string BegunName(int world_size, uint64_t records_hash, std::string_view id) {
  return absl::StrCat(kBegun, "-", world_size, "-", HashAsText(records_hash), "-", id);
}

std::string FormatName(const RowFormat& format) {
  std::string name = absl::StrCat(kFormat, "-", format.num_classes, "-", format.top_k);
  if (format.num_augmentations == 0 && !format.is_variable()) return name;
  return absl::StrCat(name, "-", format.num_augmentations, "-", format.embedding_size, "-",
                      format.embedding_dtype,
                      format.is_variable() ? absl::StrCat("-", format.kind) : "");
}

// The end of the name of the mark that has this content.
std::string RecipeSuffix(std::string_view content) { return "-" + HashAsText(Hash(content)); }

bool ParseNumber(std::string_view text, int low, int high, int& number) {
  return absl::SimpleAtoi(text, &number) && number >= low && number <= high;
}

// Returns false for a name that makes no sense, or that contradicts an earlier one.
bool ReadMark(std::string_view name, DraftListing& listing) {
  const std::vector<std::string_view> parts = absl::StrSplit(name, '-');
  if (parts[0] == kBegun && parts.size() == 4) {
    const std::pair before(listing.world_size, listing.records_hash);
    listing.ids.emplace(parts[3]);
    return ParseNumber(parts[1], 1, Draft::kMaxWorldSize, listing.world_size) &&
           absl::SimpleHexAtoi(parts[2], &listing.records_hash) &&
           (listing.ids.size() == 1 ||
            before == std::pair(listing.world_size, listing.records_hash));
  }
  if (parts[0] == kFormat && (parts.size() == 3 || parts.size() == 6 || parts.size() == 7)) {
    if (listing.format) return false;
    std::array<int, 6> numbers = {};
    for (size_t i = 1; i < parts.size(); ++i) {
      if (!ParseNumber(parts[i], 0, INT32_MAX, numbers[i - 1])) return false;
    }
    listing.format = {numbers[0],
                      numbers[1],
                      numbers[2],
                      numbers[3],
                      static_cast<v1::DataType>(numbers[4]),
                      static_cast<v1::LabelKind>(numbers[5])};
    return listing.format->IsPossible();
  }
  // These sort after the marks that give the ids.
  if (parts[0] == kClasses && parts.size() == 4 && listing.ids.contains(std::string(parts[1]))) {
    int count = 0;
    const bool agrees =
        listing.numbering.num_classes() == 0 || listing.numbering.names_hash() == parts[3];
    if (!agrees || !ParseNumber(parts[2], 1, INT32_MAX, count)) return false;
    listing.numbering.set_num_classes(count);
    listing.numbering.set_names_hash(AsUtf8(parts[3]));
    return true;
  }
  if (parts[0] == kRecipe && parts.size() == 3 && listing.ids.contains(std::string(parts[1]))) {
    const std::string earlier = std::exchange(listing.recipe_mark, name);
    return earlier.empty() || earlier.ends_with(parts[2]);
  }
  if (parts[0] == kClosed && parts.size() == 2) {
    int rank = 0;
    if (!ParseNumber(parts[1], 0, Draft::kMaxWorldSize, rank)) return false;
    listing.closed_ranks.insert(rank);
    return true;
  }
  listing.has_conflict |= name == kConflict;
  // File systems and file managers leave files of their own.
  return !name.starts_with("begun");
}

// `names` are the sorted files of the draft that `listing` describes.
absl::Status CheckNoPieceIsLost(const Folder& folder, const std::vector<std::string>& names,
                                const DraftListing& listing) {
  for (std::string_view piece : names) {
    if (!absl::ConsumePrefix(&piece, kReceipt) || std::ranges::binary_search(names, piece))
      continue;
    const std::string id(Piece::DraftIdIn(piece));
    if (!listing.ids.contains(id)) continue;
    // A listing takes time, so it may have passed over a new piece and still seen its receipt.
    absl::Status stored = folder.Open(piece).status();
    if (stored.ok()) continue;
    if (!absl::IsNotFound(stored)) return stored;
    // Publishing and deleting remove pieces too, but they remove this mark first.
    const absl::Status begun =
        folder.Open(BegunName(listing.world_size, listing.records_hash, id)).status();
    if (!begun.ok()) return absl::IsNotFound(begun) ? absl::OkStatus() : begun;
    return PieceLost(folder.PathOf(piece));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<DraftListing> DraftListing::Read(const Folder& folder) {
  LADLE_ASSIGN_OR_RETURN(const std::vector<std::string> names, folder.List());
  DraftListing listing;
  for (const std::string& name : names) {
    if (!Piece::DraftIdIn(name).empty()) {
      listing.pieces.push_back(name);
    } else if (!ReadMark(name, listing)) {
      return Invalid("its writers disagree on the world size, the data or the classes, or on the ",
                     "augmentations (", folder.PathOf(name), ")", kStartAgain);
    }
  }
  std::erase_if(listing.pieces, [&](const std::string& name) {
    return !listing.ids.contains(std::string(Piece::DraftIdIn(name)));
  });
  LADLE_RETURN_IF_ERROR(CheckNoPieceIsLost(folder, names, listing));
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
  const bool was_deleted = listing_.ids.empty() || !now.ids.contains(*listing_.ids.begin());
  if (was_deleted) index_.reset();
  // This catches a piece whose receipt was removed with it, if this server has seen the piece.
  if (index_ && !index_->IsWithin(now.pieces)) return PieceLost(folder_.path());
  listing_ = std::move(now);
  if (listing_.format && !index_) index_ = std::make_shared<PieceIndex>(data_, *listing_.format);
  return absl::OkStatus();
}

absl::Status Draft::LoadNewPieces(bool keep_first) {
  if (!index_) return absl::OkStatus();
  PieceIndex& index = *index_;
  std::vector<std::string> names = std::exchange(listing_.pieces, {});
  std::erase_if(names, [&](const std::string& name) { return index.Has(name); });
  absl::Mutex admitting;
  absl::Status status = InParallel(std::ssize(names), threads_, [&](int64_t i) -> absl::Status {
    LADLE_ASSIGN_OR_RETURN(const Piece piece, Piece::Load(folder_, names[i], index.format()));
    const absl::MutexLock lock(admitting);
    // With keep_first, another server may have stored other rows for a teacher that has died since.
    LADLE_RETURN_IF_ERROR(index.Check(piece, /*may_differ=*/keep_first).status());
    index.Admit(names[i], piece);
    return absl::OkStatus();
  });
  // So that those who wait for the version learn of it too.
  if (absl::IsInvalidArgument(status)) Put(std::string(kConflict)).IgnoreError();
  return status;
}

std::string Draft::BegunMark(const Seat& seat) const {
  return BegunName(seat.world_size, data_.records_hash, seat.id);
}

absl::Status Draft::CheckNotDeleted(const Seat& seat) const {
  return listing_.ids.contains(seat.id) ? absl::OkStatus() : Deleted();
}

// In this order: End() comes before any mark of closing is removed.
absl::Status Draft::CheckStillOpen(const Seat& seat) const {
  const absl::Status closed = folder_.Open(absl::StrCat(kClosed, "-", seat.rank)).status();
  if (!absl::IsNotFound(closed)) return closed.ok() ? AlreadyClosed(seat.rank) : closed;
  return CheckStillBegun(seat);
}

absl::Status Draft::CheckStillBegun(const Seat& seat) const {
  const absl::Status begun = folder_.Open(BegunMark(seat)).status();
  return absl::IsNotFound(begun) ? Deleted() : begun;
}

absl::Status Draft::End(const Folder& folder) {
  LADLE_ASSIGN_OR_RETURN(const std::vector<std::string> names, folder.List());
  for (const std::string& name : names) {
    if (name.starts_with(kBegun)) LADLE_RETURN_IF_ERROR(folder.Remove(name));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::AugmentationRecipe> Draft::ReadRecipe() const {
  v1::AugmentationRecipe recipe;
  if (listing_.recipe_mark.empty()) return recipe;
  LADLE_ASSIGN_OR_RETURN(const auto file, folder_.Open(listing_.recipe_mark));
  LADLE_ASSIGN_OR_RETURN(const std::string content,
                         ReadExactly(*file, 0, std::min<uint64_t>(file->size(), kMaxRecipeBytes)));
  if (listing_.recipe_mark.ends_with(RecipeSuffix(content)) && recipe.ParseFromString(content)) {
    return recipe;
  }
  return absl::DataLossError(absl::StrCat(file->path(), ": the file is damaged", kStartAgain));
}

absl::Status Draft::Join(Seat& seat, const v1::ClassNumbering& taught,
                         const v1::AugmentationRecipe& recipe) {
  const absl::MutexLock lock(mu_);
  LADLE_RETURN_IF_ERROR(List());
  if (seat.id.empty() && listing_.ids.empty()) {
    if (listing_.format || !listing_.closed_ranks.empty() || listing_.has_conflict) {
      return Invalid("it was only partly deleted", kStartAgain);
    }
    std::random_device random;
    seat.id = HashAsText(uint64_t{random()} << 32 | random());
    if (taught.num_classes() > 0) {
      LADLE_RETURN_IF_ERROR(Put(absl::StrCat(kClasses, "-", seat.id, "-", taught.num_classes(), "-",
                                             taught.names_hash())));
    }
    if (const std::string content = recipe.SerializeAsString(); !content.empty()) {
      LADLE_RETURN_IF_ERROR(
          Put(absl::StrCat(kRecipe, "-", seat.id, RecipeSuffix(content)), content));
    }
    LADLE_RETURN_IF_ERROR(Put(BegunMark(seat)));
    LADLE_RETURN_IF_ERROR(List());
  }
  if (seat.id.empty()) seat.id = *listing_.ids.begin();
  LADLE_RETURN_IF_ERROR(CheckNotDeleted(seat));
  if (listing_.records_hash != data_.records_hash) {
    return absl::FailedPreconditionError(absl::StrCat("it was begun for other data", kStartAgain));
  }
  if (HasLearntOwnClasses(data_, listing_.numbering,
                          listing_.format.value_or(RowFormat()).num_classes)) {
    LADLE_RETURN_IF_ERROR(CheckKeepNumbers(data_.Classes(), listing_.numbering));
  }
  if (listing_.world_size != seat.world_size) {
    return Invalid("it was begun with world_size ", listing_.world_size, ", not ", seat.world_size,
                   kStartAgain);
  }
  LADLE_ASSIGN_OR_RETURN(const v1::AugmentationRecipe begun_with, ReadRecipe());
  if (const absl::Status same = CheckSameRecipe(begun_with, recipe); !same.ok()) {
    return Invalid("it was begun on other crops: ", same.message(), kStartAgain);
  }
  return LoadNewPieces(seat.keep_first);
}

absl::Status Draft::SettleFormat(const Seat& seat, const RowFormat& format) {
  // Another server may have had the first rows since we last looked.
  if (!index_) LADLE_RETURN_IF_ERROR(List());
  LADLE_RETURN_IF_ERROR(CheckNotDeleted(seat));
  if (!index_) {
    LADLE_RETURN_IF_ERROR(Put(FormatName(format)));
    index_ = std::make_shared<PieceIndex>(data_, listing_.format.emplace(format));
  }
  if (index_->format() == format) return absl::OkStatus();
  return Invalid("these rows give ", format.ToText(), ", but earlier ones gave ",
                 index_->format().ToText());
}

absl::Status Draft::Add(Seat& seat, const RowFormat& format, Piece piece) {
  {
    const absl::MutexLock lock(mu_);
    LADLE_RETURN_IF_ERROR(SettleFormat(seat, format));
    if (seat.keep_first) piece = index_->Unseen(piece);
    LADLE_ASSIGN_OR_RETURN(const bool is_news, index_->Check(piece));
    if (is_news && listing_.closed_ranks.contains(seat.rank)) return AlreadyClosed(seat.rank);
    if (is_news) index_->Hold(piece);
    seat.has_news |= is_news;
    // Rows that are known may still be only held, for the stream that this one replaces.
    seat.needs_flushes = flushes_begun_ + 1;
    if (index_->held_bytes() < kMaxHeldBytes) return absl::OkStatus();
  }
  return Flush(seat);
}

absl::Status Draft::StoreHeldRows(const Seat& seat) {
  const absl::MutexLock flushing(flushing_);
  if (HasStored(seat)) return absl::OkStatus();
  absl::ReleasableMutexLock lock(mu_);
  LADLE_RETURN_IF_ERROR(CheckNotDeleted(seat));
  const int64_t number = ++flushes_begun_;
  if (const std::shared_ptr<PieceIndex> index = index_; index && index->held_bytes() > 0) {
    const Piece piece = index->Held();
    lock.Release();
    const std::string name = piece.NameIn(seat.id);
    LADLE_RETURN_IF_ERROR(Put(name, piece.bytes()));
    const absl::Status receipt = folder_.Touch(absl::StrCat(kReceipt, name));
    // A deletion makes the receipt fail too, and has the plainer message.
    LADLE_RETURN_IF_ERROR(CheckStillBegun(seat));
    LADLE_RETURN_IF_ERROR(receipt);
    const absl::MutexLock relock(mu_);
    index->MarkStored(name, piece);
  }
  flushes_done_ = number;
  return absl::OkStatus();
}

absl::Status Draft::Flush(Seat& seat) {
  LADLE_RETURN_IF_ERROR(StoreHeldRows(seat));
  // If the rank is open even now, whoever publishes has yet to list the pieces.
  if (seat.has_news) LADLE_RETURN_IF_ERROR(CheckStillOpen(seat));
  seat.has_news = false;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int>> Draft::Close(const Seat& seat, bool may_be_empty) {
  const absl::MutexLock lock(mu_);
  LADLE_RETURN_IF_ERROR(List());
  LADLE_RETURN_IF_ERROR(CheckNotDeleted(seat));
  if (!may_be_empty && listing_.pieces.empty() && listing_.OpenRanks() == std::vector{seat.rank}) {
    return Invalid("no labels were added");
  }
  LADLE_RETURN_IF_ERROR(Put(absl::StrCat(kClosed, "-", seat.rank)));
  // Of two ranks that close at once, at least the later sees both marks.
  LADLE_RETURN_IF_ERROR(List());
  LADLE_RETURN_IF_ERROR(CheckNotDeleted(seat));
  if (!listing_.OpenRanks().empty()) return listing_.OpenRanks();
  // A listing takes time, so that one may have passed over a piece and still seen its rank's mark.
  LADLE_RETURN_IF_ERROR(List());
  LADLE_RETURN_IF_ERROR(LoadNewPieces(seat.keep_first));
  // Nor may a deletion have begun while it ran.
  LADLE_RETURN_IF_ERROR(CheckStillBegun(seat));
  return std::vector<int>();
}

absl::Status Draft::WriteTo(Folder::Append append, bool imported, const VersionBase* base) const {
  const absl::MutexLock lock(mu_);
  const bool has_rows = index_ && !index_->empty();
  if (!has_rows && base == nullptr) return Invalid("no labels were added", kStartAgain);
  if (has_rows && !index_->HasWholeRecord()) {
    return Invalid("no record has an output for each of its augmentations; every rank must add ",
                   "all of its rows", kStartAgain);
  }
  const RowFormat& format = has_rows ? index_->format() : base->format;
  // Embeddings stay right whatever becomes of the classes of whole images, and so do boxes and
  // masks.
  const bool are_of_images = data_.dataset != nullptr && !data_.Classes().empty() &&
                             !data_.dataset->schema.label_key.empty();
  const bool has_those = format.is_variable() ? !are_of_images : format.embedding_size == 0;
  VersionWriter writer(data_, format, imported, append,
                       has_those ? listing_.numbering : v1::ClassNumbering());
  if (format.num_augmentations > 0) {
    LADLE_ASSIGN_OR_RETURN(*writer.header().mutable_recipe(), ReadRecipe());
  }
  if (base != nullptr) {
    writer.header().set_base(base->name);
    writer.header().set_base_hash(base->hash);
  }
  if (has_rows) LADLE_RETURN_IF_ERROR(index_->WriteTo(writer, folder_, threads_));
  return writer.Finish();
}

}  // namespace ladle
