# A precompiled header serves only files that have its options, and at least its definitions. So it
# is made by a target that has next to none, and tests, which are not optimised, make their own.
function(add_precompiled_header name)
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  target_link_libraries(${name} PRIVATE protobuf::libprotobuf)
  # A name in angle brackets keeps the checkout's path out, so that checkouts share ccache's work.
  target_precompile_headers(${name} PRIVATE <cmake/common_headers.h> ${ARGN})
endfunction()

function(use_precompiled_header name)
  foreach(target IN LISTS ARGN)
    target_precompile_headers(${target} REUSE_FROM ${name})
  endforeach()
endfunction()

# ccache handles precompiled headers only with these settings.
if(CMAKE_CXX_COMPILER_LAUNCHER STREQUAL ccache)
  list(APPEND CMAKE_CXX_COMPILER_LAUNCHER sloppiness=pch_defines,time_macros)
endif()
add_compile_options("$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")

add_precompiled_header(ladle_common_headers)
