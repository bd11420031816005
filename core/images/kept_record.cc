#include "core/images/kept_record.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/data/record_entry.h"
#include "core/images/pieces.h"

namespace ladle {
namespace {

constexpr size_t kMaxBytes = 256 << 10;

char DigitOf(Record::Kind kind) { return static_cast<char>('0' + static_cast<int>(kind)); }

// False if the field is too large.
bool AddValues(const Record& record, std::string_view key, std::string& kinds,
               std::string& values) {
  if (const auto strings = record.Strings(key); strings.ok()) {
    std::string all;
    for (const std::string_view each : *strings) {
      if (all.size() + each.size() > kMaxBytes) return false;
      pieces::Append(each, all);
    }
    kinds += DigitOf(Record::Kind::kBytes);
    pieces::Append(all, values);
  }
  if (const auto doubles = record.Doubles(key); doubles.ok()) {
    kinds += DigitOf(Record::Kind::kFloats);
    pieces::Append(BytesOfItems(*doubles), values);
  }
  if (const auto integers = record.Int64s(key); integers.ok()) {
    kinds += DigitOf(Record::Kind::kIntegers);
    pieces::Append(BytesOfItems(*integers), values);
  }
  return true;
}

}  // namespace

std::string KeptRecord::Serialize(const Record& record, std::string_view image_key,
                                  std::span<const std::string> aliases) {
  std::vector<std::string_view> keys = record.Keys();
  for (const std::string& alias : aliases) {
    if (record.Has(alias) && std::ranges::count(keys, alias) == 0) keys.push_back(alias);
  }
  std::string serialized;
  for (const std::string_view key : keys) {
    const Kind kind = record.KindOf(key);
    std::string kinds(1, DigitOf(kind));
    std::string values;
    if (key != image_key) {
      if (!AddValues(record, key, kinds, values)) return "";
      // Only the record itself can say what is wrong with a malformed field.
      if (kind == Kind::kNothing ? kinds.size() == 1 : kinds.rfind(kinds[0]) == 0) return "";
    }
    pieces::Append(key, serialized);
    pieces::Append(kinds, serialized);
    pieces::Append(values, serialized);
    if (serialized.size() > kMaxBytes) return "";
  }
  return serialized;
}

void KeptRecord::Assign(std::string_view serialized) {
  fields_.clear();
  while (!serialized.empty()) {
    const Field field = {pieces::Take(serialized), pieces::Take(serialized),
                         pieces::Take(serialized)};
    if (!field.kinds.empty() && field.kinds[0] >= DigitOf(Kind::kNothing) &&
        field.kinds[0] <= DigitOf(Kind::kIntegers)) {
      fields_.push_back(field);
    }
  }
}

const KeptRecord::Field* KeptRecord::Find(std::string_view key) const {
  const auto found = std::ranges::find(fields_, key, &Field::key);
  return found == fields_.end() ? nullptr : &*found;
}

std::vector<std::string_view> KeptRecord::Keys() const {
  std::vector<std::string_view> keys(fields_.size());
  std::ranges::transform(fields_, keys.begin(), &Field::key);
  return keys;
}

Record::Kind KeptRecord::KindOf(std::string_view key) const {
  const Field* field = Find(key);
  return field == nullptr ? Kind::kNothing : static_cast<Kind>(field->kinds[0] - '0');
}

absl::StatusOr<std::string_view> KeptRecord::ValuesAs(std::string_view key, Kind wanted) const {
  const Field* field = Find(key);
  if (field == nullptr) return NoSuchField(key);
  std::string_view values = field->values;
  for (const char digit : field->kinds.substr(1)) {
    const std::string_view piece = pieces::Take(values);
    if (digit == DigitOf(wanted)) return piece;
  }
  return OtherKind(key, KindOf(key), wanted);
}

absl::StatusOr<std::vector<std::string_view>> KeptRecord::Strings(std::string_view key) const {
  LADLE_ASSIGN_OR_RETURN(std::string_view all, ValuesAs(key, Kind::kBytes));
  std::vector<std::string_view> strings;
  while (!all.empty()) strings.push_back(pieces::Take(all));
  return strings;
}

absl::StatusOr<std::vector<double>> KeptRecord::Doubles(std::string_view key) const {
  LADLE_ASSIGN_OR_RETURN(std::string_view all, ValuesAs(key, Kind::kFloats));
  return TakeItems<double>(all);
}

absl::StatusOr<Record::Integers> KeptRecord::Int64s(std::string_view key) const {
  LADLE_ASSIGN_OR_RETURN(std::string_view all, ValuesAs(key, Kind::kIntegers));
  return TakeItems<int64_t, Integers>(all);
}

}  // namespace ladle
