// Where a sample's mask comes from. How it then follows the ops is in mask_follower.h.

#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/codec/png/class_png.h"
#include "core/codec/scratch.h"
#include "core/targets/segmentation/mask_classes.h"
#include "core/targets/target.h"
#include "ladle/v1/plan.pb.h"

namespace ladle {

// The field in which the dataset's records hold their masks, or else the remedy. Empty with
// `mask_path`.
absl::StatusOr<std::string> MaskKeyOf(const Dataset& dataset);

// For the commands that have no pipeline to go by: whether the settings say where the masks are, or
// the records have a PNG in such a field and no class.
bool IsForSegmentation(const Dataset& dataset);

// Notes what decides the classes in the dataset's masks, besides its records.
void NoteMaskSettings(const Dataset& dataset, v1::DataFingerprint& fingerprint);

// A mask as it is stored, and which way up it is.
struct EncodedMask {
  std::string_view png;
  Size size;
  // The EXIF orientation that turns it to lie on the image.
  int orientation = 1;
};

// The mask of the record, whose image is served with the size `image`. Fails unless the two fit
// each other. The bytes last as long as `buffer` and `record` do. Errors need MaskPlace() before
// them.
absl::StatusOr<EncodedMask> FindMask(const Dataset& dataset, const std::string& key, int64_t index,
                                     const Record& record, Size image, ReadBuffer& buffer);
std::string MaskPlace(const Dataset& dataset, const std::string& key, int64_t index);

// The masks that one dataset brings, as classes of one pipeline. Thread-safe.
class StoredMasks {
 public:
  // One thread's memory.
  struct Workspace {
    ReadBuffer file;
    ClassPngDecoder decoder;
    Scratch<uint8_t> stored;
    Scratch<uint8_t> turned;
  };

  static absl::StatusOr<StoredMasks> Create(std::shared_ptr<const Dataset> dataset,
                                            const v1::Pipeline& pipeline);

  void Prefetch(int64_t index) const;
  // The most that Read() holds.
  size_t ScratchBytes(const Sample& sample, size_t element_bytes) const;

  // The class of each pixel of the sample's image, before any op. It lies in `workspace`, with room
  // for kernels to read past its end. Every pixel is checked. T is as HasByteMasks() says.
  template <typename T>
  absl::StatusOr<Plane<const T>> Read(const Sample& sample, Workspace& workspace) const;

 private:
  StoredMasks(std::shared_ptr<const Dataset> dataset, std::string key, MaskClasses classes)
      : dataset_(std::move(dataset)), key_(std::move(key)), classes_(std::move(classes)) {}

  absl::Status RefuseBlackAndWhite() const;

  std::shared_ptr<const Dataset> dataset_;
  // Empty with `mask_path`.
  std::string key_;
  MaskClasses classes_;
};

}  // namespace ladle
