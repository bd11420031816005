#include "core/labels/pieces.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>

#include "absl/strings/strip.h"
#include "absl/synchronization/mutex.h"
#include "core/base/hash.h"
#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/labels/augmented_outputs.h"

namespace ladle {
namespace {

constexpr std::string_view kPrefix = "rows-";
constexpr size_t kRecordBytes = sizeof(uint32_t);
constexpr size_t kLengthBytes = sizeof(uint32_t);
constexpr size_t kAugmentationBytes = sizeof(uint16_t);
constexpr size_t kMinWindowBytes = 16 << 20;
// Windows grow with the dataset, so their number is bounded. Each may need a read of every piece,
// and with windows of a fixed size, publishing shuffled rows would take quadratic time.
constexpr size_t kWindowBytesPerRecord = 2;
constexpr size_t kMaxPieceBytes = 256 << 20;

uint32_t RowHash(std::string_view row) { return std::max<uint32_t>(Hash(row), 1); }

uint32_t NumberAt(const char* bytes) {
  uint32_t number = 0;
  std::memcpy(&number, bytes, sizeof number);
  return number;
}

// Without any details of variable length.
size_t RowBytes(const RowFormat& format) {
  if (format.is_variable()) return kLengthBytes + format.bytes();
  return format.num_augmentations > 0 ? kAugmentationBytes + format.output_bytes() : format.bytes();
}

absl::Status DamagedPiece(const std::string& path) {
  return absl::DataLossError(
      absl::StrCat(path, ": the file is damaged; delete the version and write it again"));
}

absl::Status ConflictAt(int64_t record) {
  return Invalid("index ", record,
                 " conflicts with the other predictions that were written for it ",
                 "before; delete the version or choose a new name, or if this is the same teacher ",
                 "going on, open the writer with keep_first");
}

}  // namespace

Piece::Piece(std::string bytes, const RowFormat& format)
    : bytes_(std::move(bytes)),
      stride_(kRecordBytes + RowBytes(format)),
      num_augmentations_(format.num_augmentations),
      is_variable_(format.is_variable()) {
  for (size_t end = 0; is_variable_ && end + stride_ <= bytes_.size();) {
    end += stride_ + NumberAt(&bytes_[end + kRecordBytes]);
    if (end <= bytes_.size()) ends_.push_back(end);
  }
}

void Piece::Append(std::string_view entry) {
  bytes_ += entry;
  if (is_variable_) ends_.push_back(bytes_.size());
}

void Piece::AppendRow(const RowFormat& format, const OpaqueRow& row, std::string& rows) {
  const auto length = static_cast<uint32_t>(row.bytes.size());
  rows.append(reinterpret_cast<const char*>(&length), kLengthBytes).append(format.bytes(), '\0');
  format.pair().Store(row.top, &rows[rows.size() - format.bytes()]);
  rows += row.bytes;
}

void Piece::AppendRow(const RowFormat& format, const Prediction& prediction, int augmentation,
                      std::string& rows) {
  if (format.num_augmentations == 0) return format.Append(prediction, rows);
  const auto number = static_cast<uint16_t>(augmentation);
  rows.append(reinterpret_cast<const char*>(&number), kAugmentationBytes);
  AppendOutput(format, prediction, augmentation, rows);
}

std::string_view Piece::DraftIdIn(std::string_view name) {
  if (!absl::ConsumePrefix(&name, kPrefix)) return "";
  return name.substr(0, name.find('-'));
}

std::string Piece::NameIn(std::string_view draft_id) const {
  return absl::StrCat(kPrefix, draft_id, "-", HashAsText(Hash(bytes_)));
}

std::vector<uint32_t> Piece::Order() const {
  std::vector<uint32_t> order(size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](uint32_t i) { return slot(i); });
  return order;
}

