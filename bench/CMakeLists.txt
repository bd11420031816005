add_executable(kernels_benchmark EXCLUDE_FROM_ALL kernels_benchmark.cc)
target_link_libraries(kernels_benchmark PRIVATE ladle_kernels hwy::hwy benchmark::benchmark)
