#include "core/labels/record_names.h"

#include "absl/strings/strip.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

std::string_view TextOf(const Record& record, std::string_view key) {
  if (key.empty() || record.KindOf(key) != Record::Kind::kBytes) return "";
  return record.Bytes(key).value_or("");
}

}  // namespace

RecordNames::RecordNames(const Dataset& dataset)
    : key_(dataset.reader->declarations().identity_key),
      // As WebDataset, Hugging Face, TensorFlow's models and TFDS have them.
      other_keys_{"__key__", dataset.schema.image_key + "/path", "image/filename", "file_name"} {
  const std::string& pattern = dataset.spec.image_path();
  folder_ = pattern.substr(0, pattern.rfind('/', pattern.find('{')) + 1);
  if (folder_.starts_with("~/")) folder_ = ResolvePath("", folder_);
}

std::string_view RecordNames::Of(const Record& record) const {
  return absl::StripPrefix(TextOf(record, key_), folder_);
}

std::string_view RecordNames::AnyOf(const Record& record) const {
  std::string_view name = Of(record);
  for (const std::string& key : other_keys_) {
    if (name.empty()) name = TextOf(record, key);
  }
  return name;
}

}  // namespace ladle
