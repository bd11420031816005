#include "core/targets/segmentation/segmentation_target.h"

#include <algorithm>
#include <array>
#include <optional>
#include <variant>

#include "core/base/status.h"
#include "core/base/thread_scratch.h"
#include "core/codec/limits.h"
#include "core/config/checks.h"
#include "core/targets/image_info.h"
#include "core/targets/segmentation/mask_follower.h"
#include "core/targets/segmentation/stored_masks.h"
#include "core/targets/segmentation/version_masks.h"

namespace ladle {
namespace {

std::string PrefixOf(const v1::Pipeline& pipeline, const std::string& view) {
  return pipeline.views().empty() ? "" : view + "_";
}

// The view's own `count`, or that of a view which it starts from; 0 with neither.
int DrawsOf(const v1::Pipeline& pipeline, const std::string& name) {
  const auto view = pipeline.views().find(name);
  if (view == pipeline.views().end()) return 0;
  return view->second.has_count() ? view->second.count() : DrawsOf(pipeline, view->second.from());
}

// Where a source's masks come from. It has none if it is unlabeled or turned off.
using Masks = std::variant<std::monostate, StoredMasks, VersionMasks>;

// The top, left, bottom and right of the part of a view that shows its image.
using ImageBox = std::array<float, 4>;

ImageBox ImageBoxOf(const Scene& scene) {
  Box box = {0, 0, 1.0 * scene.image().height, 1.0 * scene.image().width};
  const auto cut = [&box](Size size) {
    const auto within = [](double at, int extent) { return std::clamp<double>(at, 0, extent); };
    box = {within(box.ymin, size.height), within(box.xmin, size.width),
           within(box.ymax, size.height), within(box.xmax, size.width)};
  };
  for (const Scene::Move& move : scene.moves()) {
    if (move.is_local) continue;
    cut(move.source.size);
    box = Mapped(box, Inverse(move.back));
  }
  cut(scene.size());
  ImageBox edges;
  std::ranges::copy(std::array{box.ymin, box.xmin, box.ymax, box.xmax}, edges.begin());
  return edges;
}

struct Workspace {
  StoredMasks::Workspace stored;
  VersionMasks::Workspace taught;
  // From the mask to the image, and then on to one view.
  std::vector<Scene::Move> moves;
  MaskFollower follower;
};

Workspace& ThisThreadsWorkspace() {
  thread_local ThreadScratch<Workspace> scratch;
  return scratch.get();
}

// T is the type of the masks' elements.
template <typename T>
class SegmentationTarget final : public Target {
 public:
  SegmentationTarget(const TargetContext& context, std::vector<Masks> sources)
      : sources_(std::move(sources)),
        ignore_label_(context.spec.segmentation().ignore_label()),
        rounding_(context.spec.segmentation().nearest() == v1::Segmentation::NEAREST_CORNER
                      ? Rounding::kCorner
                      : Rounding::kCenter),
        has_boxes_(context.spec.has_detection()) {
    const auto& padded = context.spec.segmentation().groundtruth_padded_size();
    if (!padded.empty()) padded_size_ = Size{padded[0], padded[1]};
    for (const auto& [view, size] : context.views) AddColumns(context.spec, view, size);
  }

  bool follows_edits() const override { return true; }

  void Prefetch(int source, int64_t index) const override {
    if (const auto* masks = std::get_if<StoredMasks>(&sources_[source])) masks->Prefetch(index);
  }

  absl::Status Prepare(Sample& sample, Scene& scene) const override {
    if (!has_boxes_) scene.ForgoBoxes();
    if (!padded_size_ || Rect{0, 0, sample.image_size}.Inside(*padded_size_)) {
      return absl::OkStatus();
    }
    return Invalid("the image is ", ToText(sample.image_size), ", which does not fit ",
                   "segmentation.groundtruth_padded_size ", ToText(*padded_size_));
  }

