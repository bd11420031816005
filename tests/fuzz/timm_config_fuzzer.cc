// libFuzzer's entry point for the strings of timm's RandAugment.

#include <cstdint>

#include "core/ops/make_op.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ladle::v1::TimmRandAugment spec;
  spec.mutable_config()->assign(data, data + size);
  const ladle::OpOrError op = ladle::MakeOp(spec);
  if (!op.ok()) return 0;
  ladle::Rng rng(size);
  ladle::Recipe recipe;
  recipe.Reset({24, 31});
  op->choose(rng, recipe).IgnoreError();
  return 0;
}
