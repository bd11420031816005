# Gives ladle::client, to read batches, and ladle::cli, to build a server with your own ops.
include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/ladleTargets.cmake)
