set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
set(message_protos
  types ops/color ops/fields ops/geometry ops/policies ops/scenes ops/tensors transforms
  annotations dataset labels config selection label_file mask_row object_file record_list plan
  label_messages explain)
list(TRANSFORM message_protos REPLACE "(.+)" "ladle/v1/\\1.proto")
set(service_proto ladle/v1/service.proto ladle/v1/label_service.proto)

# The messages alone, which is all that `core` sees.
add_library(ladle_proto STATIC ${message_protos})
protobuf_generate(TARGET ladle_proto IMPORT_DIRS . PROTOC_OUT_DIR ${generated})
target_include_directories(ladle_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
target_link_libraries(ladle_proto PUBLIC protobuf::libprotobuf)

add_library(ladle_service_proto STATIC ${service_proto})
protobuf_generate(TARGET ladle_service_proto IMPORT_DIRS . PROTOC_OUT_DIR ${generated})
protobuf_generate(
  TARGET ladle_service_proto IMPORT_DIRS . PROTOC_OUT_DIR ${generated}
  LANGUAGE grpc GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
  PLUGIN "protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>")
target_link_libraries(ladle_service_proto PUBLIC ladle_proto gRPC::grpc++)

add_library(ladle_health_proto STATIC grpc/health/v1/health.proto)
protobuf_generate(TARGET ladle_health_proto IMPORT_DIRS . PROTOC_OUT_DIR ${generated})
target_link_libraries(ladle_health_proto PUBLIC ladle_proto)

use_precompiled_header(ladle_common_headers ladle_proto ladle_service_proto)

set(python_schema ${PROJECT_SOURCE_DIR}/client/python/ladle/schema.binpb)
add_custom_command(
  OUTPUT ${python_schema}
  COMMAND protobuf::protoc --include_imports -o ${python_schema} ${service_proto}
  DEPENDS ${message_protos} ${service_proto}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
add_custom_target(ladle_python_schema ALL DEPENDS ${python_schema})
