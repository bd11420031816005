# Gives ladle::client, to read batches, and ladle::cli, to build a server with your own ops.
include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/ladleTargets.cmake)
set_property(TARGET ladle::core APPEND PROPERTY INTERFACE_LINK_OPTIONS
             "LINKER:-rpath,$<TARGET_FILE_DIR:ladle::buckets>")
