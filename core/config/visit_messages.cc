#include "core/config/visit_messages.h"

#include <vector>

namespace ladle {

void VisitMessages(const google::protobuf::Message& message,
                   absl::FunctionRef<void(const google::protobuf::Message&)> visit) {
  visit(message);
  const google::protobuf::Reflection& access = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  access.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) VisitMessages(access.GetMessage(message, field), visit);
    for (int i = 0; field->is_repeated() && i < access.FieldSize(message, field); ++i) {
      VisitMessages(access.GetRepeatedMessage(message, field, i), visit);
    }
  }
}

}  // namespace ladle
