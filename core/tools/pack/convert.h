// Turns a record of any format into what a packed shard holds.

#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/codec/decoder.h"
#include "core/data/record.h"
#include "core/tools/pack/pack_input.h"
#include "ladle/v1/dataset.pb.h"

namespace ladle {

// How the records' images are to be read.
struct ImageSource {
  const v1::Dataset& spec;
  const ImageSettings& settings;
  std::string_view key;
  bool keep_formats = false;
};

// Checks the record's image. It keeps its bytes unless they need a setting to be read rightly, or
// need turning upright, or, without `keep_formats`, are of a kind that TensorFlow may not decode.
// Under `max_side` it becomes the copy that a server would make.
// The result has neither labels nor other fields. Without a `name` it is named by a hash of
// the image, so that `part` has an identity that survives repacking.
absl::StatusOr<PackedImage> ConvertImage(const Record& record, const ImageSource& source,
                                         std::string_view name);

// The kind that each field is to have in all records. A tf.Example tells integers from floats,
// where text and Python write 1 beside 0.5.
class FieldKinds {
 public:
  // Fails if a field has text here and numbers in another record. Not thread-safe.
  absl::Status Note(const Record& record);
  // As noted, or else as the record has it.
  Record::Kind KindOf(const Record& record, std::string_view key) const;

 private:
  std::map<std::string, Record::Kind, std::less<>> kinds_;
};

// Copies the record's fields to `packed`, but for the label, those that are `packed_otherwise`,
// such as the image, and those that the packer writes itself.
absl::Status CopyOtherFields(const Record& record, std::string_view label_key,
                             std::initializer_list<std::string_view> packed_otherwise,
                             const FieldKinds& kinds, PackedImage& packed);

}  // namespace ladle
