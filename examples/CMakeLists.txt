# Users build this against the installed library; here it is only made known to the linters.
add_executable(custom_op_example EXCLUDE_FROM_ALL custom_op/main.cc)
target_link_libraries(custom_op_example PRIVATE ladle_cli)
