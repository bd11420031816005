#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/config/message_reader.h"
#include "core/config/setting.h"
#include "google/protobuf/message.h"

namespace ladle {

// Parses YAML or JSON, and expands its aliases and `<<`. `origin` must outlive the result.
absl::StatusOr<std::unique_ptr<Setting>> ParseYamlSettings(const std::string& text,
                                                           std::string_view origin);

// Reads YAML or JSON into `message`, replacing the fields that it names and keeping the others.
// Errors start with "origin:line: path.to.field: ".
absl::Status ParseYaml(const std::string& text, std::string_view origin,
                       google::protobuf::Message& message);

}  // namespace ladle
