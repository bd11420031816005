# Users build these against the installed library; here they are only made known to the linters.
add_executable(custom_op_example EXCLUDE_FROM_ALL custom_op/main.cc)
target_link_libraries(custom_op_example PRIVATE ladle_cli)
add_executable(cpp_client_example EXCLUDE_FROM_ALL cpp_client/main.cc)
target_link_libraries(cpp_client_example PRIVATE ladle_client)
