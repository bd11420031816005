#include "core/config/yaml.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <set>
#include <sstream>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "google/protobuf/descriptor.h"
#include "utf8_validity.h"
#include "yaml-cpp/eventhandler.h"
#include "yaml-cpp/yaml.h"

namespace ladle {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::EnumValueDescriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// Aliases let a short text stand for an endless or enormous one.
constexpr int kMaxDepth = 64;
constexpr int kMaxValues = 500'000;
constexpr size_t kMaxValueBytes = 64 << 20;

struct Entry {
  YAML::Node key;
  YAML::Node value;
};

std::string Shown(const YAML::Node& node) {
  if (node.IsScalar()) return Quoted(node.Scalar());
  if (node.IsNull()) return "nothing";
  return node.IsMap() ? "a map" : "a list";
}

// Also takes 1e6 and 64.0, which people write for whole numbers.
template <typename Integer>
bool ParseInteger(const std::string& text, Integer& value) {
  if (absl::SimpleAtoi(text, &value)) return true;
  double real = 0;
  if (!absl::SimpleAtod(text, &real) || real != std::floor(real) || std::abs(real) > 0x1p53 ||
      real < static_cast<double>(std::numeric_limits<Integer>::min()) ||
      real > static_cast<double>(std::numeric_limits<Integer>::max())) {
    return false;
  }
  value = static_cast<Integer>(real);
  return true;
}

const FieldDescriptor* FindField(const Descriptor& type, const std::string& key) {
  const FieldDescriptor* field = type.FindFieldByName(key);
  return field != nullptr ? field : type.FindFieldByCamelcaseName(key);
}

std::string UnknownKey(const Descriptor& type, const std::string& key) {
  for (int i = 0; i < type.file()->message_type_count(); ++i) {
    const Descriptor& other = *type.file()->message_type(i);
    if (type.file()->FindMessageTypeByName("Config") != nullptr &&
        other.FindFieldByName(key) != nullptr) {
      return absl::StrCat("unknown key ", Quoted(key), "; it belongs directly in a ",
                          absl::AsciiStrToLower(other.name()));
    }
  }
  std::vector<std::string> names;
  names.reserve(type.field_count());
  for (int i = 0; i < type.field_count(); ++i) names.emplace_back(type.field(i)->name());
  return UnknownName("key", key, names);
}

// YAML::Load() would silently drop it, and YAML::LoadAll() never returns from a stray comma.
std::optional<int> LineOfSecondDocument(const std::string& text) {
  struct Watcher : YAML::EventHandler {
    using Mark = const YAML::Mark&;
    using Text = const std::string&;
    using Style = YAML::EmitterStyle::value;
    void OnDocumentStart(Mark mark) override { line = mark.line; }
    void OnDocumentEnd() override {}
    void OnNull(Mark, YAML::anchor_t) override {}
    void OnAlias(Mark, YAML::anchor_t) override {}
    void OnScalar(Mark, Text, YAML::anchor_t, Text) override { has_content = true; }
    void OnSequenceStart(Mark, Text, YAML::anchor_t, Style) override {}
    void OnSequenceEnd() override {}
    void OnMapStart(Mark, Text, YAML::anchor_t, Style) override {}
    void OnMapEnd() override {}
    int line = 0;
    bool has_content = false;
  };
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  Watcher first, second, third;
  parser.HandleNextDocument(first);
  parser.HandleNextDocument(second);
  // A closing `---` starts an empty document, which does no harm.
  if (second.has_content || parser.HandleNextDocument(third)) return second.line;
  return std::nullopt;
}

// Walks one document beside the message's descriptor.
class Reader {
 public:
  explicit Reader(std::string_view origin) : origin_(origin) {}

  absl::Status ReadMessage(const YAML::Node& node, const std::string& path, int depth,
                           Message& message) {
    const Descriptor& type = *message.GetDescriptor();
    // An op without arguments may be written as its bare name.
    if (node.IsScalar() && type.FindOneofByName("op") != nullptr) {
      return ReadEntry({node, YAML::Node()}, path, depth, message);
    }
    if (node.IsSequence() && type.field_count() == 1 && type.field(0)->is_repeated()) {
      return ReadList(node, absl::StrCat(path, ".", type.field(0)->name()), depth, message,
                      *type.field(0));
    }
    // Policies are published as (op, probability, level).
    if (node.IsSequence() && type.name() == "PolicyStep" && node.size() == type.field_count()) {
      for (int i = 0; i < type.field_count(); ++i) {
        LADLE_RETURN_IF_ERROR(ReadValue(node[i], path, depth, message, *type.field(i)));
      }
      return absl::OkStatus();
    }
    LADLE_ASSIGN_OR_RETURN(const std::vector<Entry> entries, Entries(node, path, depth));
    for (const Entry& entry : entries)
      LADLE_RETURN_IF_ERROR(ReadEntry(entry, path, depth, message));
    return absl::OkStatus();
  }

