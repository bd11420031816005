#pragma once

#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/codec/png/class_png.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

// Whether the pipeline's masks are uint8, rather than int32. It must be resolved.
bool HasByteMasks(const v1::Pipeline& pipeline);

// For a label version. Without `num_classes`, a pipeline takes it that the classes fit a byte and
// that 255 is none of them.
absl::Status CheckExpectsClasses(const v1::Pipeline& pipeline, int num_classes);

// The class that each value in one dataset's masks stands for in one pipeline. Immutable.
class MaskClasses {
 public:
  static absl::StatusOr<MaskClasses> Create(const v1::Dataset& dataset,
                                            const v1::Pipeline& pipeline);

  // A class in range, or `ignore_label`. The settings are as likely to blame for an error as the
  // record is, so none is a bad record.
  absl::StatusOr<int32_t> Of(const StoredPixel& pixel) const;

 private:
  absl::Status Add(const std::string& key, const std::string& text);
  absl::StatusOr<int32_t> Same(int stored) const;

  int32_t ignore_label_ = 0;
  int num_classes_ = 0;
  // One more than the greatest class.
  int64_t limit_ = 0;
  int offset_ = 0;

  // These are `mask_classes`. A colour's key is 0xRRGGBB.
  bool has_table_ = false;
  bool lists_colours_ = false;
  absl::flat_hash_map<int, int32_t> listed_;
  std::optional<int32_t> other_;
  bool keeps_others_ = true;
};

}  // namespace ladle
