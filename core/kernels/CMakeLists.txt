add_library(ladle_kernels STATIC
  blend.cc blur.cc box_blur.cc convert.cc copy.cc hsv.cc instruction_set.cc interpolate.cc mix.cc
  nearest.cc resize.cc resize_weights.cc table.cc warp.cc)
target_link_libraries(ladle_kernels PRIVATE hwy::hwy)

# Each target compiles every kernel again, so x86 keeps only AVX3_DL, AVX2 and SSE2, and Arm only
# NEON. The kernels also need a vector length that is known when compiling, and bfloat16 rounding
# that keeps subnormals, which the instruction used from AVX3_ZEN4 on does not.
set(disabled_targets
  HWY_SSSE3 HWY_SSE4 HWY_AVX3 HWY_AVX3_ZEN4 HWY_AVX3_SPR HWY_AVX10_2
  HWY_NEON HWY_NEON_BF16 HWY_ALL_SVE)
list(JOIN disabled_targets "|" disabled_targets)
# Public, so that tests and benchmarks list the same targets.
target_compile_definitions(ladle_kernels PUBLIC "HWY_DISABLED_TARGETS=(${disabled_targets})")
