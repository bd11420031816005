// The masks of a label version, laid on the images as their dataset serves them today.

#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/targets/segmentation/mask_row.h"
#include "core/targets/target.h"

namespace ladle {

// The moves from a row's grid to its image. With those of a scene after them, a MaskFollower goes
// from the grid straight to a view, so a small prediction for a large photo is never blown up.
using GridMoves = std::array<Scene::Move, 2>;

// What one source of a pipeline reads of a version. Thread-safe.
class VersionMasks {
 public:
  // One thread's memory.
  struct Workspace {
    MaskRowDecoder decoder;
    Scratch<uint8_t> grid;
  };

  // The source must have a version.
  static absl::StatusOr<VersionMasks> Create(const TargetContext::Source& source,
                                             const v1::Labels& rules, const v1::Pipeline& pipeline);

  // The most that Read() holds.
  size_t ScratchBytes(const Sample& sample, size_t element_bytes) const;

  // The sample's grid, with `ignored` where the rules do not keep a pixel. It lies in `workspace`,
  // with room for kernels to read past its end.
  template <typename T>
  absl::StatusOr<Plane<const T>> Read(const Sample& sample, T ignored, Workspace& workspace,
                                      GridMoves& moves) const;

 private:
  VersionMasks(const TargetContext::Source& source, std::string place)
      : dataset_(source.dataset), labels_(source.labels), place_(std::move(place)) {}

  std::shared_ptr<const Dataset> dataset_;
  SourceLabels labels_;
  std::string place_;
  // By class. Empty if every pixel is kept.
  std::vector<uint8_t> least_levels_;
};

// All that a version says about each pixel of one image, row by row.
struct WholeMask {
  // Gives the pixels below this confidence no class.
  void IgnoreBelow(float confidence);

  Size size;
  // -1 for none.
  std::vector<int32_t> classes;
  std::vector<uint8_t> levels;
};

// Is told how many bytes are about to be used, and may refuse them.
using ReserveBytes = std::function<absl::Status(size_t bytes)>;

// The record must have a row. The record itself is read only if the image may have been turned.
// Of what it asks `reserve` for, four bytes a pixel are free again for the caller.
absl::StatusOr<WholeMask> ReadWholeMask(const LabelVersion& version, const Dataset& dataset,
                                        int64_t index, const ReserveBytes& reserve = nullptr);

// Refuses a threshold that levels cannot tell from 1.
absl::Status CheckPixelThreshold(double min_confidence);

}  // namespace ladle
