// libFuzzer's entry point for the image decoders. `./dev fuzz` runs it.

#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "core/base/hash.h"
#include "tests/support/decode_check.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view encoded(reinterpret_cast<const char*>(data), size);
  ladle::Rng rng(ladle::Hash(encoded));
  const std::string difference = ladle::FindDecodeDifference(encoded, rng);
  if (difference.empty()) return 0;
  std::cerr << difference << '\n';
  std::abort();
}