absl::StatusOr<Piece> Piece::Make(const std::vector<uint32_t>& records, std::string_view rows,
                                  const RowFormat& format) {
  std::string entries;
  for (const uint32_t& record : records) {
    const size_t bytes = RowBytes(format) + (format.is_variable() ? NumberAt(&rows.front()) : 0);
    entries.append(reinterpret_cast<const char*>(&record), kRecordBytes).append(rows, 0, bytes);
    rows.remove_prefix(bytes);
  }
  const Piece given(std::move(entries), format);
  Piece sorted("", format);
  for (const uint32_t i : given.Order()) {
    if (sorted.size() == 0 || sorted.slot(sorted.size() - 1) != given.slot(i)) {
      sorted.Append(given.entry(i));
    } else if (sorted.row(sorted.size() - 1) != given.row(i)) {
      return Invalid("index ", records[i],
                     " conflicts with itself: two rows have it, and they differ");
    }
  }
  return sorted;
}

absl::StatusOr<Piece> Piece::Load(const Folder& folder, const std::string& name,
                                  const RowFormat& format) {
  LADLE_ASSIGN_OR_RETURN(const auto file, folder.Open(name));
  if (file->size() > kMaxPieceBytes) return DamagedPiece(file->path());
  LADLE_ASSIGN_OR_RETURN(std::string bytes, At(file->path(), ReadExactly(*file, 0, file->size())));
  Piece piece(std::move(bytes), format);
  if (piece.NameIn(DraftIdIn(name)) != name || piece.start(piece.size()) != file->size())
    return DamagedPiece(file->path());
  return piece;
}

size_t Piece::start(size_t i) const { return is_variable_ && i > 0 ? ends_[i - 1] : i * stride_; }

uint32_t Piece::record(size_t i) const { return NumberAt(&bytes_[start(i)]); }

int Piece::augmentation(size_t i) const {
  uint16_t number = 0;
  if (num_augmentations_ > 0)
    std::memcpy(&number, &bytes_[i * stride_ + kRecordBytes], sizeof number);
  return number;
}

uint64_t Piece::slot(size_t i) const {
  return uint64_t{record(i)} * std::max(num_augmentations_, 1) + augmentation(i);
}

std::string_view Piece::entry(size_t i) const {
  return std::string_view(bytes_).substr(start(i), start(i + 1) - start(i));
}

std::string_view Piece::row(size_t i) const { return entry(i).substr(kRecordBytes); }

PieceIndex::PieceIndex(const LabeledData& data, const RowFormat& format)
    : format_(format),
      window_records_(
          std::max(kMinWindowBytes, kWindowBytesPerRecord * data.num_records) / format.bytes() + 1),
      held_("", format),
      row_hashes_(data.num_records),
      has_row_(data.num_records * std::max(format.num_augmentations, 1)) {
  if (format.is_variable()) {
    places_.resize(data.num_records);
  } else {
    runs_by_window_.resize((data.num_records + window_records_ - 1) / window_records_);
  }
}

bool PieceIndex::IsWithin(const std::vector<std::string>& names) const {
  return std::ranges::all_of(
      names_, [&](const std::string& name) { return std::ranges::binary_search(names, name); });
}

bool PieceIndex::HasWholeRecord() const {
  const int slots = std::max(format_.num_augmentations, 1);
  for (auto first = has_row_.begin(); first != has_row_.end(); first += slots) {
    if (std::find(first, first + slots, false) == first + slots) return true;
  }
  return false;
}

bool PieceIndex::Learn(const Piece& piece, size_t i) {
  if (has_row_[piece.slot(i)]) return false;
  has_row_[piece.slot(i)] = true;
  if (piece.augmentation(i) == 0) row_hashes_[piece.record(i)] = RowHash(piece.row(i));
  return true;
}

bool PieceIndex::Contradicts(const Piece& piece, size_t i) const {
  const uint32_t known = row_hashes_[piece.record(i)];
  return known != 0 && piece.augmentation(i) == 0 && known != RowHash(piece.row(i));
}

