add_executable(kernel_tests
  blend_test.cc blur_test.cc convert_test.cc copy_test.cc hsv_test.cc mix_test.cc resize_test.cc
  table_test.cc test_elements.cc test_image.cc warp_like_pillow_test.cc warp_test.cc)
target_link_libraries(kernel_tests PRIVATE ladle_kernels hwy::hwy GTest::gtest_main)
add_test(NAME kernel_tests COMMAND kernel_tests)
