// libFuzzer's entry point for the rows of label versions of masks.

#include <cstdint>
#include <cstdlib>
#include <vector>

#include "core/targets/segmentation/mask_row.h"

namespace ladle {
namespace {

constexpr int kClasses = 300;

// Mutations seldom get through the compression, so the runs are also tried without it.
void DecodeAsRuns(std::string_view bytes) {
  if (bytes.size() < 2) return;
  const Size size = {1 + (bytes[0] & 15), 1 + (bytes[1] & 63)};
  DecodeRuns(bytes.substr(2), size, kClasses, [&](int, std::span<const ClassRun> runs) {
    if (runs.back().end != size.width) std::abort();
  });
}

void DecodeAsRow(std::string_view bytes) {
  MaskRowDecoder decoder;
  if (!decoder.Open(bytes, kClasses).ok() || decoder.grid().pixels() > 1 << 18) return;
  const Size grid = decoder.grid();
  std::vector<int32_t> classes(grid.pixels());
  const std::vector<uint8_t> least(kClasses, 50);
  if (!decoder.Classes<int32_t>(least, -1, {classes.data(), grid}).ok()) return;
  // Whatever could be read must come back the same when it is written again.
  const OpaqueRow row = EncodeMaskRow(decoder.placement(), {classes.data(), grid}, {}).value();
  std::vector<int32_t> again(grid.pixels());
  if (!decoder.Open(row.bytes, kClasses).ok() ||
      !decoder.Classes<int32_t>({}, -1, {again.data(), grid}).ok() || again != classes) {
    std::abort();
  }
}

}  // namespace
}  // namespace ladle

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  ladle::DecodeAsRuns(bytes);
  ladle::DecodeAsRow(bytes);
  return 0;
}
