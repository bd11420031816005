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
#include "ladle/v1/config.pb.h"

namespace ladle {

struct NamedField {
  std::string name;
  // One row, without the elements.
  Field row;
};

// What the batch calls one of a view's ObjectFields().
inline std::string ObjectFieldOf(const v1::Pipeline& spec, const std::string& view,
                                 const std::string& name) {
  return spec.views().empty() ? name : view + "_" + name;
}

// `spec` is resolved, here and below. Under `pad_batch`, the slots of whole masks are one of the
// `padded_axes`, and those past `num_objects` are left for the batch to fill.
std::vector<NamedField> ObjectFields(const v1::Pipeline& spec, Size view);

// Writes one row of each of ObjectFields(), at the matching one of `rows`. Only masks need `drawn`.
absl::Status WriteObjects(const v1::Pipeline& spec, const v1::ObjectDecoder& decoder,
                          std::span<const StoredObject> stored, const DrawnImage& drawn,
                          const Scene& scene, std::span<uint8_t* const> rows);

}  // namespace ladle
