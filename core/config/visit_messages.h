#pragma once

#include "absl/functional/function_ref.h"
#include "google/protobuf/message.h"

namespace ladle {

// Calls `visit` with the message and with each one inside it.
void VisitMessages(const google::protobuf::Message& message,
                   absl::FunctionRef<void(const google::protobuf::Message&)> visit);

}  // namespace ladle
