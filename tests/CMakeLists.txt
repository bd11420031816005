add_subdirectory(core/kernels)
if(LADLE_FUZZ)
  add_subdirectory(fuzz)
endif()

# Tests spend their time in the libraries, so they are built for a quick build.
add_compile_options(-O0)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cc)
add_library(ladle_test_support STATIC ${support_sources})
target_link_libraries(ladle_test_support
  PUBLIC ladle_core GTest::gmock GTest::gtest_main hwy::hwy libdeflate::libdeflate_shared
         libjpeg-turbo::jpeg opencv_imgcodecs)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS core/*_test.cc)
list(FILTER core_sources EXCLUDE REGEX /core/kernels/)
add_executable(core_tests ${core_sources})
target_link_libraries(core_tests PRIVATE ladle_test_support PkgConfig::avif PkgConfig::webp)
if(LADLE_SANITIZE MATCHES thread)
  target_sources(core_tests PRIVATE sanitizers/mutex_notes.cc)
endif()
add_test(NAME core_tests COMMAND core_tests --gtest_brief=1)

file(GLOB_RECURSE service_sources CONFIGURE_DEPENDS server/*_test.cc client/*_test.cc)
add_executable(service_tests ${service_sources})
target_link_libraries(service_tests PRIVATE ladle_test_support ladle_server ladle_client)
set_source_files_properties(client/schedule_test.cc PROPERTIES COMPILE_DEFINITIONS
  LADLE_SCHEDULE_SCENARIOS="${CMAKE_CURRENT_SOURCE_DIR}/client/schedule_scenarios.txt")
add_test(NAME service_tests COMMAND service_tests --gtest_brief=1)

add_precompiled_header(ladle_test_headers <gmock/gmock.h>)
target_link_libraries(ladle_test_headers PRIVATE GTest::gmock)
use_precompiled_header(ladle_test_headers ladle_test_support core_tests service_tests)
