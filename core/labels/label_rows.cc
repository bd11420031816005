#include "core/labels/label_rows.h"

#include <algorithm>
#include <bit>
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

LabelRows::LabelRows(std::shared_ptr<const LabelVersion> version, Query query)
    : version_(std::move(version)),
      query_(std::move(query)),
      num_records_(version_->top_labels().size()) {
  const RowFormat format = version_->format();
  columns_.key = query_.keys != nullptr;
  columns_.embedding = format.embedding_size > 0;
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
  row_bytes_ = sizeof(int64_t) + values * sizeof(float);
}

bool LabelRows::Wants(int64_t record) const {
  return query_.wants ? query_.wants(record) : version_->top_labels()[record].label >= 0;
}

bool LabelRows::FindRow() {
  while (record_ < num_records_ && !Wants(record_)) ++record_;
  return record_ < num_records_;
}

void LabelRows::Advance() {
  if (++augmentation_ < rows_per_record_) return;
  augmentation_ = 0;
  ++record_;
}

int64_t LabelRows::CountRows() const {
  int64_t records = 0;
  for (int64_t record = 0; record < num_records_; ++record) records += Wants(record) ? 1 : 0;
  return records * rows_per_record_;
}

void LabelRows::Skip(int64_t rows) {
  for (; rows > 0 && FindRow(); --rows) Advance();
}

absl::StatusOr<LabelPiece> LabelRows::Next() {
  const ReadScope scope(ReadScope::Mode::kInOrder);
  LabelPiece piece;
  for (size_t bytes = 0; bytes < kPieceBytes && FindRow(); Advance()) {
    piece.index.push_back(record_);
    bytes += row_bytes_;
    if (columns_.key) {
      LADLE_RETURN_IF_ERROR(AddKey(piece));
      bytes += sizeof(std::string) + piece.key.back().size();
    }
    if (columns_.output_size > 0) {
      LADLE_RETURN_IF_ERROR(AddOutput(piece));
    } else {
      AppendLabel(version_->top_labels()[record_], piece.label, piece.confidence);
    }
  }
  return piece;
}

absl::Status LabelRows::AddKey(LabelPiece& piece) {
  if (augmentation_ > 0 && !piece.key.empty()) {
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
    LADLE_ASSIGN_OR_RETURN(output, columns_.augmentation
                                       ? ReadOutput(*version_, record_, augmentation_)
                                       : version_->Read(record_));
  }
  if (columns_.augmentation) piece.augmentation.push_back(augmentation_);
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
