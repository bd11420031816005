add_library(ladle_client STATIC ladle/assemble.cc ladle/loader.cc)
add_library(ladle::client ALIAS ladle_client)
target_include_directories(ladle_client PUBLIC .)
target_link_libraries(ladle_client PUBLIC ladle_service_proto absl::statusor)
