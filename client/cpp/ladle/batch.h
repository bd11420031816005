#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ladle/bytes.h"
#include "ladle/v1/plan.pb.h"

namespace ladle::client {

// One field of a batch, in C order.
struct Array {
  v1::DataType dtype = v1::DATA_TYPE_UNSPECIFIED;
  std::vector<int64_t> shape;
  Bytes bytes;
  // For strings: each element is UTF-8, padded with zeros to this many bytes.
  int text_bytes = 0;
  // Set if the array holds uint8 pixels that the caller asked to finish itself.
  std::optional<v1::Finish> finish;

  // `T` must match `dtype`: uint16_t for the 16-bit floats, uint8_t for bool.
  template <typename T>
  std::span<T> values() {
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  template <typename T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
};

struct Batch {
  int64_t step = 0;
  std::map<std::string, Array> fields;
};

}  // namespace ladle::client
