// libFuzzer's entry point for tables of corrections.

#include <cstdint>
#include <cstdlib>

#include "core/labels/corrections.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  for (const bool exclude_all : {false, true}) {
    const auto corrections = ladle::ParseCorrections("fixes.csv", text, exclude_all);
    if (!corrections.ok()) continue;
    for (const ladle::Correction& correction : *corrections) {
      const bool excludes = correction.kind == ladle::Correction::Kind::kExclusion;
      if (correction.line < 1 || (exclude_all && !excludes)) std::abort();
    }
  }
  return 0;
}
