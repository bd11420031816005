#include "core/config/message_reader.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "google/protobuf/descriptor.h"
#include "utf8_validity.h"

namespace ladle {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::EnumValueDescriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;
using Kind = Setting::Kind;

// Of messages. Protobuf could not send one that is nested much deeper.
constexpr int kMaxDepth = 64;

constexpr std::string_view kUnset = "unset";

// What is handed down through the nested settings.
struct Place {
  int depth;
  Blanks blanks;
};

absl::Status ReadNested(const Setting& setting, Place place, Message& message);

std::string UnknownKey(const Descriptor& type, const std::string& key) {
  // A key is often put at the wrong one of these.
  constexpr std::array<std::string_view, 5> kLevels = {"Config", "Dataset", "Pipeline", "Source",
                                                       "View"};
  for (const std::string_view level : kLevels) {
    const Descriptor* other =
        type.file()->pool()->FindMessageTypeByName(absl::StrCat("ladle.v1.", level));
    if (std::ranges::count(kLevels, type.name()) > 0 && other->FindFieldByName(key) != nullptr) {
      return absl::StrCat("unknown key ", Quoted(key), "; it belongs directly in a ",
                          absl::AsciiStrToLower(level));
    }
  }
  std::vector<std::string> names;
  names.reserve(type.field_count());
  for (int i = 0; i < type.field_count(); ++i) names.emplace_back(type.field(i)->name());
  return UnknownName("key", key, names);
}

const FieldDescriptor* FindField(const Descriptor& type, const std::string& key) {
  const FieldDescriptor* field = type.FindFieldByName(key);
  return field != nullptr ? field : type.FindFieldByCamelcaseName(key);
}

absl::StatusOr<const EnumValueDescriptor*> ReadEnum(const Setting& setting,
                                                    const FieldDescriptor& field) {
  LADLE_ASSIGN_OR_RETURN(const std::string text, setting.As<std::string>());
  std::vector<std::string> names;
  for (int i = 0; i < field.enum_type()->value_count(); ++i) {
    const EnumValueDescriptor* value = field.enum_type()->value(i);
    const std::string name = ShortName(*value);
    if (text == value->name() || SameName(text, name)) return value;
    if (name != "unspecified") names.push_back(name);
  }
  return setting.Error(UnknownName("value", text, names));
}

// An empty list of these is a choice, or is refused later as missing. Of anything else, it would
// quietly become the default.
bool MayBeEmptyList(const FieldDescriptor& field) {
  constexpr std::array<std::string_view, 8> kNames = {
      "transforms", "batch_transforms", "features",   "exclude_ops",
      "shape",      "sources",          "input_path", "steps"};
  return std::ranges::count(kNames, field.name()) > 0;
}

// Whether the setting says nothing where the field needs something. An op needs no arguments, and
// `optional` text, which protobuf puts in a oneof of its own, can tell "" from its default.
bool IsBlank(const Setting& setting, const FieldDescriptor& field) {
  if (setting.kind == Kind::kNothing) return field.real_containing_oneof() == nullptr;
  if (setting.kind == Kind::kList) {
    return setting.children.empty() && field.is_repeated() && !MayBeEmptyList(field);
  }
  // In a condition, "" stands for a record without a value.
  if (field.containing_type()->name() == "Condition") return false;
  return setting.kind == Kind::kText && setting.text.empty() && field.containing_oneof() == nullptr;
}

absl::Status BlankError(const Setting& setting, const FieldDescriptor& field) {
  const bool is_entry = !setting.name.empty() && field.containing_type()->map_key() == nullptr;
  const bool takes_pairs = field.message_type() != nullptr && !field.is_repeated();
  return setting.Error(absl::StrCat(
      "has no value; give it one", takes_pairs ? " (`{}` takes every default)" : "",
      ", or remove it",
      is_entry ? absl::StrCat("; `unset: [", field.name(), "]` clears an inherited one") : ""));
}

// Sets a singular field, or appends to a repeated one.
absl::Status ReadValue(const Setting& setting, Place place, Message& message,
                       const FieldDescriptor& field) {
  if (setting.kind != Kind::kList && IsBlank(setting, field)) return BlankError(setting, field);
  const Reflection& access = *message.GetReflection();
  const auto store = [&]<typename T>(absl::StatusOr<T> value,
                                     void (Reflection::*set)(Message*, const FieldDescriptor*, T)
                                         const,
                                     decltype(set) add) {
    if (value.ok()) (access.*(field.is_repeated() ? add : set))(&message, &field, *value);
    return value.status();
  };
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ReadNested(setting, {place.depth + 1, place.blanks},
                        field.is_repeated() ? *access.AddMessage(&message, &field)
                                            : *access.MutableMessage(&message, &field));
    case FieldDescriptor::CPPTYPE_INT32:
      return store(setting.As<int32_t>(), &Reflection::SetInt32, &Reflection::AddInt32);
    case FieldDescriptor::CPPTYPE_INT64:
      return store(setting.As<int64_t>(), &Reflection::SetInt64, &Reflection::AddInt64);
    case FieldDescriptor::CPPTYPE_UINT64:
      return store(setting.As<uint64_t>(), &Reflection::SetUInt64, &Reflection::AddUInt64);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return store(setting.As<double>(), &Reflection::SetDouble, &Reflection::AddDouble);
    case FieldDescriptor::CPPTYPE_BOOL:
      return store(setting.As<bool>(), &Reflection::SetBool, &Reflection::AddBool);
    case FieldDescriptor::CPPTYPE_ENUM:
      return store(ReadEnum(setting, field), &Reflection::SetEnum, &Reflection::AddEnum);
    case FieldDescriptor::CPPTYPE_STRING: {
      LADLE_ASSIGN_OR_RETURN(const std::string text, setting.As<std::string>());
      field.is_repeated() ? access.AddString(&message, &field, text)
                          : access.SetString(&message, &field, text);
      return absl::OkStatus();
    }
    default:
      return absl::InternalError(absl::StrCat(field.full_name(), " has no YAML form"));
  }
}

