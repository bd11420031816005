// A label version as the rows of a table. ReadLabels and the exports both get theirs here.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/labels/box_row.h"
#include "core/labels/label_version.h"
#include "core/labels/record_keys.h"

namespace ladle {

// Some rows, by column. The columns that the table lacks are empty.
struct LabelPiece {
  std::vector<int64_t> index;
  std::vector<std::string> key;
  std::vector<int32_t> augmentation;
  // A record without a label has -1 and NaN.
  std::vector<int32_t> label;
  std::vector<float> confidence;
  // These have `output_size` values a row. Where a record has fewer classes than that, as one that
  // was corrected does, the rest are -1 with probability 0.
  std::vector<int32_t> classes;
  std::vector<float> probabilities;
  std::vector<float> embedding;
  // ScoredBox::sides, or four NaNs.
  std::vector<float> box;
};

// Adds a record's label to such columns.
void AppendLabel(TopLabel top, std::vector<int32_t>& labels, std::vector<float>& confidences);

// Gives the rows in the order of their records, in pieces that end once they have kPieceBytes.
// A record has one row, unless the outputs of fixed augmentations are wanted: then it has one for
// each, with that output's own label. In a version of boxes it has one for each box. If the teacher
// found none, it has one with the label -1 and confidence 0. Not thread-safe.
class LabelRows {
 public:
  static constexpr size_t kPieceBytes = 1 << 20;

  struct Query {
    // Null leaves the keys out.
    std::shared_ptr<const RecordKeys> keys = nullptr;
    // A version of embeddings has nothing else, so it gives those in any case.
    bool probabilities = false;
    // Which records have rows. By default those with a label.
    std::function<bool(int64_t record)> wants = nullptr;
    // Which of their boxes have. By default all. CountRows() and Skip() do not ask it.
    std::function<bool(TopLabel)> wants_box = nullptr;

    // A piece also ends at this many rows.
    size_t max_piece_rows = SIZE_MAX;

    // Fails if it asks for what a version of this format does not have.
    absl::Status Check(const RowFormat& format) const;
  };
  // Which columns there are besides `index`.
  struct Columns {
    bool key = false;
    bool augmentation = false;
    // With `confidence`.
    bool label = false;
    bool classes = false;
    bool probabilities = false;
    bool embedding = false;
    bool box = false;
    int output_size = 0;
  };

  LabelRows(std::shared_ptr<const LabelVersion> version, Query query);

  const Columns& columns() const { return columns_; }
  // The most that a piece takes, but for its last key.
  size_t max_piece_bytes() const { return kPieceBytes + row_bytes_; }

  // Of the whole table. It looks at every record's label.
  int64_t CountRows() const;
  void Skip(int64_t rows);
  // Empty at the end. May wait for storage.
  absl::StatusOr<LabelPiece> Next();

 private:
  bool Wants(int64_t record) const;
  // Passes over the records that are not wanted. False at the end.
  bool FindRow();
  int RowsOf(int64_t record) const;
  void Advance();

  absl::Status AddKey(LabelPiece& piece);
  absl::Status AddOutput(LabelPiece& piece);
  absl::StatusOr<ScoredBox> CurrentBox();

  const std::shared_ptr<const LabelVersion> version_;
  const Query query_;
  const int64_t num_records_;
  Columns columns_;
  int rows_per_record_ = 1;
  // Without the key.
  size_t row_bytes_ = 0;
  // Where the next row is looked for.
  int64_t record_ = 0;
  // Its augmentation or box.
  int part_ = 0;
  // Empty until they are needed.
  std::vector<ScoredBox> records_boxes_;
  ReadBuffer buffer_;
};

}  // namespace ladle
