cmake_minimum_required(VERSION 3.25)
project(ladle VERSION 0.1.0 LANGUAGES CXX)

option(LADLE_BUILD_TESTS "Build the tests and micro-benchmarks" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE -O2)

# Fused multiply-adds would make pixels depend on the CPU.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wno-sign-compare)
# GCC sees uninitialised bytes in every move of an empty absl::InlinedVector.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
# Packaged Abseil lacks the mutex symbols that its headers use without NDEBUG.
add_compile_definitions(NDEBUG)
include_directories(${PROJECT_SOURCE_DIR})
include(cmake/sanitizers.cmake)
include(cmake/dependencies.cmake)
include(cmake/precompiled_headers.cmake)

add_subdirectory(proto)
add_subdirectory(core)
add_subdirectory(client/cpp)
add_subdirectory(server)
include(cmake/install.cmake)

# What users run, without the tests.
add_custom_target(product DEPENDS ladle ladle_python_schema)

if(LADLE_BUILD_TESTS)
  enable_testing()
  find_package(GTest CONFIG REQUIRED)
  find_package(benchmark CONFIG REQUIRED)
  add_subdirectory(tests)
  add_subdirectory(bench)
  add_subdirectory(examples)
endif()
