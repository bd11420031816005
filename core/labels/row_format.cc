#include "core/labels/row_format.h"

#include <cstring>

#include "absl/strings/str_cat.h"

namespace ladle {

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
  return absl::StrCat(top_k == 0 ? "all" : absl::StrCat("the top ", top_k), " of ", num_classes,
                      " classes");
}

}  // namespace ladle
