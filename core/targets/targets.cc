#include "core/targets/targets.h"

#include <algorithm>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/targets/augmentations.h"
#include "core/targets/classes.h"
#include "core/targets/features.h"
#include "core/targets/objects/object_target.h"
#include "core/targets/segmentation/segmentation_target.h"
#include "core/targets/segmentation/stored_masks.h"
#include "core/targets/soft_targets.h"

namespace ladle {
namespace {

// Its columns are those of its parts, one part after another.
class AllTargets final : public Target {
 public:
  void Add(std::unique_ptr<const Target> target) {
    const int first = static_cast<int>(columns_.size());
    std::ranges::copy(target->columns(), std::back_inserter(columns_));
    follows_edits_ |= target->follows_edits();
    parts_.push_back({std::move(target), first});
  }

  bool follows_edits() const override { return follows_edits_; }

  void Prefetch(int source, int64_t index) const override {
    for (const Part& part : parts_) part.target->Prefetch(source, index);
  }

  absl::Status Prepare(Sample& sample, Scene& scene) const override {
    if (follows_edits_) scene.Reset(sample.image_size);
    for (const Part& part : parts_) LADLE_RETURN_IF_ERROR(part.target->Prepare(sample, scene));
    return absl::OkStatus();
  }

  size_t ScratchBytes(const Sample& sample) const override {
    size_t bytes = 0;
    for (const Part& part : parts_) bytes += part.target->ScratchBytes(sample);
    return bytes;
  }

  absl::Status Write(const Sample& sample, std::span<const ViewScene> views,
                     RowWriter row) const override {
    for (const Part& part : parts_) {
      const auto own = [&](int column) { return row(part.first_column + column); };
      LADLE_RETURN_IF_ERROR(part.target->Write(sample, views, own));
    }
    return absl::OkStatus();
  }

  absl::Status WritePadding(RowWriter row) const override {
    for (const Part& part : parts_) {
      const auto own = [&](int column) { return row(part.first_column + column); };
      LADLE_RETURN_IF_ERROR(part.target->WritePadding(own));
    }
    return absl::OkStatus();
  }

 private:
  struct Part {
    std::unique_ptr<const Target> target;
    int first_column;
  };

  std::vector<Part> parts_;
  bool follows_edits_ = false;
};

}  // namespace

absl::Status ResolveTargets(v1::Pipeline& pipeline) {
  LADLE_RETURN_IF_ERROR(CheckSoftTargetSettings(pipeline));
  LADLE_RETURN_IF_ERROR(CheckAugmentationSettings(pipeline));
  LADLE_RETURN_IF_ERROR(CheckFeatureSettings(pipeline));
  LADLE_RETURN_IF_ERROR(ResolveSegmentation(pipeline));
  return ResolveObjectSettings(pipeline);
}

void NoteTargetInputs(const v1::Pipeline& pipeline, const Dataset& dataset,
                      bool reads_stored_labels, v1::DataFingerprint& fingerprint) {
  if (pipeline.has_detection()) NoteObjectSettings(dataset, fingerprint);
  if (pipeline.has_segmentation() && reads_stored_labels) NoteMaskSettings(dataset, fingerprint);
  const auto& hashes = dataset.reader->manifest().field_hashes;
  for (const v1::Feature& feature : pipeline.features()) {
    const auto found = hashes.find(feature.key());
    if (found == hashes.end()) continue;
    (*fingerprint.mutable_settings())[kColumnKey + feature.key()] = HashAsText(found->second);
  }
}

TargetOrError MakeTargets(const TargetContext& context) {
  auto all = std::make_unique<AllTargets>();
  for (const auto make : {MakeClassTarget, MakeFeatureTarget, MakeSoftTarget,
                          MakeAugmentationTarget, MakeObjectTarget, MakeSegmentationTarget}) {
    LADLE_ASSIGN_OR_RETURN(std::unique_ptr<const Target> target, make(context));
    if (target != nullptr) all->Add(std::move(target));
  }
  return all;
}

}  // namespace ladle