 private:
  absl::Status Error(const YAML::Node& node, std::string_view path, std::string_view cause) const {
    return Invalid(origin_, ":", node.Mark().line + 1, ": ", path, path.empty() ? "" : ": ", cause);
  }

  absl::Status Count(const YAML::Node& node, std::string_view path, int depth) {
    if (depth > kMaxDepth) return Error(node, "", absl::StrCat("nested over ", kMaxDepth, " deep"));
    if (node.IsScalar()) value_bytes_ += node.Scalar().size();
    if (++values_ > kMaxValues || value_bytes_ > kMaxValueBytes) {
      return Error(node, path,
                   absl::StrCat("more than ", kMaxValues, " values or ", kMaxValueBytes >> 20,
                                " MiB once aliases are expanded"));
    }
    return absl::OkStatus();
  }

  // A map's entries, followed by those that it inherits through `<<`.
  absl::StatusOr<std::vector<Entry>> Entries(const YAML::Node& node, const std::string& path,
                                             int depth) {
    LADLE_RETURN_IF_ERROR(Count(node, path, depth));
    if (!node.IsMap() && !node.IsNull()) {
      return Error(node, path, absl::StrCat("expected `key: value` pairs, found ", Shown(node)));
    }
    std::vector<Entry> entries;
    std::vector<YAML::Node> parents;
    std::set<std::string> keys;
    for (const auto& item : node) {
      LADLE_RETURN_IF_ERROR(Count(item.first, path, depth));
      const std::string& key = item.first.Scalar();
      if (key == "<<") {
        for (const YAML::Node& parent : Items(item.second)) parents.push_back(parent);
      } else if (keys.insert(key).second) {
        entries.push_back({item.first, item.second});
      } else {
        return Error(item.first, path, absl::StrCat(Quoted(key), " is given twice"));
      }
    }
    for (const YAML::Node& parent : parents) {
      LADLE_ASSIGN_OR_RETURN(const std::vector<Entry> inherited, Entries(parent, path, depth + 1));
      for (const Entry& entry : inherited) {
        if (keys.insert(entry.key.Scalar()).second) entries.push_back(entry);
      }
    }
    return entries;
  }

  // A single value stands for a list of one.
  static std::vector<YAML::Node> Items(const YAML::Node& node) {
    if (node.IsSequence()) return {node.begin(), node.end()};
    return {node};
  }

  absl::Status ReadEntry(const Entry& entry, const std::string& parent, int depth,
                         Message& message) {
    const Reflection& access = *message.GetReflection();
    const FieldDescriptor* field = FindField(*message.GetDescriptor(), entry.key.Scalar());
    if (field == nullptr) {
      return Error(entry.key, parent, UnknownKey(*message.GetDescriptor(), entry.key.Scalar()));
    }
    if (const auto* oneof = field->real_containing_oneof();
        oneof != nullptr && access.HasOneof(message, oneof)) {
      return Error(entry.key, parent,
                   absl::StrCat(field->name(), " and ",
                                access.GetOneofFieldDescriptor(message, oneof)->name(),
                                " are in one entry; start each with its own dash"));
    }
    const std::string path = absl::StrCat(parent, parent.empty() ? "" : ".", field->name());
    access.ClearField(&message, field);
    if (entry.value.IsNull() && field->real_containing_oneof() == nullptr) return absl::OkStatus();
    if (field->is_map()) return ReadMap(entry.value, path, depth, message, *field);
    if (field->is_repeated()) return ReadList(entry.value, path, depth, message, *field);
    return ReadValue(entry.value, path, depth, message, *field);
  }

  absl::Status ReadMap(const YAML::Node& node, const std::string& path, int depth, Message& message,
                       const FieldDescriptor& field) {
    LADLE_ASSIGN_OR_RETURN(const std::vector<Entry> entries, Entries(node, path, depth));
    const Descriptor& type = *field.message_type();
    for (const Entry& entry : entries) {
      Message& pair = *message.GetReflection()->AddMessage(&message, &field);
      LADLE_RETURN_IF_ERROR(ReadValue(entry.key, path, depth, pair, *type.map_key()));
      LADLE_RETURN_IF_ERROR(ReadValue(entry.value, absl::StrCat(path, ".", entry.key.Scalar()),
                                      depth, pair, *type.map_value()));
    }
    return absl::OkStatus();
  }

