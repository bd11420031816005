#include "core/formats/tfrecord/example_writer.h"

#include "absl/strings/str_cat.h"
#include "core/base/varint.h"

// example.cc gives the schema.
namespace ladle {
namespace {

constexpr int kBytesList = 1;
constexpr int kFloatList = 2;
constexpr int kInt64List = 3;

// A delimited field that holds `start` and then `more` bytes, without those.
std::string Field(int number, std::string_view start, size_t more = 0) {
  std::string head;
  AppendVarint(number << 3 | 2, head);
  AppendVarint(start.size() + more, head);
  return absl::StrCat(head, start);
}

std::string EntryBefore(std::string_view key, int kind, size_t bytes) {
  const std::string feature = Field(kind, Field(1, "", bytes), bytes);
  return Field(1, Field(1, key) + Field(2, feature, bytes), bytes);
}

}  // namespace

void ExampleWriter::AddBytes(std::string_view key, std::string_view value) {
  absl::StrAppend(&entries_, EntryBefore(key, kBytesList, value.size()), value);
}

void ExampleWriter::AddStrings(std::string_view key, std::span<const std::string_view> values) {
  std::string list;
  for (const std::string_view value : values) list += Field(1, value);
  entries_ += Field(1, Field(1, key) + Field(2, Field(kBytesList, list)));
}

void ExampleWriter::AddFloats(std::string_view key, std::span<const float> values) {
  const std::string_view packed(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  absl::StrAppend(&entries_, EntryBefore(key, kFloatList, packed.size()), packed);
}

void ExampleWriter::AddEmpty(std::string_view key) {
  entries_ += Field(1, Field(1, key) + Field(2, ""));
}

void ExampleWriter::AddIntegers(std::string_view key, std::span<const int64_t> values) {
  std::string packed;
  for (const int64_t value : values) AppendVarint(value, packed);
  absl::StrAppend(&entries_, EntryBefore(key, kInt64List, packed.size()), packed);
}

std::string ExampleWriter::Finish() const { return Field(1, entries_); }

std::string ExampleWriter::FinishBefore(std::string_view key, size_t value_bytes) const {
  return Field(1, entries_ + EntryBefore(key, kBytesList, value_bytes), value_bytes);
}

}  // namespace ladle
