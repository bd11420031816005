# libFuzzer needs Clang:
#
#   cmake -B build-fuzz -G Ninja -DCMAKE_CXX_COMPILER=clang++-22 -DLADLE_FUZZ=ON \
#         -DLADLE_SANITIZE=address,undefined
#   ninja -C build-fuzz decode_fuzzer
#   build-fuzz/tests/fuzz/decode_fuzzer -max_total_time=300 FOLDER_OF_SMALL_JPEGS_AND_PNGS

# The decoders are compiled again, so that only they report coverage.
set(core ${PROJECT_SOURCE_DIR}/core)
file(GLOB_RECURSE codec_sources CONFIGURE_DEPENDS ${core}/codec/*.cc)
add_executable(decode_fuzzer
  decode_fuzzer.cc ../support/decode_check.cc ${core}/base/status.cc ${codec_sources})
target_compile_definitions(decode_fuzzer
  PRIVATE $<TARGET_PROPERTY:ladle_kernels,INTERFACE_COMPILE_DEFINITIONS>)
# Tracing each comparison of the inner loops would take most of the time.
target_compile_options(decode_fuzzer PRIVATE -O1 -fsanitize=fuzzer -fno-sanitize-coverage=trace-cmp)
target_link_options(decode_fuzzer PRIVATE -fsanitize=fuzzer)
target_link_libraries(decode_fuzzer
  PRIVATE absl::statusor hwy::hwy libdeflate::libdeflate_shared libjpeg-turbo::jpeg
          opencv_imgcodecs PkgConfig::xxhash utf8_range::utf8_validity)
