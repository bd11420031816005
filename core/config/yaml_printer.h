#pragma once

#include <string>

#include "google/protobuf/message.h"

namespace ladle {

// The message as a person would write it, which ParseYaml() reads back as the same message. Fields
// come in the schema's order, and maps sorted by name.
std::string PrintYaml(const google::protobuf::Message& message);

}  // namespace ladle
