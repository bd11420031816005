#include "core/labels/row_format.h"

#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace ladle {

std::string_view NameOf(v1::LabelKind kind) {
  if (kind == v1::LABEL_KIND_BOXES) return "boxes";
  return kind == v1::LABEL_KIND_MASKS ? "masks" : "classes of whole images";
}

RowFormat RowFormat::Of(const v1::LabelFileHeader& header) {
  return {header.num_classes(),    header.top_k(),           header.num_augmentations(),
          header.embedding_size(), header.embedding_dtype(), header.kind()};
}

void RowFormat::StoreIn(v1::LabelFileHeader& header) const {
  header.set_num_classes(num_classes);
  header.set_top_k(top_k);
  header.set_num_augmentations(num_augmentations);
  header.set_embedding_size(embedding_size);
  header.set_embedding_dtype(embedding_dtype);
  header.set_kind(kind);
}

bool RowFormat::IsPossible() const {
  // A writer holds a record's row in memory.
  constexpr size_t kMaxRowBytes = 64 << 20;
  if (num_classes < 1 || num_classes > kMaxClasses || top_k < 0 || top_k > num_classes ||
      num_augmentations < 0 || num_augmentations > kMaxAugmentations || embedding_size < 0 ||
      embedding_size > kMaxEmbeddingSize || bytes() > kMaxRowBytes) {
    return false;
  }
  if (!v1::LabelKind_IsValid(kind) || (is_variable() && top_k + num_augmentations > 0))
    return false;
  if (embedding_size == 0) return embedding_dtype == v1::DATA_TYPE_UNSPECIFIED;
  return num_augmentations > 0 && num_classes == 1 &&
         (embedding_dtype == v1::DATA_TYPE_FLOAT32 || embedding_dtype == v1::DATA_TYPE_FLOAT16 ||
          embedding_dtype == v1::DATA_TYPE_BFLOAT16);
}

size_t RowFormat::output_bytes() const {
  const size_t element_bytes = embedding_dtype == v1::DATA_TYPE_FLOAT32 ? 4 : 2;
  if (embedding_size > 0) return embedding_size * element_bytes + kOutputChecksumBytes;
  return (top_k == 0 ? num_classes * sizeof(float) : top_k * pair().bytes()) + kOutputChecksumBytes;
}

void RowFormat::Append(const Prediction& prediction, std::string& rows) const {
  rows.resize(rows.size() + bytes());
  char* const row = &rows[rows.size() - bytes()];
  if (top_k == 0) {
    pair().Store(prediction.Top(), row);
    std::memcpy(row + pair().bytes(), prediction.probabilities.data(), detail_bytes());
    return;
  }
  const Prediction top = prediction.TopK(top_k);
  for (int i = 0; i < top_k; ++i) {
    pair().Store({top.classes[i], top.probabilities[i]}, row + i * pair().bytes());
  }
}

Prediction RowFormat::Decode(TopLabel top, std::string_view details) const {
  if (top_k == 0) {
    Prediction dense = {{}, std::vector<float>(num_classes)};
    details.copy(reinterpret_cast<char*>(dense.probabilities.data()), detail_bytes());
    return dense;
  }
  Prediction listed = {{top.label}, {top.confidence}};
  for (size_t at = 0; at < detail_bytes(); at += pair().bytes()) {
    const TopLabel next = pair().Load(&details[at]);
    listed.classes.push_back(next.label);
    listed.probabilities.push_back(next.confidence);
  }
  return listed;
}

std::string RowFormat::ToText() const {
  if (is_variable()) return absl::StrCat(NameOf(kind), " of ", num_classes, " classes");
  std::string text = absl::StrCat(top_k == 0 ? "all" : absl::StrCat("the top ", top_k), " of ",
                                  num_classes, " classes");
  if (embedding_size > 0) {
    text = absl::StrCat(
        "an embedding of ", embedding_size, " ",
        absl::AsciiStrToLower(absl::StripPrefix(v1::DataType_Name(embedding_dtype), "DATA_TYPE_")));
  }
  if (num_augmentations == 0) return text;
  return absl::StrCat(text, " for each of ", num_augmentations, " augmentations");
}

}  // namespace ladle