absl::Status ReadList(const Setting& setting, Place place, Message& message,
                      const FieldDescriptor& field) {
  const std::vector<const Setting*> items = setting.Items();
  // Protobuf cannot tell an empty list from an absent one, but a source with `transforms: []`
  // must not inherit the pipeline's.
  if (items.empty() && field.full_name() == "ladle.v1.Source.transforms") {
    Message& op = *message.GetReflection()->AddMessage(&message, &field);
    op.GetReflection()->MutableMessage(&op, op.GetDescriptor()->FindFieldByName("identity"));
  }
  for (const Setting* item : items) LADLE_RETURN_IF_ERROR(ReadValue(*item, place, message, field));
  return absl::OkStatus();
}

absl::Status CheckPairs(const Setting& setting) {
  if (setting.kind != Kind::kSection && setting.kind != Kind::kNothing) {
    return setting.Expected("`key: value` pairs");
  }
  for (const auto& entry : setting.children) {
    if (!entry->fault.empty()) return entry->NameError(entry->fault);
  }
  return absl::OkStatus();
}

// Every map in the schema is by name.
absl::Status ReadMap(const Setting& setting, Place place, Message& message,
                     const FieldDescriptor& field) {
  LADLE_RETURN_IF_ERROR(CheckPairs(setting));
  const Descriptor& type = *field.message_type();
  for (const auto& entry : setting.children) {
    if (!utf8_range::IsStructurallyValid(entry->name)) {
      return entry->NameError(absl::StrCat("expected UTF-8 text, found ", Quoted(entry->name)));
    }
    Message& pair = *message.GetReflection()->AddMessage(&message, &field);
    pair.GetReflection()->SetString(&pair, type.map_key(), entry->name);
    LADLE_RETURN_IF_ERROR(ReadValue(*entry, place, pair, *type.map_value()));
  }
  return absl::OkStatus();
}

