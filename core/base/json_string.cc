#include "core/base/json_string.h"

#include <google/protobuf/util/json_util.h>
#include <google/protobuf/wrappers.pb.h>

#include "core/base/status.h"

namespace ladle {

std::string JsonString(std::string_view text) {
  google::protobuf::StringValue value;
  value.set_value(AsUtf8(text));
  std::string json;
  return google::protobuf::util::MessageToJsonString(value, &json).ok() ? json : R"("")";
}

}  // namespace ladle
