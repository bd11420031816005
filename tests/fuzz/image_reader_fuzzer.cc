// libFuzzer's entry point for the readers of TIFF, BMP, PNG, WebP and AVIF.

#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "core/base/hash.h"
#include "core/codec/formats.h"
#include "tests/support/decode_check.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view encoded(reinterpret_cast<const char*>(data), size);
  const std::string_view format = ladle::FormatOf(encoded);
  if (format != "TIFF" && format != "BMP" && format != "PNG" && format != "WebP" &&
      format != "AVIF")
    return -1;
  ladle::Rng rng(ladle::Hash(encoded));
  const std::string difference = ladle::FindRegionDifference(encoded, rng);
  if (difference.empty()) return 0;
  std::cerr << difference << '\n';
  std::abort();
}