  size_t ScratchBytes(const Sample& sample) const override {
    const Masks& masks = sources_[sample.source];
    if (const auto* own = std::get_if<StoredMasks>(&masks))
      return own->ScratchBytes(sample, sizeof(T));
    const auto* taught = std::get_if<VersionMasks>(&masks);
    return taught != nullptr ? taught->ScratchBytes(sample, sizeof(T)) : 0;
  }

  absl::Status Write(const Sample& sample, std::span<const ViewScene> scenes,
                     RowWriter row) const override {
    Workspace& workspace = ThisThreadsWorkspace();
    LADLE_ASSIGN_OR_RETURN(const Plane<const T> mask, MaskOf(sample, workspace));
    std::vector<Scene::Move>& moves = workspace.moves;
    const size_t to_image = moves.size();
    // The draws of a view with a `count` come one after another.
    int draw = 0;
    for (size_t i = 0; i < scenes.size(); ++i) {
      const auto& [name, scene] = scenes[i];
      draw = i > 0 && scenes[i - 1].name == name ? draw + 1 : 0;
      const View& view = views_.at(name);
      const Size size = padded_size_.value_or(scene.size());
      T* to =
          reinterpret_cast<T*>(row(view.mask)) + draw * padded_size_.value_or(view.size).pixels();
      moves.resize(to_image);
      if (!padded_size_) moves.insert(moves.end(), scene.moves().begin(), scene.moves().end());
      workspace.follower.Follow(mask, moves, rounding_, ignore_label_, Plane<T>{to, size});
      WriteGeometry(view, draw, scene, row);
    }
    return absl::OkStatus();
  }

  absl::Status WritePadding(RowWriter row) const override {
    for (const auto& [name, view] : views_) {
      std::fill_n(reinterpret_cast<T*>(row(view.mask)), columns_[view.mask].row.elements(),
                  ignore_label_);
      if (!view.box) continue;
      Scene untouched;
      untouched.Reset(view.size);
      const int draws = static_cast<int>(columns_[*view.box].row.bytes() / sizeof(ImageBox));
      for (int draw = 0; draw < draws; ++draw) WriteGeometry(view, draw, untouched, row);
    }
    return absl::OkStatus();
  }

 private:
  // With the numbers of its columns.
  struct View {
    Size size;
    int mask = 0;
    std::optional<int> box = {};
    std::optional<int> info = {};
    std::optional<int> transform = {};
  };

  static void WriteGeometry(const View& view, int draw, const Scene& scene, RowWriter row) {
    if (view.box) reinterpret_cast<ImageBox*>(row(*view.box))[draw] = ImageBoxOf(scene);
    if (view.info) reinterpret_cast<ImageInfo*>(row(*view.info))[draw] = ImageInfoOf(scene);
    if (view.transform)
      reinterpret_cast<TransformMatrix*>(row(*view.transform))[draw] = TransformOf(scene);
  }

  void AddColumns(const v1::Pipeline& spec, const std::string& name, Size size) {
    const auto add = [&](std::string field, Field row) {
      if (const int draws = DrawsOf(spec, name); draws > 0)
        row.shape.insert(row.shape.begin(), draws);
      columns_.push_back({std::move(field), std::move(row), name});
      return static_cast<int>(columns_.size()) - 1;
    };
    const auto [height, width] = padded_size_.value_or(size);
    const v1::DataType dtype = sizeof(T) == 1 ? v1::DATA_TYPE_UINT8 : v1::DATA_TYPE_INT32;
    View& view = views_[name] = {size, add(MaskFieldOf(spec, name), {dtype, {height, width}})};
    if (!padded_size_) columns_.back().pixel_padding = ignore_label_;
    // The rest takes predictions back to the stored image.
    if (spec.is_training()) return;
    view.box = add(PrefixOf(spec, name) + "image_box", {v1::DATA_TYPE_FLOAT32, {4}});
    // With boxes, the batch has these already.
    if (has_boxes_) return;
    view.info = add(PrefixOf(spec, name) + "image_info", ImageInfoField());
    view.transform = add(PrefixOf(spec, name) + "transform", TransformField());
  }

