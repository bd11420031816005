add_subdirectory(core/kernels)
