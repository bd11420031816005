#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "google/protobuf/message.h"

namespace ladle {

// Reads YAML or JSON into `message`, replacing the fields that it names and keeping the others.
// Errors start with "origin:line: path.to.field: ".
absl::Status ParseYaml(const std::string& text, std::string_view origin,
                       google::protobuf::Message& message);

// An enum value as configs write it: "float16" for DATA_TYPE_FLOAT16.
std::string ShortName(const google::protobuf::EnumValueDescriptor& value);

}  // namespace ladle