absl::StatusOr<bool> PieceIndex::Check(const Piece& piece, bool may_differ) const {
  bool is_news = false;
  for (size_t i = 0; i < piece.size(); ++i) {
    if (piece.record(i) >= row_hashes_.size() ||
        piece.augmentation(i) >= std::max(format_.num_augmentations, 1)) {
      return DamagedPiece("a piece");
    }
    if (!may_differ && Contradicts(piece, i)) return ConflictAt(piece.record(i));
    is_news |= !has_row_[piece.slot(i)];
  }
  return is_news;
}

Piece PieceIndex::Unseen(const Piece& piece) const {
  Piece unseen("", format_);
  for (size_t i = 0; i < piece.size(); ++i) {
    if (!has_row_[piece.slot(i)]) unseen.Append(piece.entry(i));
  }
  return unseen;
}

void PieceIndex::Admit(const std::string& name, const Piece& piece) {
  if (Has(name)) return;
  const uint32_t number = names_.size();
  known_.insert(names_.emplace_back(name));
  for (uint32_t i = 0; i < piece.size(); ++i) {
    Learn(piece, i);
    if (format_.is_variable()) {
      Place& place = places_[piece.record(i)];
      if (place.bytes > 0 || Contradicts(piece, i)) continue;
      place = {number, static_cast<uint32_t>(piece.start(i)),
               static_cast<uint32_t>(piece.entry(i).size())};
      continue;
    }
    std::vector<Run>& runs = runs_by_window_[piece.record(i) / window_records_];
    if (runs.empty() || runs.back().piece != number) runs.push_back({number, i, 0, 0});
    ++runs.back().count;
    runs.back().hash += Hash(piece.entry(i));
  }
}

void PieceIndex::Hold(const Piece& piece) {
  for (size_t i = 0; i < piece.size(); ++i) {
    if (Learn(piece, i)) held_.Append(piece.entry(i));
  }
}

Piece PieceIndex::Held() const {
  Piece sorted("", format_);
  sorted.bytes_.reserve(held_bytes());
  for (const uint32_t i : held_.Order()) sorted.Append(held_.entry(i));
  return sorted;
}

void PieceIndex::MarkStored(const std::string& name, const Piece& piece) {
  Admit(name, piece);
  held_ = Piece(held_.bytes_.substr(piece.bytes().size()), format_);
}

absl::StatusOr<Piece> PieceIndex::ReadRun(const Folder& folder, const Run& run) const {
  const size_t stride = kRecordBytes + RowBytes(format_);
  LADLE_ASSIGN_OR_RETURN(const auto file, folder.Open(names_[run.piece]));
  LADLE_ASSIGN_OR_RETURN(std::string bytes, At(file->path(), ReadExactly(*file, run.first * stride,
                                                                         run.count * stride)));
  Piece part(std::move(bytes), format_);
  uint64_t hash = 0;
  for (size_t i = 0; i < part.size(); ++i) hash += Hash(part.entry(i));
  if (hash != run.hash) return DamagedPiece(file->path());
  return part;
}

absl::StatusOr<std::vector<std::string>> PieceIndex::ReadEntries(
    const std::vector<uint32_t>& records, const Folder& folder, int threads) const {
  std::map<uint32_t, std::vector<size_t>> by_piece;
  for (size_t i = 0; i < records.size(); ++i) by_piece[places_[records[i]].piece].push_back(i);
  const std::vector<std::pair<uint32_t, std::vector<size_t>>> parts(by_piece.begin(),
                                                                    by_piece.end());
  std::vector<std::string> entries(records.size());
  // A piece is sorted, so one read gets all that it has for neighbouring records.
  const auto read = [&](int64_t p) -> absl::Status {
    const auto& [piece, wanted] = parts[p];
    const size_t start = places_[records[wanted.front()]].offset;
    const Place last = places_[records[wanted.back()]];
    LADLE_ASSIGN_OR_RETURN(const auto file, folder.Open(names_[piece]));
    if (last.offset < start) return DamagedPiece(file->path());
    LADLE_ASSIGN_OR_RETURN(
        const std::string bytes,
        At(file->path(), ReadExactly(*file, start, last.offset + last.bytes - start)));
    for (const size_t i : wanted) {
      const Place place = places_[records[i]];
      if (place.offset < start || place.offset > last.offset) return DamagedPiece(file->path());
      entries[i] = bytes.substr(place.offset - start, place.bytes);
      if (RowHash(std::string_view(entries[i]).substr(kRecordBytes)) != row_hashes_[records[i]]) {
        return DamagedPiece(file->path());
      }
    }
    return absl::OkStatus();
  };
  LADLE_RETURN_IF_ERROR(InParallel(std::ssize(parts), threads, read));
  return entries;
}