  absl::Status ReadList(const YAML::Node& node, const std::string& path, int depth,
                        Message& message, const FieldDescriptor& field) {
    std::vector<YAML::Node> items = Items(node);
    // Protobuf cannot tell an empty list from an absent one, but a source with `transforms: []`
    // must not inherit the pipeline's.
    if (items.empty() && field.full_name() == "ladle.v1.Source.transforms") {
      items.emplace_back("identity");
    }
    for (size_t i = 0; i < items.size(); ++i) {
      LADLE_RETURN_IF_ERROR(
          ReadValue(items[i], absl::StrCat(path, "[", i, "]"), depth, message, field));
    }
    return absl::OkStatus();
  }

  // Sets a singular field, or appends to a repeated one.
  absl::Status ReadValue(const YAML::Node& node, const std::string& path, int depth,
                         Message& message, const FieldDescriptor& field) {
    const Reflection& access = *message.GetReflection();
    LADLE_RETURN_IF_ERROR(Count(node, path, depth));
    if (field.cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
      return ReadMessage(node, path, depth + 1,
                         field.is_repeated() ? *access.AddMessage(&message, &field)
                                             : *access.MutableMessage(&message, &field));
    }
    const auto expected = [&](std::string_view what) {
      return Error(node, path, absl::StrCat("expected ", what, ", found ", Shown(node)));
    };
    if (!node.IsScalar()) return expected("one value");
    const std::string& text = node.Scalar();
    const auto store = [&](auto set, auto add, auto value) {
      (access.*(field.is_repeated() ? add : set))(&message, &field, value);
      return absl::OkStatus();
    };
    const auto store_integer = [&]<typename Integer>(auto set, auto add, Integer value) {
      if (ParseInteger(text, value)) return store(set, add, value);
      return expected(absl::StrCat("a whole number from ", std::numeric_limits<Integer>::min(),
                                   " to ", std::numeric_limits<Integer>::max()));
    };
    switch (field.cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT32:
        return store_integer(&Reflection::SetInt32, &Reflection::AddInt32, int32_t{});
      case FieldDescriptor::CPPTYPE_INT64:
        return store_integer(&Reflection::SetInt64, &Reflection::AddInt64, int64_t{});
      case FieldDescriptor::CPPTYPE_UINT64:
        return store_integer(&Reflection::SetUInt64, &Reflection::AddUInt64, uint64_t{});
      case FieldDescriptor::CPPTYPE_DOUBLE: {
        double value = 0;
        if (!absl::SimpleAtod(text, &value)) return expected("a number such as 0.5");
        return store(&Reflection::SetDouble, &Reflection::AddDouble, value);
      }
      case FieldDescriptor::CPPTYPE_BOOL: {
        bool value = false;
        if (!YAML::convert<bool>::decode(node, value)) return expected("true or false");
        return store(&Reflection::SetBool, &Reflection::AddBool, value);
      }
      case FieldDescriptor::CPPTYPE_ENUM: {
        std::vector<std::string> names;
        for (int i = 0; i < field.enum_type()->value_count(); ++i) {
          const EnumValueDescriptor* value = field.enum_type()->value(i);
          const std::string name = ShortName(*value);
          if (text == value->name() || SameName(text, name)) {
            return store(&Reflection::SetEnum, &Reflection::AddEnum, value);
          }
          if (name != "unspecified") names.push_back(name);
        }
        return Error(node, path, UnknownName("value", text, names));
      }
      case FieldDescriptor::CPPTYPE_STRING:
        if (!utf8_range::IsStructurallyValid(text)) return expected("UTF-8 text");
        field.is_repeated() ? access.AddString(&message, &field, text)
                            : access.SetString(&message, &field, text);
        return absl::OkStatus();
      default:
        return absl::InternalError(absl::StrCat(field.full_name(), " has no YAML form"));
    }
  }

  std::string_view origin_;
  int values_ = 0;
  size_t value_bytes_ = 0;
};

}  // namespace

std::string ShortName(const EnumValueDescriptor& value) {
  // The prefix is the type's name with an underscore after each word.
  const std::string_view type = value.type()->name();
  const size_t prefix = type.size() + std::ranges::count_if(type, absl::ascii_isupper);
  return absl::AsciiStrToLower(value.name().substr(prefix));
}

absl::Status ParseYaml(const std::string& text, std::string_view origin, Message& message) {
  try {
    if (const std::optional<int> line = LineOfSecondDocument(text)) {
      return Invalid(origin, ":", *line + 1, ": text after the end of the YAML document");
    }
    return Reader(origin).ReadMessage(YAML::Load(text), "", 0, message);
  } catch (const YAML::Exception& error) {
    const std::vector<std::string_view> lines = absl::StrSplit(text, '\n');
    const std::string_view line = lines[std::clamp<int>(error.mark.line, 0, lines.size() - 1)];
    return Invalid(origin, ":", error.mark.line + 1, ": not valid YAML: ", error.msg, ", at ",
                   Quoted(line), line.starts_with('\t') ? "; indent with spaces, not tabs" : "");
  }
}

}  // namespace ladle
