#include "core/batch/sample_maker.h"

#include "absl/cleanup/cleanup.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/base/thread_scratch.h"
#include "core/images/sample_image.h"

namespace ladle {
namespace {

// Each worker's memory, reused from sample to sample.
struct Workspace {
  SampleImage image;
  ViewRenderer renderer;
  Scene scene;
};

Workspace& ThisThreadsWorkspace() {
  thread_local ThreadScratch<Workspace> scratch;
  return scratch.get();
}

absl::Status ReadLabel(const Pipeline& pipeline, Sample& sample) {
  const SourceLabels& labels = pipeline.sources()[sample.source].labels;
  LADLE_ASSIGN_OR_RETURN(sample.label, labels.Read(sample.index, *sample.record, &sample.prediction,
                                                   sample.augmentation));
  return absl::OkStatus();
}

Rng RngOf(const Pipeline& pipeline, const Draw& draw) {
  if (draw.augmentation < 0) return pipeline.sampler().TransformRng(draw);
  // A label version follows a record only while this part of its digest stays the same. So wherever
  // the record moves, a stored output stays that of the crop which is drawn here.
  const auto identity = static_cast<uint32_t>(
      pipeline.sources()[draw.source].dataset->reader->ExtentOf(draw.record).digest);
  return Sampler::FixedRng(pipeline.spec().sources(draw.source).augmentation_seed(), identity,
                           draw.augmentation);
}

// Makes every random choice, and returns the part of the image that the views need.
absl::StatusOr<Rect> Choose(const Pipeline& pipeline, Sample& sample, const Rng& rng, bool traced,
                            Workspace& workspace) {
  const Target& targets = pipeline.targets();
  LADLE_RETURN_IF_ERROR(targets.Prepare(sample, workspace.scene));
  const Pipeline::Source& source = pipeline.sources()[sample.source];
  const Size size = ShrunkSize(sample.image_size, source.images->max_side());
  // To the objects, `max_side` is a first resize, so they still start in the stored image's pixels.
  if (targets.follows_edits() && size != sample.image_size) {
    workspace.scene.Follow(edit::Resize{size, /*antialias=*/true});
  }
  return workspace.renderer.Choose(source, size, rng, pipeline.rows_per_sample(),
                                   targets.follows_edits() ? &workspace.scene : nullptr, traced);
}

std::vector<ViewScene> ScenesOf(const Pipeline::Source& source, const ViewRenderer& renderer,
                                int copy) {
  std::vector<ViewScene> views;
  for (int n = 0; const ViewTree::Node& node : source.tree.nodes) {
    if (!node.field.empty())
      views.push_back({node.field, renderer.ChoiceOf(source, copy, n).scene});
    ++n;
  }
  return views;
}

}  // namespace

Wanted WantedOf(const Pipeline& pipeline, int source) {
  // Boxes and masks are checked against the stored image's EXIF data, and its hash may be the
  // boxes' `source_id`.
  if (pipeline.targets().follows_edits()) return Wanted::kAllFields;
  const Schema& schema = pipeline.sources()[source].dataset->schema;
  for (const v1::Feature& feature : pipeline.spec().features()) {
    // A key that the records do not list may be another name for a field, which only they know.
    if (feature.key() == schema.image_key || !schema.fields.contains(feature.key())) {
      return Wanted::kAllFields;
    }
  }
  return Wanted::kAllButImage;
}

absl::Status MakeSample(const Pipeline& pipeline, const Draw& draw, const SampleRows& rows,
                        ScratchCheck check, SampleObserver* observer) {
  Workspace& workspace = ThisThreadsWorkspace();
  const Pipeline::Source& source = pipeline.sources()[draw.source];
  SampleImage& image = workspace.image;
  const absl::Cleanup release = [&] { image.Release(); };
  const Target& targets = pipeline.targets();
  const int copies = pipeline.rows_per_sample();
  Sample sample = {.source = draw.source, .index = draw.record, .augmentation = draw.augmentation};
  Stopwatch stopwatch;
  if (observer != nullptr) observer->OnStart(draw);

  LADLE_ASSIGN_OR_RETURN(sample.record, image.Read(*source.images, sample.index,
                                                   WantedOf(pipeline, draw.source), check));
  if (observer != nullptr) LADLE_RETURN_IF_ERROR(observer->OnRead(sample));
  LADLE_RETURN_IF_ERROR(ReadLabel(pipeline, sample));
  rows.times.read += stopwatch.Lap();

  LADLE_RETURN_IF_ERROR(image.Open(check).status());
  sample.image_size = image.stored_size();
  rows.times.decode += stopwatch.Lap();

  LADLE_ASSIGN_OR_RETURN(const Rect region, Choose(pipeline, sample, RngOf(pipeline, draw),
                                                   /*traced=*/observer != nullptr, workspace));
  if (observer != nullptr) observer->OnChosen(sample, workspace.renderer);
  const size_t bytes =
      workspace.renderer.BytesToRender(source, copies) + targets.ScratchBytes(sample);
  rows.times.transform += stopwatch.Lap();

  LADLE_ASSIGN_OR_RETURN(const ImageView pixels, image.Decode(region, [&](size_t decoding) {
    return check(bytes + decoding);
  }));
  rows.times.decode += stopwatch.Lap();

  for (int copy = 0; copy < copies; ++copy) {
    workspace.renderer.Render(source, pixels, copy, [&](const ViewTree::Node& view, Size size) {
      return rows.pixels(copy, view, size);
    });
    std::vector<ViewScene> views;
    if (targets.follows_edits()) views = ScenesOf(source, workspace.renderer, copy);
    LADLE_RETURN_IF_ERROR(
        targets.Write(sample, views, [&](int column) { return rows.column(copy, column); }));
  }
  rows.times.transform += stopwatch.Lap();
  return absl::OkStatus();
}

absl::Status TrySample(const Pipeline& pipeline, Sample sample) {
  // No stream meets a record that its source leaves out.
  const auto& selection = pipeline.sources()[sample.source].labels.selection();
  if (selection != nullptr && !selection->Keeps(sample.index)) return absl::OkStatus();
  if (pipeline.spec().sources(sample.source).num_augmentations() > 0) sample.augmentation = 0;
  LADLE_RETURN_IF_ERROR(ReadLabel(pipeline, sample));
  LADLE_RETURN_IF_ERROR(
      Choose(pipeline, sample, Rng(sample.index), /*traced=*/false, ThisThreadsWorkspace())
          .status());
  const Target& targets = pipeline.targets();
  std::map<int, std::vector<uint8_t>> row;
  return targets.Write(sample, {}, [&](int column) {
    return row.try_emplace(column, targets.columns()[column].row.bytes()).first->second.data();
  });
}

}  // namespace ladle
