# `./dev sanitize` and `./dev fuzz` set these, and build with Clang.
option(LADLE_FUZZ "Build the fuzzers in tests/fuzz" OFF)
set(LADLE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(LADLE_SANITIZE)
  add_compile_options(-fsanitize=${LADLE_SANITIZE} -fno-sanitize-recover=all -O1 -g1
                      -include ${PROJECT_SOURCE_DIR}/tests/sanitizers/packaged_libraries.h)
  add_link_options(-fsanitize=${LADLE_SANITIZE})
endif()

if(LADLE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  # Tracing each comparison of the pixel loops would take most of the time.
  add_compile_options(-fno-sanitize-coverage=trace-cmp)
endif()
