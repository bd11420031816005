file(GLOB client_sources CONFIGURE_DEPENDS ladle/*.cc)
add_library(ladle_client STATIC ${client_sources})
target_include_directories(ladle_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_link_libraries(ladle_client PUBLIC ladle_service_proto absl::statusor)
