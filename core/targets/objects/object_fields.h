// The fields that `detection` gives each view.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "core/fields/field.h"
#include "core/targets/objects/drawn_image.h"
#include "core/targets/objects/objects.h"

namespace ladle {

struct NamedField {
  std::string name;
  // One row, without the elements.
  Field row;
};

// `detection` is resolved, here and below.
std::vector<NamedField> ObjectFields(const v1::Detection& detection, Size view);

// Writes one row of each of ObjectFields(), at the matching one of `rows`. Only masks need `drawn`.
absl::Status WriteObjects(const v1::Detection& detection, const v1::ObjectDecoder& decoder,
                          std::span<const StoredObject> stored, const DrawnImage& drawn,
                          const Scene& scene, std::span<uint8_t* const> rows);

}  // namespace ladle
