#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "core/labels/prediction.h"

namespace ladle {

// A class and a probability as they are stored: the class plus 1 in two or four bytes, then a
// float32, both little-endian. So zeros stand for no label.
struct PairFormat {
  static PairFormat For(int num_classes) { return {num_classes <= UINT16_MAX ? 2U : 4U}; }

  size_t class_bytes;

  size_t bytes() const { return class_bytes + sizeof(float); }

  TopLabel Load(const char* stored) const {
    // A class in two bytes has the float after it, so four can always be read.
    uint32_t label = 0;
    float confidence = 0;
    std::memcpy(&label, stored, sizeof label);
    std::memcpy(&confidence, stored + class_bytes, sizeof confidence);
    return {static_cast<int>((class_bytes == 2 ? label & UINT16_MAX : label) - 1), confidence};
  }

  void Store(TopLabel pair, char* stored) const {
    const uint32_t label = pair.label + 1U;
    std::memcpy(stored, &label, sizeof label);
    std::memcpy(stored + class_bytes, &pair.confidence, sizeof pair.confidence);
  }
};

// The top label of every record of a dataset: all that a selection looks at.
struct TopLabels {
  static TopLabels Blank(PairFormat format, int64_t num_records) {
    return {format, std::string(num_records * format.bytes(), '\0')};
  }

  PairFormat format;
  std::string bytes;

  int64_t size() const { return static_cast<int64_t>(bytes.size() / format.bytes()); }
  TopLabel operator[](int64_t record) const { return format.Load(&bytes[record * format.bytes()]); }
  void Set(int64_t record, TopLabel top) { format.Store(top, &bytes[record * format.bytes()]); }
};

}  // namespace ladle
