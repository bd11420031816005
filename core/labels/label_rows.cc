#include "core/labels/label_rows.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/base/status.h"
#include "core/labels/augmented_outputs.h"
#include "core/storage/cache/read_plan.h"

namespace ladle {
namespace {

constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

void WidenEmbedding(std::string_view stored, v1::DataType dtype, std::span<float> out) {
  if (dtype == v1::DATA_TYPE_FLOAT32) {
    std::memcpy(out.data(), stored.data(), out.size_bytes());
    return;
  }
  for (size_t i = 0; i < out.size(); ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, &stored[i * sizeof bits], sizeof bits);
    out[i] = dtype == v1::DATA_TYPE_FLOAT16 ? static_cast<float>(std::bit_cast<_Float16>(bits))
                                            : std::bit_cast<float>(uint32_t{bits} << 16);
  }
}

// The room for one more row.
template <typename T>
std::span<T> Grow(std::vector<T>& column, size_t count, T fill) {
  column.resize(column.size() + count, fill);
  return std::span(column).last(count);
}

}  // namespace

void AppendLabel(TopLabel top, std::vector<int32_t>& labels, std::vector<float>& confidences) {
  labels.push_back(top.label);
  confidences.push_back(top.label < 0 ? kNaN : top.confidence);
}

absl::Status LabelRows::Query::Check(const RowFormat& format) const {
  if (!probabilities || !format.is_variable()) return absl::OkStatus();
  return Invalid("a version of ", NameOf(format.kind), " has no probabilities");
}

LabelRows::LabelRows(std::shared_ptr<const LabelVersion> version, Query query)
    : version_(std::move(version)),
      query_(std::move(query)),
      num_records_(version_->top_labels().size()) {
  const RowFormat format = version_->format();
  columns_.key = query_.keys != nullptr;
  columns_.embedding = format.embedding_size > 0;
  columns_.box = format.kind == v1::LABEL_KIND_BOXES;
  columns_.label = !columns_.embedding;
  columns_.probabilities = columns_.label && query_.probabilities;
  columns_.classes = columns_.probabilities && format.top_k > 0;
  if (columns_.embedding) columns_.output_size = format.embedding_size;
  if (columns_.probabilities) {
    columns_.output_size = columns_.classes ? format.top_k : format.num_classes;
  }
  columns_.augmentation = columns_.output_size > 0 && format.num_augmentations > 0;
  if (columns_.augmentation) rows_per_record_ = format.num_augmentations;
  const size_t values = 3 + size_t{columns_.classes ? 2U : 1U} * columns_.output_size;
  row_bytes_ = sizeof(int64_t) + (values + (columns_.box ? 4 : 0)) * sizeof(float);
}

bool LabelRows::Wants(int64_t record) const {
  return query_.wants ? query_.wants(record) : version_->top_labels()[record].label >= 0;
}

bool LabelRows::FindRow() {
  while (record_ < num_records_ && !Wants(record_)) ++record_;
  return record_ < num_records_;
}

int LabelRows::RowsOf(int64_t record) const {
  if (!columns_.box || version_->top_labels()[record].label < 0) return rows_per_record_;
  return std::max(static_cast<int>(BoxRow::CountIn(version_->OpaqueBytes(record))), 1);
}

void LabelRows::Advance() {
  if (++part_ < RowsOf(record_)) return;
  records_boxes_.clear();
  part_ = 0;
  ++record_;
}

int64_t LabelRows::CountRows() const {
  int64_t rows = 0;
  for (int64_t record = 0; record < num_records_; ++record) {
    if (Wants(record)) rows += RowsOf(record);
  }
  return rows;
}

void LabelRows::Skip(int64_t rows) {
  for (; rows > 0 && FindRow(); --rows) Advance();
}

absl::StatusOr<LabelPiece> LabelRows::Next() {
  const ReadScope scope(ReadScope::Mode::kInOrder);
  LabelPiece piece;
  for (size_t bytes = 0;
       bytes < kPieceBytes && piece.index.size() < query_.max_piece_rows && FindRow(); Advance()) {
    if (columns_.box) {
      LADLE_ASSIGN_OR_RETURN(const ScoredBox box, CurrentBox());
      if (query_.wants_box && !std::isnan(box.score) && !query_.wants_box(box.top())) continue;
      piece.label.push_back(box.label);
      piece.confidence.push_back(box.score);
      piece.box.insert(piece.box.end(), box.sides.begin(), box.sides.end());
    }
    piece.index.push_back(record_);
    bytes += row_bytes_;
    if (columns_.key) {
      LADLE_RETURN_IF_ERROR(AddKey(piece));
      bytes += sizeof(std::string) + piece.key.back().size();
    }
    if (columns_.output_size > 0) {
      LADLE_RETURN_IF_ERROR(AddOutput(piece));
    } else if (!columns_.box) {
      AppendLabel(version_->top_labels()[record_], piece.label, piece.confidence);
    }
  }
  return piece;
}

absl::StatusOr<ScoredBox> LabelRows::CurrentBox() {
  const bool is_scored = version_->top_labels()[record_].label >= 0;
  if (is_scored && records_boxes_.empty()) {
    LADLE_ASSIGN_OR_RETURN(BoxRow row, BoxRow::Read(*version_, record_));
    records_boxes_ = std::move(row.boxes);
  }
  if (!records_boxes_.empty()) return records_boxes_[part_];
  return ScoredBox{{kNaN, kNaN, kNaN, kNaN}, -1, is_scored ? 0 : kNaN};
}

absl::Status LabelRows::AddKey(LabelPiece& piece) {
  if (!piece.key.empty() && piece.index[piece.key.size() - 1] == record_) {
    piece.key.push_back(piece.key.back());
    return absl::OkStatus();
  }
  LADLE_ASSIGN_OR_RETURN(piece.key.emplace_back(), query_.keys->Of(record_, buffer_));
  return absl::OkStatus();
}

absl::Status LabelRows::AddOutput(LabelPiece& piece) {
  const size_t size = columns_.output_size;
  TopLabel top = version_->top_labels()[record_];
  const bool is_scored = top.label >= 0;
  Prediction output;
  if (is_scored) {
    LADLE_ASSIGN_OR_RETURN(output, columns_.augmentation ? ReadOutput(*version_, record_, part_)
                                                         : version_->Read(record_));
  }
  if (columns_.augmentation) piece.augmentation.push_back(part_);
  if (columns_.embedding) {
    const std::span<float> row = Grow(piece.embedding, size, kNaN);
    if (is_scored) WidenEmbedding(output.embedding, version_->format().embedding_dtype, row);
    return absl::OkStatus();
  }
  if (is_scored && columns_.augmentation) top = output.Top();
  AppendLabel(top, piece.label, piece.confidence);
  const std::span<float> row = Grow(piece.probabilities, size, is_scored ? 0 : kNaN);
  if (columns_.classes) std::ranges::copy(output.classes, Grow(piece.classes, size, -1).begin());
  // A correction is a single pair, even in a version of dense rows.
  const bool by_class = !columns_.classes && !output.classes.empty();
  for (size_t i = 0; i < output.probabilities.size(); ++i) {
    row[by_class ? output.classes[i] : i] = output.probabilities[i];
  }
  return absl::OkStatus();
}

}  // namespace ladle
