file(GLOB server_sources CONFIGURE_DEPENDS *.cc metrics/*.cc rpc/*.cc security/*.cc)
add_library(ladle_server STATIC ${server_sources})
target_link_libraries(ladle_server
  PUBLIC ladle_core ladle_service_proto prometheus-cpp::pull
  PRIVATE ladle_health_proto gRPC::grpc++_reflection OpenSSL::Crypto)
# Reflection needs this file's descriptor. The file has no messages, so no code would draw it in.
target_link_options(ladle_server INTERFACE
  LINKER:--undefined=descriptor_table_ladle_2fv1_2flabel_5fservice_2eproto)
target_compile_definitions(ladle_server PRIVATE LADLE_VERSION="${PROJECT_VERSION}")

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cc)
list(FILTER cli_sources EXCLUDE REGEX /main.cc$)
add_library(ladle_cli STATIC ${cli_sources})
target_compile_definitions(ladle_cli PRIVATE CLI11_COMPILE LADLE_VERSION="${PROJECT_VERSION}")
target_link_libraries(ladle_cli
  PUBLIC ladle_core
  PRIVATE ladle_server ladle_client CLI11::CLI11 absl::log_initialize OpenSSL::Crypto)

use_precompiled_header(ladle_common_headers ladle_server ladle_cli)

add_executable(ladle cli/main.cc)
target_link_libraries(ladle PRIVATE ladle_cli)
set_target_properties(ladle PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
