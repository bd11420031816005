// Puts settings into protos, by the protos' own descriptions.

#pragma once

#include <string>

#include "absl/status/status.h"
#include "core/config/setting.h"
#include "google/protobuf/message.h"

namespace ladle {

// Replaces the fields that `setting` names, and keeps the others.
absl::Status ReadMessage(const Setting& setting, google::protobuf::Message& message);

// An enum value as configs write it: "float16" for DATA_TYPE_FLOAT16.
std::string ShortName(const google::protobuf::EnumValueDescriptor& value);

}  // namespace ladle
