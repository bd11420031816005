// libFuzzer's entry point for the header of a Hugging Face dataset's README.md.

#include <cstdint>
#include <cstdlib>

#include "core/formats/hub/dataset_card.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto subsets = ladle::ParseDatasetCard({reinterpret_cast<const char*>(data), size}, "card");
  if (!subsets.ok()) return 0;
  for (const ladle::Subset& subset : *subsets) {
    if (subset.splits.empty()) std::abort();
  }
  return 0;
}