absl::Status PieceIndex::WriteVariableRows(VersionWriter& writer, const Folder& folder,
                                           int threads) const {
  // Each window may need a read of every piece, but never more reads than it has rows.
  constexpr size_t kWindowBytes = 64 << 20;
  // A stream that its rank has left may hold the rows that count, while a piece has others.
  const Piece held = Held();
  size_t next_held = 0;
  for (size_t record = 0, end = 0; record < places_.size();) {
    std::vector<uint32_t> stored;
    for (size_t bytes = 0; end < places_.size() && bytes < kWindowBytes; ++end) {
      if (places_[end].bytes == 0) continue;
      stored.push_back(end);
      bytes += sizeof(std::string) + places_[end].bytes;
    }
    LADLE_ASSIGN_OR_RETURN(const std::vector<std::string> entries,
                           ReadEntries(stored, folder, threads));
    for (size_t next_stored = 0; record < end; ++record) {
      std::string_view entry;
      if (next_held < held.size() && held.record(next_held) == record) {
        entry = held.entry(next_held++);
      }
      if (places_[record].bytes > 0) entry = entries[next_stored++];
      if (entry.empty()) continue;
      LADLE_RETURN_IF_ERROR(
          writer.AddRow(static_cast<int64_t>(record), entry.substr(kRecordBytes + kLengthBytes)));
    }
  }
  return absl::OkStatus();
}

absl::Status PieceIndex::WriteTo(VersionWriter& writer, const Folder& folder, int threads) const {
  if (format_.is_variable()) return WriteVariableRows(writer, folder, threads);
  const size_t slice_bytes = (kMinWindowBytes / format_.bytes() + 1) * format_.bytes();
  std::string rows;
  absl::Mutex mu;
  for (int64_t first = 0; const std::vector<Run>& runs : runs_by_window_) {
    const int64_t count = std::min(window_records_, std::ssize(row_hashes_) - first);
    rows.assign(count * format_.bytes(), '\0');
    const auto merge = [&](const Piece& part) {
      // Rows that were sent twice are in two pieces.
      const absl::MutexLock lock(mu);
      for (size_t i = 0; i < part.size(); ++i) {
        const int64_t place = part.record(i) - first;
        if (place < 0 || place >= count || Contradicts(part, i)) continue;
        std::string_view row = part.row(i);
        size_t offset = place * format_.bytes();
        if (format_.num_augmentations > 0) {
          row.remove_prefix(kAugmentationBytes);
          offset += format_.pair().bytes() + part.augmentation(i) * format_.output_bytes();
        }
        std::ranges::copy(row, &rows[offset]);
      }
    };
    LADLE_RETURN_IF_ERROR(InParallel(std::ssize(runs), threads, [&](int64_t r) -> absl::Status {
      LADLE_ASSIGN_OR_RETURN(const Piece part, ReadRun(folder, runs[r]));
      merge(part);
      return absl::OkStatus();
    }));
    // A stream that its rank has left may hold the rows that count, while a piece has others.
    merge(held_);
    if (format_.num_augmentations > 0) {
      LADLE_RETURN_IF_ERROR(InParallel(count, threads, [&](int64_t place) {
        CompleteRow(format_, std::span(rows).subspan(place * format_.bytes(), format_.bytes()));
        return absl::OkStatus();
      }));
    }
    for (size_t start = 0; start < rows.size(); start += slice_bytes) {
      LADLE_RETURN_IF_ERROR(writer.Add(std::string_view(rows).substr(start, slice_bytes)));
    }
    first += count;
  }
  return absl::OkStatus();
}

}  // namespace ladle
