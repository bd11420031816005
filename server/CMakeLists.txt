add_library(ladle_server STATIC
  batch_messages.cc metrics.cc open_streams.cc server.cc service.cc stream_reactor.cc)
target_link_libraries(ladle_server
  PUBLIC ladle_core ladle_service_proto prometheus-cpp::pull
  PRIVATE ladle_health_proto gRPC::grpc++_reflection)

add_library(ladle_cli STATIC
  cli/bench.cc cli/command_line.cc cli/dump.cc cli/index.cc cli/preview.cc cli/serve.cc)
target_compile_definitions(ladle_cli PRIVATE LADLE_VERSION="${PROJECT_VERSION}")
target_link_libraries(ladle_cli
  PUBLIC ladle_core
  PRIVATE ladle_server ladle_client CLI11::CLI11 absl::log_initialize)

add_executable(ladle cli/main.cc)
target_link_libraries(ladle PRIVATE ladle_cli)
set_target_properties(ladle PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
