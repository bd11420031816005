#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "core/labels/row_format.h"
#include "core/labels/version_file.h"
#include "core/storage/folder.h"

namespace ladle {

// Rows for some of a dataset's records. Each is the record's number in four bytes, then the row.
// With `num_augmentations`, a row is only one augmentation's number and output, because a record's
// outputs come from many ranks and steps. A variable row starts with the length of its details,
// in four bytes.
class Piece {
 public:
  // Adds a row as Make() takes it. `augmentation` counts only if the format has those.
  static void AppendRow(const RowFormat& format, const Prediction& prediction, int augmentation,
                        std::string& rows);
  static void AppendRow(const RowFormat& format, const OpaqueRow& row, std::string& rows);
  // Sorts the rows by record, and drops repeats. There must be one of `rows` for each record.
  static absl::StatusOr<Piece> Make(const std::vector<uint32_t>& records, std::string_view rows,
                                    const RowFormat& format);
  static absl::StatusOr<Piece> Load(const Folder& folder, const std::string& name,
                                    const RowFormat& format);

  // `name` is of one of the draft's files. Empty unless that is a piece.
  static std::string_view DraftIdIn(std::string_view name);
  // Holds the checksum, so a piece that is sent again is the same file.
  std::string NameIn(std::string_view draft_id) const;
  const std::string& bytes() const { return bytes_; }

  size_t size() const { return is_variable_ ? ends_.size() : bytes_.size() / stride_; }
  uint32_t record(size_t i) const;
  // 0 if the format has none.
  int augmentation(size_t i) const;
  std::string_view row(size_t i) const;

 private:
  friend class PieceIndex;
  Piece(std::string bytes, const RowFormat& format);

  // The places of the rows, by their records.
  std::vector<uint32_t> Order() const;
  // Where an entry starts, or with size() where the last whole one ends.
  size_t start(size_t i) const;
  std::string_view entry(size_t i) const;
  void Append(std::string_view entry);
  // What the row is for, as a number that counts through each record's augmentations.
  uint64_t slot(size_t i) const;

  std::string bytes_;
  // Of an entry, without any details of variable length.
  size_t stride_;
  int num_augmentations_;
  bool is_variable_;
  // Of each entry, if they are variable.
  std::vector<size_t> ends_;
};

// Knows the row of each record of a draft, and which pieces have it or whether it is still held in
// memory. The first row that it learns for a record is the one that counts. Not thread-safe.
//
// With `num_augmentations`, it keeps only a bit for each output, and compares only those of each
// record's first augmentation. That is enough to tell one teacher from another.
//
// Variable rows cannot be dealt into windows before all their lengths are known, so for those it
// keeps the place of each.
class PieceIndex {
 public:
  PieceIndex(const LabeledData& data, const RowFormat& format);

  const RowFormat& format() const { return format_; }
  bool empty() const { return names_.empty(); }
  // Whether any record has all of its rows.
  bool HasWholeRecord() const;
  bool Has(const std::string& name) const { return known_.contains(name); }
  // Whether all the pieces that it knows are among these sorted names.
  bool IsWithin(const std::vector<std::string>& names) const;

  // Whether the piece says anything new. Fails if it contradicts an earlier one.
  absl::StatusOr<bool> Check(const Piece& piece, bool may_differ = false) const;
  // The rows of the records that have none yet.
  Piece Unseen(const Piece& piece) const;
  // For a piece that is stored, and has passed Check().
  void Admit(const std::string& name, const Piece& piece);

  // For rows that have passed Check(), and are yet to be stored.
  void Hold(const Piece& piece);
  size_t held_bytes() const { return held_.bytes().size(); }
  Piece Held() const;
  // `piece` is from the latest Held(). Rows that came after that stay held.
  void MarkStored(const std::string& name, const Piece& piece);

  // Merges the pieces, holding only a window of records in memory at a time.
  absl::Status WriteTo(VersionWriter& writer, const Folder& folder, int threads) const;

 private:
  // The rows of a piece that fall in one window.
  struct Run {
    uint32_t piece;
    uint32_t first;
    uint32_t count;
    // The sum of its entries' hashes, since a part cannot be held to the whole piece's checksum.
    uint64_t hash;
  };

  // The entry that counts for a record with a variable row.
  struct Place {
    uint32_t piece = 0;
    uint32_t offset = 0;
    // 0 unless it is stored.
    uint32_t bytes = 0;
  };

  absl::Status WriteVariableRows(VersionWriter& writer, const Folder& folder, int threads) const;
  // The entries of these records, which are stored.
  absl::StatusOr<std::vector<std::string>> ReadEntries(const std::vector<uint32_t>& records,
                                                       const Folder& folder, int threads) const;
  absl::StatusOr<Piece> ReadRun(const Folder& folder, const Run& run) const;
  // Returns false if its slot had a row already.
  bool Learn(const Piece& piece, size_t i);
  bool Contradicts(const Piece& piece, size_t i) const;

  const RowFormat format_;
  const int64_t window_records_;
  // No slot has two of these rows.
  Piece held_;
  // 0 for a record without a row.
  std::vector<uint32_t> row_hashes_;
  // By Piece::slot().
  std::vector<bool> has_row_;
  // One of these two is empty.
  std::vector<std::vector<Run>> runs_by_window_;
  std::vector<Place> places_;
  std::deque<std::string> names_;
  absl::flat_hash_set<std::string_view> known_;
};

}  // namespace ladle
