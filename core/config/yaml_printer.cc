#include "core/config/yaml_printer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <vector>

#include "absl/log/log.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "core/config/message_reader.h"
#include "yaml-cpp/yaml.h"

namespace ladle {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

void PrintMessage(const Message& message, YAML::Emitter& out);

// Quotes whatever a YAML reader without our schema might take for something other than text.
void PrintText(const std::string& text, YAML::Emitter& out) {
  const auto harmless = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_-./*").find(c) != std::string_view::npos;
  };
  bool unused = false;
  const bool plain = !text.empty() && (absl::ascii_isalpha(text[0]) || text[0] == '/') &&
                     std::ranges::all_of(text, harmless) &&
                     !YAML::convert<bool>::decode(YAML::Node(text), unused);
  out << (plain ? YAML::Auto : YAML::DoubleQuoted) << text;
}

std::string Shortest(double value) {
  std::array<char, 32> buffer = {};
  return {buffer.data(),
          std::to_chars(buffer.begin(), buffer.end(), value, std::chars_format::general).ptr};
}

// `index` counts only for a repeated field.
void PrintValue(const Message& message, const FieldDescriptor& field, int index,
                YAML::Emitter& out) {
  const Reflection& access = *message.GetReflection();
  const auto get = [&](auto one, auto of_many) {
    return field.is_repeated() ? (access.*of_many)(message, &field, index)
                               : (access.*one)(message, &field);
  };
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      PrintMessage(field.is_repeated() ? access.GetRepeatedMessage(message, &field, index)
                                       : access.GetMessage(message, &field),
                   out);
      break;
    case FieldDescriptor::CPPTYPE_STRING:
      PrintText(get(&Reflection::GetString, &Reflection::GetRepeatedString), out);
      break;
    case FieldDescriptor::CPPTYPE_ENUM:
      out << ShortName(*get(&Reflection::GetEnum, &Reflection::GetRepeatedEnum));
      break;
    case FieldDescriptor::CPPTYPE_BOOL:
      out << get(&Reflection::GetBool, &Reflection::GetRepeatedBool);
      break;
    case FieldDescriptor::CPPTYPE_DOUBLE:
      out << Shortest(get(&Reflection::GetDouble, &Reflection::GetRepeatedDouble));
      break;
    case FieldDescriptor::CPPTYPE_INT32:
      out << absl::StrCat(get(&Reflection::GetInt32, &Reflection::GetRepeatedInt32));
      break;
    case FieldDescriptor::CPPTYPE_INT64:
      out << absl::StrCat(get(&Reflection::GetInt64, &Reflection::GetRepeatedInt64));
      break;
    case FieldDescriptor::CPPTYPE_UINT64:
      out << absl::StrCat(get(&Reflection::GetUInt64, &Reflection::GetRepeatedUInt64));
      break;
    default:
      LOG(FATAL) << field.full_name() << " has no YAML form";
  }
}

void PrintMap(const Message& message, const FieldDescriptor& field, YAML::Emitter& out) {
  const Reflection& access = *message.GetReflection();
  std::map<std::string, const Message*> pairs;
  for (int i = 0; i < access.FieldSize(message, &field); ++i) {
    const Message& pair = access.GetRepeatedMessage(message, &field, i);
    pairs[pair.GetReflection()->GetString(pair, field.message_type()->map_key())] = &pair;
  }
  out << YAML::BeginMap;
  for (const auto& [name, pair] : pairs) {
    // An ordinary key may take 1,024 characters, with its escapes.
    if (name.size() > 128) out << YAML::LongKey;
    PrintText(name, out);
    PrintValue(*pair, *field.message_type()->map_value(), 0, out);
  }
  out << YAML::EndMap;
}

void PrintField(const Message& message, const FieldDescriptor& field, YAML::Emitter& out) {
  if (field.is_map()) return PrintMap(message, field, out);
  const int count = field.is_repeated() ? message.GetReflection()->FieldSize(message, &field) : 1;
  const bool messages = field.message_type() != nullptr;
  if (!field.is_repeated() || (count == 1 && !messages)) return PrintValue(message, field, 0, out);
  out << (messages || field.name() == "input_path" ? YAML::Block : YAML::Flow) << YAML::BeginSeq;
  for (int i = 0; i < count; ++i) PrintValue(message, field, i, out);
  out << YAML::EndSeq;
}

std::vector<const FieldDescriptor*> FieldsThatAreSet(const Message& message) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  std::ranges::sort(fields, {}, &FieldDescriptor::index);
  return fields;
}

void PrintMessage(const Message& message, YAML::Emitter& out) {
  const std::vector<const FieldDescriptor*> fields = FieldsThatAreSet(message);
  if (fields.size() == 1 && message.GetDescriptor()->FindOneofByName("op") != nullptr &&
      FieldsThatAreSet(message.GetReflection()->GetMessage(message, fields[0])).empty()) {
    out << std::string(fields[0]->name());
    return;
  }
  const bool one_line = std::ranges::none_of(fields, [](const FieldDescriptor* field) {
    return field->message_type() != nullptr || field->name() == "input_path";
  });
  out << (one_line ? YAML::Flow : YAML::Block) << YAML::BeginMap;
  for (const FieldDescriptor* field : fields) {
    out << std::string(field->name());
    PrintField(message, *field, out);
  }
  out << YAML::EndMap;
}

}  // namespace

std::string PrintYaml(const Message& message) {
  YAML::Emitter out;
  PrintMessage(message, out);
  return absl::StrCat(out.c_str(), "\n");
}

}  // namespace ladle
