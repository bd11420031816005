#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace ladle {

// Cuts a JSON object whose members are long lists into the items of those lists, as its text comes
// in. A JSON parser needs a whole document and as much memory again, which for COCO is a gigabyte;
// an item takes a few hundred bytes. This follows only strings and brackets, and leaves all else to
// whatever parses the items. Not thread-safe.
class JsonLists {
 public:
  // Called with an empty `item` where a list starts, and then with each of its items. `offset` is
  // the item's place in the document.
  using Visitor =
      std::function<absl::Status(std::string_view list, std::string_view item, uint64_t offset)>;

  explicit JsonLists(Visitor visit) : visit_(std::move(visit)) {}

  // The text may be cut anywhere. Errors name the byte, and end the reading.
  absl::Status Add(std::string_view text);
  // Fails unless the object is complete.
  absl::Status Finish() const;

 private:
  // Each takes the character at `offset_`.
  absl::Status TakeOutsideItems(char letter);
  absl::Status EndItem(std::string_view rest, char letter);
  // How much of `text` lies before the comma or bracket that ends the item.
  size_t ScanItem(std::string_view text);

  enum class Place { kBeforeObject, kInObject, kInList, kAfterObject };

  const Visitor visit_;
  Place place_ = Place::kBeforeObject;
  uint64_t offset_ = 0;
  // The open brackets of the present item, or of a member that is no list.
  int64_t depth_ = 0;
  bool in_string_ = false;
  bool is_escaped_ = false;
  // The last string between the members, which before a list is its key.
  std::string key_;
  // As much of the present item as came with earlier text.
  std::string pending_;
};

}  // namespace ladle
