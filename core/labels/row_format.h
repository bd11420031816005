#pragma once

#include <string>
#include <string_view>

#include "core/labels/prediction.h"
#include "core/labels/top_labels.h"
#include "ladle/v1/label_file.pb.h"

namespace ladle {

inline constexpr int kMaxAugmentations = 4096;
inline constexpr int kMaxEmbeddingSize = 1 << 20;
inline constexpr size_t kOutputChecksumBytes = 3;
inline constexpr size_t kMaxOpaqueRowBytes = 64 << 20;

// A record's boxes or mask, as a version keeps them. Only the target of that kind knows the bytes.
struct OpaqueRow {
  // Sums the row up. It must have a class, since that marks the record as scored.
  TopLabel top;
  std::string bytes;
};

// "boxes"
std::string_view NameOf(v1::LabelKind kind);

// How a label version stores one record: its top label, then its details. These are the next
// top_k - 1 pairs, or else the probabilities of all classes. With `num_augmentations` they are
// instead an output for each fixed augmentation; see augmented_outputs.h. With any other `kind`
// than classes they are the bytes of an OpaqueRow.
struct RowFormat {
  static RowFormat Of(const v1::LabelFileHeader& header);
  void StoreIn(v1::LabelFileHeader& header) const;
  // The sizes below mean nothing for a format from a file or a request until this has said yes.
  bool IsPossible() const;

  int num_classes = 0;
  // 0 for dense.
  int top_k = 0;
  // See LabelFileHeader.
  int num_augmentations = 0;
  int embedding_size = 0;
  v1::DataType embedding_dtype = v1::DATA_TYPE_UNSPECIFIED;
  v1::LabelKind kind = v1::LABEL_KIND_CLASSES;

  // Whether rows differ in length. The sizes below then leave their details out.
  bool is_variable() const { return kind != v1::LABEL_KIND_CLASSES; }
  // Whether a top label is the class of the whole image.
  bool has_image_classes() const { return !is_variable() && embedding_size == 0; }
  PairFormat pair() const { return PairFormat::For(num_classes); }
  // Of one augmentation's output, with its checksum.
  size_t output_bytes() const;
  size_t detail_bytes() const {
    if (is_variable()) return 0;
    if (num_augmentations > 0) return num_augmentations * output_bytes();
    return top_k == 0 ? num_classes * sizeof(float) : (top_k - 1) * pair().bytes();
  }
  size_t bytes() const { return pair().bytes() + detail_bytes(); }

  // These two are not for a format that is variable or has `num_augmentations`.
  // `prediction` must be dense, or else list at least top_k classes.
  void Append(const Prediction& prediction, std::string& rows) const;
  Prediction Decode(TopLabel top, std::string_view details) const;

  // "the top 5 of 1000 classes"
  std::string ToText() const;
  bool operator==(const RowFormat&) const = default;
};

}  // namespace ladle
