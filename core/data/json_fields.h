#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "core/data/plain_record.h"

namespace ladle {

// Adds the values of a JSON object to `record`. The keys of nested objects are joined by slashes,
// as TFDS joins them, and lists are flattened: {"a": [{"b": 1}, {"b": 2}]} gives `a/b` the values 1
// and 2. True and false are 1 and 0, and null is no value. Errors are bad records.
absl::Status AddJsonFields(std::string_view json, PlainRecord& record);

// Likewise, but the NaN and Infinity that Python writes count as null.
absl::Status AddPythonJsonFields(std::string_view json, PlainRecord& record);

}  // namespace ladle
