// A shard's *fields* are a copy of its records with the images cut short, which is about a
// thousandth of its size. Selections and class names are found in that copy, so a shard that is
// costly to read is read once, whatever is asked of it later.

#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/data/record_entry.h"

namespace ladle {

// Makes a record's part of the copy from its stored bytes, in a form of the format's own. Empty if
// the record is not sound, so that a scan reads the record itself and reports what is wrong.
using FieldsOfRecord = std::function<std::string(const RecordEntry&, std::string_view stored)>;

// The start and the digest of a value that is long and plainly no text, and all of any other.
std::string WithoutImage(std::string_view value);
// The same for a value as for what WithoutImage() leaves of it. Label versions store these.
uint64_t DigestOfValue(std::string_view value);

// Makes the copy from a shard's bytes as they go by.
class FieldGatherer {
 public:
  // `fields_of` must outlive the gatherer.
  FieldGatherer(const FieldsOfRecord& fields_of, size_t framing_bytes)
      : fields_of_(fields_of), framing_bytes_(framing_bytes) {}

  // `entries` are all that are known so far. After a gap in the bytes, no more are taken.
  void Feed(uint64_t offset, std::string_view bytes, std::span<const RecordEntry> entries);
  // How far the bytes have come without a gap.
  uint64_t end() const { return start_ + window_.size(); }
  std::string Finish(std::span<const RecordEntry> entries);

 private:
  const FieldsOfRecord& fields_of_;
  const size_t framing_bytes_;
  // The bytes from `start_` on, among which the next record may begin.
  uint64_t start_ = 0;
  std::string window_;
  std::vector<uint32_t> sizes_;
  std::string parts_;
};

// Each record's part of what Finish() gave. Nothing unless that is of `count` records.
std::optional<std::vector<std::string_view>> SplitFields(std::string_view fields, size_t count);

}  // namespace ladle
