#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/annotations/label_map.h"
#include "core/records/dataset.h"

namespace ladle {

inline constexpr std::string_view kBoxKeyPrefix = "image/object/bbox/";

// What a dataset holds besides images, learnt once when it is opened. Immutable.
struct Annotations {
  // Relative paths start at `base`.
  static absl::StatusOr<std::shared_ptr<const Annotations>> Open(const Dataset& dataset,
                                                                 const std::filesystem::path& base);

  // What decides the objects besides the records' bytes, for the plan.
  std::map<std::string, std::string> DecoderSettings(const v1::ObjectDecoder& decoder) const;

  // As the record with the most values for it has it.
  struct Feature {
    Example::Kind kind = Example::Kind::kNothing;
    int64_t count = 0;
    // Of all the values of a bytes feature.
    int64_t bytes = 0;
    // Whether another of the first records has fewer values, but some.
    bool varies = false;
  };
  // Those of the first records.
  std::map<std::string, Feature, std::less<>> features;
  bool has_boxes() const { return features.contains(std::string(kBoxKeyPrefix) + "ymin"); }

  std::optional<LabelMap> label_map;
};

}  // namespace ladle
