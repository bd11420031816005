// libFuzzer's entry point for the outputs of fixed augmentations. The input's first bytes choose a
// format, and the rest are a record's row.

#include <cstdint>
#include <cstdlib>
#include <string>

#include "core/labels/augmented_outputs.h"

namespace ladle {
namespace {

enum Choice { kClasses, kTopK, kAugmentations, kEmbeddingSize, kRow };

void Try(const uint8_t* data, size_t size) {
  RowFormat format = {data[kClasses] % 8, data[kTopK] % 8, data[kAugmentations] % 4 + 1,
                      data[kEmbeddingSize] % 4};
  if (format.embedding_size > 0) format.embedding_dtype = v1::DATA_TYPE_FLOAT16;
  if (!format.IsPossible()) return;
  std::string row(reinterpret_cast<const char*>(data + kRow), size - kRow);
  row.resize(format.bytes());
  CompleteRow(format, row);
  for (int augmentation = 0; augmentation < format.num_augmentations; ++augmentation) {
    const std::string output = row.substr(
        format.pair().bytes() + augmentation * format.output_bytes(), format.output_bytes());
    DecodeOutput(format, output, augmentation).IgnoreError();
    // Whatever bytes an embedding has, they must come back as they were.
    if (format.embedding_size == 0) continue;
    const Prediction given = {{}, {}, output.substr(0, output.size() - kOutputChecksumBytes)};
    std::string stored;
    AppendOutput(format, given, augmentation, stored);
    if (DecodeOutput(format, stored, augmentation).value().embedding != given.embedding) {
      std::abort();
    }
  }
}

}  // namespace
}  // namespace ladle

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size >= ladle::kRow) ladle::Try(data, size);
  return 0;
}
