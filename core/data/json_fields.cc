#include "core/data/json_fields.h"

#include <simdjson.h>

#include "absl/strings/strip.h"
#include "core/base/status.h"

namespace ladle {
namespace {

using simdjson::dom::element_type;

// For each value, a record compares the key with those of its fields one by one.
constexpr size_t kMaxFields = 4096;
constexpr size_t kMaxKeyBytes = 1024;
constexpr size_t kMaxDepth = 64;
// A thread keeps its parser's memory for documents up to this size.
constexpr size_t kKeptParserBytes = 64 << 10;

class Flattener {
 public:
  explicit Flattener(PlainRecord& record) : record_(record) {}

  absl::Status AddMembers(simdjson::dom::object object, const std::string& prefix) {
    for (const auto [name, value] : object) {
      const std::string key = absl::StrCat(prefix, name);
      if (key.size() > kMaxKeyBytes) {
        return BadRecord(absl::StrCat("the JSON's key ", Quoted(key), " has more than ",
                                      kMaxKeyBytes, " bytes"));
      }
      const bool is_new = !record_.Has(key);
      LADLE_RETURN_IF_ERROR(Add(key, value));
      // A null or a nested object makes no field of its own, however often its key comes.
      if (is_new && record_.Has(key) && ++fields_ > kMaxFields) {
        return BadRecord(absl::StrCat("the JSON has more than ", kMaxFields, " different keys"));
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Add(const std::string& key, simdjson::dom::element value) {
    switch (value.type()) {
      case element_type::OBJECT:
        return AddMembers(value.get_object().value_unsafe(), key + "/");
      case element_type::ARRAY: {
        const simdjson::dom::array items = value.get_array().value_unsafe();
        if (items.size() == 0) record_.AddField(key);
        for (const simdjson::dom::element item : items) LADLE_RETURN_IF_ERROR(Add(key, item));
        break;
      }
      case element_type::STRING:
        record_.AddBytes(key, record_.Keep(value.get_string().value_unsafe()));
        break;
      case element_type::INT64:
        record_.AddInteger(key, value.get_int64().value_unsafe());
        break;
      case element_type::BOOL:
        record_.AddInteger(key, value.get_bool().value_unsafe() ? 1 : 0);
        break;
      case element_type::UINT64:
      case element_type::DOUBLE:
        record_.AddFloat(key, value.get_double().value_unsafe());
        break;
      default:
        break;
    }
    return absl::OkStatus();
  }

  PlainRecord& record_;
  size_t fields_ = 0;
};

// Python writes NaN and Infinity, which JSON does not have. They become null.
std::string WithoutNonNumbers(std::string_view json) {
  std::string mended;
  for (bool in_string = false; !json.empty();) {
    if (!in_string &&
        (absl::ConsumePrefix(&json, "NaN") || absl::ConsumePrefix(&json, "Infinity") ||
         absl::ConsumePrefix(&json, "-Infinity"))) {
      mended += "null";
      continue;
    }
    in_string ^= json[0] == '"';
    const std::string_view next = json.substr(0, json[0] == '\\' ? 2 : 1);
    mended += next;
    json.remove_prefix(next.size());
  }
  return mended;
}

}  // namespace

absl::Status AddJsonFields(std::string_view json, PlainRecord& record) {
  thread_local simdjson::dom::parser kept;
  simdjson::dom::parser large;
  simdjson::dom::parser& parser = json.size() <= kKeptParserBytes ? kept : large;
  simdjson::dom::object object;
  simdjson::error_code error = simdjson::SUCCESS;
  if (parser.capacity() == 0) {
    error = parser.allocate(std::max(json.size(), kKeptParserBytes), kMaxDepth);
  }
  if (error == simdjson::SUCCESS) error = parser.parse(json.data(), json.size()).get(object);
  if (error == simdjson::MEMALLOC) return OutOfMemory();
  if (error != simdjson::SUCCESS) {
    return BadRecord(absl::StrCat(Quoted(json), " is no JSON object: ", error_message(error)));
  }
  return Flattener(record).AddMembers(object, "");
}

absl::Status AddPythonJsonFields(std::string_view json, PlainRecord& record) {
  // A document that does not parse has added nothing.
  absl::Status status = AddJsonFields(json, record);
  if (!IsBadRecord(status)) return status;
  const std::string mended = WithoutNonNumbers(json);
  return mended == json ? status : AddJsonFields(mended, record);
}

}  // namespace ladle
