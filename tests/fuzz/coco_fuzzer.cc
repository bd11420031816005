// libFuzzer's entry point for COCO's JSON, and the masks that it describes.

#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "core/formats/coco/coco_json.h"
#include "core/targets/objects/shape_mask.h"

namespace {

absl::StatusOr<ladle::v1::AnnotationIndex> ParseInPieces(std::string_view text, size_t bytes) {
  return ladle::ParseCocoJson([&] {
    const std::string_view piece = text.substr(0, bytes);
    text.remove_prefix(piece.size());
    return piece;
  });
}

void Paint(std::string_view shape) {
  constexpr int kSide = 6;
  ladle::ShapeMask mask;
  if (!mask.Open(shape, {kSide, kSide}).ok()) return;
  std::vector<int> rising(kSide);
  std::iota(rising.begin(), rising.end(), 0);
  const std::vector<int> falling = {-1, 5, 5, 2, 0, -1};
  std::vector<uint8_t> whole(size_t{kSide} * kSide);
  std::vector<uint8_t> some(whole.size());
  mask.Paint(rising, rising, whole.data());
  mask.Paint(falling, falling, some.data());
  for (size_t i = 0; i < some.size(); ++i) {
    const int y = falling[i / kSide];
    const int x = falling[i % kSide];
    if (some[i] != (y < 0 || x < 0 ? 0 : whole[y * kSide + x])) std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  Paint(text);
  const auto whole = ParseInPieces(text, size);
  // Where the text is cut must make no difference.
  const auto cut = ParseInPieces(text, 1 + size % 7);
  if (whole.status() != cut.status()) std::abort();
  if (!whole.ok()) return 0;
  if (whole->SerializeAsString() != cut->SerializeAsString()) std::abort();
  for (const auto& entry : whole->images()) {
    ladle::v1::AnnotatedImage image;
    if (!image.ParseFromString(entry.annotation())) std::abort();
    for (const auto& object : image.objects()) Paint(object.shape());
  }
  return 0;
}
