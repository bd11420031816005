#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "core/data/plain_record.h"
#include "core/formats/webdataset/samples.h"
#include "ladle/v1/dataset.pb.h"

namespace ladle {

// What a dataset's settings say about its samples' files.
struct SampleSettings {
  explicit SampleSettings(const v1::Dataset& spec);

  // The image's field, whichever file it comes from. Seek points are kept under this name, so it
  // differs wherever the choice of file could.
  std::string image_key;
  // The first of these that a sample has is its image. If empty, its one image file is.
  std::vector<std::string> image_fields;
  std::string label_key;
  bool passes_over_pickles = false;
};

// A sample as a record. Its fields are its key, its files as their extensions say to read them, and
// the keys of its `json` file. Where such a key is also a file's field, the file has the name, and
// the key is reached as json/KEY.
class SampleRecord final : public Record {
 public:
  static constexpr std::string_view kKeyField = "__key__";

  // Points into the members' content.
  absl::Status Assign(const TarSample& sample, const SampleSettings& settings);

  std::vector<std::string_view> Keys() const override;
  bool Has(std::string_view key) const override { return HolderOf(key) != nullptr; }
  Kind KindOf(std::string_view key) const override;
  absl::StatusOr<std::vector<std::string_view>> Strings(std::string_view key) const override;
  absl::StatusOr<std::vector<double>> Doubles(std::string_view key) const override;
  absl::StatusOr<Integers> Int64s(std::string_view key) const override;

 private:
  absl::Status AddMember(std::string_view field, std::string_view content);
  absl::Status AddJson(std::string_view field, std::string_view text);
  // Null if there is no such field. Changes `key` to the name that the holder knows.
  const PlainRecord* HolderOf(std::string_view& key) const;

  PlainRecord files_;
  PlainRecord json_;
  // The text of those files that hold an integer, which may be a name such as 747.
  PlainRecord digits_;
};

}  // namespace ladle
