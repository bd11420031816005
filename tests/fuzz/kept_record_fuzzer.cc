// The fields that the cache keeps with a copy of an image.

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/images/kept_record.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ladle::KeptRecord record;
  record.Assign({reinterpret_cast<const char*>(data), size});
  // This reads each field as each kind.
  ladle::KeptRecord::Serialize(record, "image", {});
  return 0;
}
