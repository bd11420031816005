#include "core/targets/segmentation/version_masks.h"

#include "core/base/status.h"
#include "core/labels/label_version.h"
#include "core/targets/objects/drawn_image.h"
#include "core/targets/segmentation/mask_classes.h"
#include "core/targets/segmentation/mask_follower.h"

namespace ladle {
namespace {

absl::Status OpenRow(const LabelVersion& version, int64_t index, MaskRowDecoder& decoder) {
  LADLE_ASSIGN_OR_RETURN(const std::string bytes, version.ReadOpaque(index));
  return decoder.Open(bytes, version.num_classes());
}

// `scored` is the image as the teacher had it.
absl::StatusOr<GridMoves> MovesOf(const MaskRowDecoder& row, const DrawnImage& scored,
                                  Size served) {
  const MaskPlacement& placement = row.placement();
  if (scored.size != placement.image) {
    return BadRecord(absl::StrCat("its teacher saw an image of ", ToText(placement.image),
                                  ", but this one is ", ToText(scored.size)));
  }
  const PointMap back =
      scored.turn ? Chained(Inverse(*scored.turn), placement.to_grid) : placement.to_grid;
  // The second cuts off what the grid's last pixels cover beyond the image.
  return GridMoves{{{back, {0, 0, row.grid()}}, {{}, {0, 0, served}}}};
}

// What it takes to decode a grid. One that is turned against its image is first laid on that.
size_t WorkingBytes(int64_t image_pixels, int64_t grid_pixels, size_t element_bytes) {
  return image_pixels * element_bytes +
         grid_pixels * (MaskRowDecoder::kScratchBytesAPixel + element_bytes);
}

}  // namespace

absl::Status CheckPixelThreshold(double min_confidence) {
  const auto limit = static_cast<float>(min_confidence);
  if (limit <= ConfidenceOf(kTopLevel - 1) || limit >= 1) return absl::OkStatus();
  return Invalid("a pixel's confidence is kept in hundredths, so a minimum of ", limit,
                 " would act as 1; give at most 0.99");
}

absl::StatusOr<VersionMasks> VersionMasks::Create(const TargetContext::Source& source,
                                                  const v1::Labels& rules,
                                                  const v1::Pipeline& pipeline) {
  VersionMasks masks(source, "label version " + Quoted(rules.version()));
  const int num_classes = source.labels.version()->num_classes();
  LADLE_RETURN_IF_ERROR(At(masks.place_, CheckExpectsClasses(pipeline, num_classes)));
  bool keeps_all = true;
  for (const double limit : rules.min_confidence()) {
    LADLE_RETURN_IF_ERROR(At("min_confidence", CheckPixelThreshold(limit)));
    keeps_all &= limit == 0;
  }
  for (int label = 0; !keeps_all && label < num_classes; ++label) {
    masks.least_levels_.push_back(LevelAtLeast(MinConfidenceOf(rules, label)));
  }
  return masks;
}

size_t VersionMasks::ScratchBytes(const Sample& sample, size_t element_bytes) const {
  const int64_t pixels = sample.image_size.pixels();
  return 2 * labels_.version()->OpaqueBytes(sample.index) +
         WorkingBytes(pixels, std::min(pixels, kMaxGridPixels), element_bytes);
}

template <typename T>
absl::StatusOr<Plane<const T>> VersionMasks::Read(const Sample& sample, T ignored,
                                                  Workspace& workspace, GridMoves& moves) const {
  const auto read = [&]() -> absl::StatusOr<Plane<const T>> {
    MaskRowDecoder& row = workspace.decoder;
    LADLE_RETURN_IF_ERROR(OpenRow(*labels_.version(), sample.index, row));
    LADLE_ASSIGN_OR_RETURN(const DrawnImage scored,
                           DrawnImage::Scored(*dataset_, *sample.record, sample.image_size,
                                              row.placement().image, row.placement().is_upright));
    LADLE_ASSIGN_OR_RETURN(moves, MovesOf(row, scored, sample.image_size));
    const Plane<T> grid = PlaneIn<T>(workspace.grid, row.grid());
    LADLE_RETURN_IF_ERROR(row.Classes(least_levels_, ignored, grid));
    return Plane<const T>(grid);
  };
  return At(place_, read());
}

template absl::StatusOr<Plane<const uint8_t>> VersionMasks::Read(const Sample&, uint8_t, Workspace&,
                                                                 GridMoves&) const;
template absl::StatusOr<Plane<const int32_t>> VersionMasks::Read(const Sample&, int32_t, Workspace&,
                                                                 GridMoves&) const;

void WholeMask::IgnoreBelow(float confidence) {
  const uint8_t least = LevelAtLeast(confidence);
  for (size_t i = 0; least > 0 && i < classes.size(); ++i) {
    if (levels[i] < least) classes[i] = -1;
  }
}

absl::StatusOr<WholeMask> ReadWholeMask(const LabelVersion& version, const Dataset& dataset,
                                        int64_t index, const ReserveBytes& reserve) {
  MaskRowDecoder row;
  LADLE_RETURN_IF_ERROR(OpenRow(version, index, row));
  const MaskPlacement& placement = row.placement();
  Size served = placement.image;
  DrawnImage scored = {served};
  if (placement.is_upright != dataset.schema.image_settings.apply_exif_orientation) {
    ReadBuffer buffer;
    LADLE_ASSIGN_OR_RETURN(const Record* record,
                           dataset.reader->Read(index, Wanted::kAllFields, buffer));
    // A turn swaps the sides alike in both directions, so the first answer has the served size.
    LADLE_ASSIGN_OR_RETURN(scored,
                           DrawnImage::Facing(dataset, *record, served, placement.is_upright));
    served = scored.size;
    LADLE_ASSIGN_OR_RETURN(scored,
                           DrawnImage::Facing(dataset, *record, served, placement.is_upright));
  }
  LADLE_ASSIGN_OR_RETURN(const GridMoves moves, MovesOf(row, scored, served));
  if (reserve) {
    const size_t mask_bytes = served.pixels() * (sizeof(int32_t) + sizeof(uint8_t));
    LADLE_RETURN_IF_ERROR(
        reserve(mask_bytes + WorkingBytes(served.pixels(), row.grid().pixels(), sizeof(int32_t))));
  }

  Scratch<uint8_t> memory;
  const Plane<int32_t> classes = PlaneIn<int32_t>(memory, row.grid());
  LADLE_RETURN_IF_ERROR(row.Classes({}, -1, classes));
  LADLE_ASSIGN_OR_RETURN(const Plane<const uint8_t> levels, row.Levels());
  WholeMask mask = {served, std::vector<int32_t>(served.pixels()),
                    std::vector<uint8_t>(served.pixels())};
  MaskFollower follower;
  follower.Follow<int32_t>(classes, moves, Rounding::kCenter, -1, {mask.classes.data(), served});
  follower.Follow<uint8_t>(levels, moves, Rounding::kCenter, 0, {mask.levels.data(), served});
  return mask;
}

}  // namespace ladle
