#include "server/cli/dump.h"

#include <iostream>

#include "core/base/status.h"
#include "core/pipeline/catalog.h"
#include "google/protobuf/json/json.h"

namespace ladle {

absl::Status Dump(const ConfigPipeline& pipeline, const CustomOps& custom_ops) {
  LADLE_ASSIGN_OR_RETURN(const auto catalog, Catalog::Load(pipeline.config_path, {}, custom_ops));
  LADLE_ASSIGN_OR_RETURN(const v1::Config config, catalog->Dump(pipeline.name, pipeline.overrides));
  google::protobuf::json::PrintOptions options;
  options.add_whitespace = true;
  options.preserve_proto_field_names = true;
  std::string json;
  LADLE_RETURN_IF_ERROR(google::protobuf::json::MessageToJsonString(config, &json, options));
  std::cout << json;
  return absl::OkStatus();
}

}  // namespace ladle
