add_library(ladle_kernels STATIC blend.cc convert.cc copy.cc resize.cc table.cc warp.cc)
target_link_libraries(ladle_kernels PRIVATE hwy::hwy)