  // Leaves in the workspace the moves that lay it on the image.
  absl::StatusOr<Plane<const T>> MaskOf(const Sample& sample, Workspace& workspace) const {
    workspace.moves.clear();
    if (const auto* masks = std::get_if<StoredMasks>(&sources_[sample.source])) {
      return masks->template Read<T>(sample, workspace.stored);
    }
    if (const auto* masks = std::get_if<VersionMasks>(&sources_[sample.source])) {
      GridMoves moves;
      absl::StatusOr<Plane<const T>> grid =
          masks->Read(sample, ignore_label_, workspace.taught, moves);
      workspace.moves.assign(moves.begin(), moves.end());
      return grid;
    }
    // An unlabeled image is all one class, so that its mask shows just the padding.
    const int width = sample.image_size.width;
    T* only_row = PlaneIn<T>(workspace.stored.stored, {1, width}).data;
    std::fill_n(only_row, width, ignore_label_ == 0 ? 1 : 0);
    return Plane<const T>{only_row, sample.image_size, /*stride=*/0};
  }

  const std::vector<Masks> sources_;
  const T ignore_label_;
  const Rounding rounding_;
  const bool has_boxes_;
  std::optional<Size> padded_size_;
  std::map<std::string, View> views_;
};

absl::Status Resolve(v1::Segmentation& spec, const v1::Pipeline& pipeline) {
  if (!spec.has_ignore_label()) {
    if (pipeline.num_classes() > UINT8_MAX) {
      return Invalid("with ", pipeline.num_classes(), " classes, 255 is one of them; set ",
                     "ignore_label to the value that marks no class, such as 65535");
    }
    spec.set_ignore_label(UINT8_MAX);
  }
  const auto& padded = spec.groundtruth_padded_size();
  if (padded.empty()) return absl::OkStatus();
  if (pipeline.is_training()) {
    return Invalid(
        "groundtruth_padded_size leaves masks off their pixels, so it is for evaluation");
  }
  return CheckList("groundtruth_padded_size", padded, {2}, {1, kMaxImageSide});
}

}  // namespace

std::string MaskFieldOf(const v1::Pipeline& pipeline, const std::string& view) {
  return PrefixOf(pipeline, view) + "mask";
}

absl::Status ResolveSegmentation(v1::Pipeline& pipeline) {
  if (!pipeline.has_segmentation()) return absl::OkStatus();
  if (pipeline.is_multilabel()) return Invalid("is_multilabel cannot go with segmentation");
  return At("segmentation", Resolve(*pipeline.mutable_segmentation(), pipeline));
}

TargetOrError MakeSegmentationTarget(const TargetContext& context) {
  if (!context.spec.has_segmentation()) return nullptr;
  std::vector<Masks> sources(context.sources.size());
  for (int s = 0; s < context.spec.sources_size(); ++s) {
    const v1::Source& source = context.spec.sources(s);
    if (context.sources[s].dataset == nullptr || source.unlabeled()) continue;
    if (context.sources[s].labels.version() != nullptr) {
      LADLE_ASSIGN_OR_RETURN(
          sources[s], At(absl::StrCat("sources[", s, "]: labels"),
                         VersionMasks::Create(context.sources[s], source.labels(), context.spec)));
      continue;
    }
    LADLE_ASSIGN_OR_RETURN(sources[s],
                           At("dataset " + Quoted(source.dataset()),
                              StoredMasks::Create(context.sources[s].dataset, context.spec)));
  }
  if (HasByteMasks(context.spec)) {
    return std::make_unique<SegmentationTarget<uint8_t>>(context, std::move(sources));
  }
  return std::make_unique<SegmentationTarget<int32_t>>(context, std::move(sources));
}

}  // namespace ladle
