#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "core/tools/import/section.h"

namespace ladle {

inline constexpr std::array<std::string_view, 2> kDataBlocks = {"train_data", "validation_data"};
// May be inside either.
inline constexpr std::string_view kPseudoLabelData = "pseudo_label_data";

// What a Model Garden experiment's data depends on outside its data blocks. An experiment file does
// not name its task, so that is told from the keys that only one task has.
struct ModelGardenTask {
  enum class Kind { kClassification, kRetinaNet, kMaskRcnn, kSegmentation };

  static ModelGardenTask Read(const Section& task);

  bool detects() const { return kind == Kind::kRetinaNet || kind == Kind::kMaskRcnn; }
  bool segments() const { return kind == Kind::kSegmentation; }
  // Checks the keys of a data block, which may also have `further` ones.
  void CheckKeys(const Section& data, const Section::Names& further) const;

  Kind kind = Kind::kClassification;
  // 0 if the file does not say.
  int num_classes = 0;
  // [height, width], or empty if the file does not say. For segmentation, each data block says.
  std::vector<int> size;
  // For detection.
  int max_level = 0;
  bool include_mask = false;
  // For segmentation.
  int ignore_label = 255;
};

// Of a data block, which must exist.
bool IsTraining(const Section& data);

// Whether the key could mean nothing outside a data block.
bool IsOnlyForDataBlocks(std::string_view key);

}  // namespace ladle