absl::Status ReadEntry(const Setting& entry, Place place, Message& message) {
  const Reflection& access = *message.GetReflection();
  const FieldDescriptor* field = FindField(*message.GetDescriptor(), entry.name);
  if (field == nullptr) return entry.NameError(UnknownKey(*message.GetDescriptor(), entry.name));
  const auto* oneof = field->real_containing_oneof();
  if (oneof != nullptr && access.HasOneof(message, oneof)) {
    return entry.NameError(absl::StrCat(field->name(), " and ",
                                        access.GetOneofFieldDescriptor(message, oneof)->name(),
                                        " are in one entry; start each with its own dash"));
  }
  access.ClearField(&message, field);
  if (IsBlank(entry, *field)) {
    const bool is_default = place.blanks == Blanks::kAreDefaults && !entry.IsLeftEmpty();
    return is_default ? absl::OkStatus() : BlankError(entry, *field);
  }
  if (field->is_map()) return ReadMap(entry, place, message, *field);
  if (field->is_repeated()) return ReadList(entry, place, message, *field);
  return ReadValue(entry, place, message, *field);
}

absl::Status Unset(const Setting& names, Message& message) {
  for (const Setting* item : names.Items()) {
    LADLE_ASSIGN_OR_RETURN(const std::string name, item->As<std::string>());
    const FieldDescriptor* field = FindField(*message.GetDescriptor(), name);
    if (field == nullptr) return item->Error(UnknownKey(*message.GetDescriptor(), name));
    message.GetReflection()->ClearField(&message, field);
  }
  return absl::OkStatus();
}

absl::Status ReadNested(const Setting& setting, Place place, Message& message) {
  if (place.depth > kMaxDepth) {
    return Invalid(setting.origin, ":", setting.line, ": nested over ", kMaxDepth, " deep");
  }
  const Descriptor& type = *message.GetDescriptor();
  // An op without arguments may be written as its bare name.
  if (setting.kind == Kind::kText && type.FindOneofByName("op") != nullptr) {
    const FieldDescriptor* op = FindField(type, setting.text);
    if (op == nullptr) return setting.Error(UnknownKey(type, setting.text));
    message.GetReflection()->MutableMessage(&message, op);
    return absl::OkStatus();
  }
  if (setting.kind == Kind::kText && type.name() == "Feature") {
    return ReadValue(setting, place, message, *type.FindFieldByName("key"));
  }
  if (setting.kind == Kind::kText && type.name() == "TimmRandAugment") {
    return ReadValue(setting, place, message, *type.FindFieldByName("config"));
  }
  // A condition may be written as just what the field is to hold.
  if (type.name() == "Condition" && setting.kind != Kind::kSection) {
    return ReadList(setting, place, message, *type.FindFieldByName("is"));
  }
  if (setting.kind == Kind::kList && (type.field_count() == 1 || type.name() == "RandomChoice") &&
      type.field(0)->is_repeated()) {
    return ReadList(setting, place, message, *type.field(0));
  }
  // Policies are published as (op, probability, level).
  if (setting.kind == Kind::kList && type.name() == "PolicyStep" &&
      std::ssize(setting.children) == type.field_count()) {
    for (int i = 0; i < type.field_count(); ++i) {
      LADLE_RETURN_IF_ERROR(ReadValue(*setting.children[i], place, message, *type.field(i)));
    }
    return absl::OkStatus();
  }
  LADLE_RETURN_IF_ERROR(CheckPairs(setting));
  const Setting* unset = nullptr;
  for (const auto& entry : setting.children) {
    if (entry->name == kUnset) {
      unset = entry.get();
    } else {
      LADLE_RETURN_IF_ERROR(ReadEntry(*entry, place, message));
    }
  }
  // This comes last, so that it also clears what `<<` brings in.
  return unset == nullptr ? absl::OkStatus() : Unset(*unset, message);
}

}  // namespace

absl::Status ReadMessage(const Setting& setting, Message& message, Blanks blanks) {
  return ReadNested(setting, {0, blanks}, message);
}

std::string ShortName(const EnumValueDescriptor& value) {
  // The prefix is the type's name with an underscore after each word.
  const std::string_view type = value.type()->name();
  const size_t prefix = type.size() + std::ranges::count_if(type, absl::ascii_isupper);
  return absl::AsciiStrToLower(value.name().substr(prefix));
}

}  // namespace ladle
