// The `ladle` command with one more op, which darkens evenly spaced rows:
//
//   - custom: {name: scanlines, parameters: {spacing: 4}}

#include "absl/strings/numbers.h"
#include "core/base/status.h"
#include "core/ops/custom_op.h"
#include "server/cli/command_line.h"

namespace {

void DrawScanlines(int first, int spacing, ladle::ImageView from, ladle::MutableImageView to) {
  for (int y = 0; y < to.size.height; ++y) {
    const int shift = y % spacing == first ? 1 : 0;
    for (int i = 0; i < to.row_bytes(); ++i) to.Row(y)[i] = from.Row(y)[i] >> shift;
  }
}

ladle::OpOrError MakeScanlines(const std::map<std::string, std::string>& parameters) {
  int spacing = 0;
  if (parameters.size() != 1 || !parameters.contains("spacing") ||
      !absl::SimpleAtoi(parameters.at("spacing"), &spacing) || spacing < 2) {
    return ladle::Invalid("scanlines takes one parameter, spacing, of at least 2");
  }
  // Every random choice comes from `rng`, and is made before any pixel is seen. That is all it
  // takes for the op to resume exactly and to show up in `ladle preview`.
  return ladle::InfallibleOp([spacing](ladle::Rng& rng, ladle::Recipe& recipe) {
    recipe.Add(ladle::edit::Draw{recipe.size(),
                                 std::bind_front(DrawScanlines, rng.Below(spacing), spacing)});
  });
}

}  // namespace

int main(int argc, char** argv) {
  return ladle::RunCommandLine(argc, argv,
                               {{"scanlines", {.version = "1", .make = MakeScanlines}}});
}
