#include "core/formats/tfrecord/example_fields.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/data/shard_fields.h"
#include "core/formats/tfrecord/example.h"
#include "core/formats/tfrecord/example_writer.h"

namespace ladle {
namespace {

absl::Status AddFeature(const Example& example, std::string_view key, ExampleWriter& writer) {
  const Record::Kind kind = example.KindOf(key);
  if (kind == Record::Kind::kFloats) {
    LADLE_ASSIGN_OR_RETURN(const std::vector<float> floats, example.Floats(key));
    writer.AddFloats(key, floats);
  } else if (kind == Record::Kind::kIntegers) {
    LADLE_ASSIGN_OR_RETURN(const Record::Integers integers, example.Int64s(key));
    writer.AddIntegers(key, integers);
  } else {
    LADLE_ASSIGN_OR_RETURN(std::vector<std::string_view> values, example.Strings(key));
    std::vector<std::string> kept(values.size());
    std::ranges::transform(values, kept.begin(), WithoutImage);
    values.assign(kept.begin(), kept.end());
    kind == Record::Kind::kBytes ? writer.AddStrings(key, values) : writer.AddEmpty(key);
  }
  return absl::OkStatus();
}

}  // namespace

std::string FieldsOfExample(std::string_view payload) {
  // Each feature is looked up by its key, which would take long in a record of very many.
  constexpr size_t kMaxFeatures = 1024;
  const absl::StatusOr<Example> example = Example::Parse(payload);
  if (!example.ok()) return "";
  const std::vector<std::string_view> keys = example->Keys();
  if (keys.size() > kMaxFeatures) return "";
  ExampleWriter writer;
  for (const std::string_view key : keys) {
    if (!AddFeature(*example, key, writer).ok()) return "";
  }
  return writer.Finish();
}

}  // namespace ladle
