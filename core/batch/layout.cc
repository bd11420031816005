#include "core/batch/layout.h"

#include <algorithm>
#include <map>

#include "core/base/status.h"
#include "core/batch/batch_padding.h"
#include "core/config/checks.h"
#include "core/render/tensor_writer.h"

namespace ladle {
namespace {

size_t Aligned(size_t offset) {
  constexpr size_t kAlignment = 64;
  return (offset + kAlignment - 1) / kAlignment * kAlignment;
}

// What the sources put into one image field.
struct Contents {
  Size size;
  int count = 0;
  std::map<int, const OpChain*> chain_by_source;
};

absl::Status CheckSlice(const Pipeline& pipeline, const Slice& slice) {
  const v1::Pipeline& spec = pipeline.spec();
  const int copies = pipeline.rows_per_sample();
  const std::string in_groups = copies == 1 ? "" : absl::StrCat(" in groups of ", copies, " rows");
  LADLE_RETURN_IF_ERROR(CheckRange("world_size", slice.world_size, {1}));
  LADLE_RETURN_IF_ERROR(CheckRange("rank", slice.rank, {0, slice.world_size - 1.0}));
  if (spec.global_batch_size() / copies % slice.world_size != 0) {
    return Invalid("world_size ", slice.world_size, " does not divide global_batch_size ",
                   spec.global_batch_size(), in_groups);
  }
  for (int s = 0; s < spec.sources_size(); ++s) {
    const int rows = spec.sources(s).rows();
    if (rows > 0 && rows / copies < slice.world_size) {
      return Invalid("sources[", s, "] has ", rows, " rows in a batch", in_groups, ", so some of ",
                     slice.world_size, " ranks would get none; raise global_batch_size");
    }
  }
  const int rows = spec.global_batch_size() / slice.world_size;
  if (rows <= kMaxRankRows) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("a rank's batch would have ", rows, " rows; the limit is ", kMaxRankRows));
}

std::map<std::string, Contents> CollectContents(const Pipeline& pipeline) {
  std::map<std::string, Contents> contents;
  for (int s = 0; const Pipeline::Source& source : pipeline.sources()) {
    for (int n = 0; const ViewTree::Node& node : source.tree.nodes) {
      if (!node.field.empty()) {
        contents[node.field].size = source.sizes[n];
        contents[node.field].count = node.count;
        contents[node.field].chain_by_source[s] = node.chain.get();
      }
      ++n;
    }
    ++s;
  }
  return contents;
}

// The height and width are followed by `axes_after` others.
void MarkPadded(int axes_after, Field& field) {
  const int width = static_cast<int>(field.shape.size()) - 1 - axes_after;
  field.padded_axes.insert(field.padded_axes.end(), {width - 1, width});
}

// Those of the targets come first, and keep their numbers.
std::vector<Target::Column> AllColumns(const Pipeline& pipeline, const BatchLayout& layout) {
  std::vector<Target::Column> columns = pipeline.targets().columns();
  if (!pipeline.spec().has_pad_batch()) return columns;
  for (const BatchLayout::Image& image : layout.images) {
    const std::vector<int64_t>& shape = image.field.shape;
    // A view with a count has an axis for it.
    Field row = {v1::DATA_TYPE_INT32, {shape.begin() + 1, shape.end() - 3}};
    row.shape.push_back(2);
    columns.push_back({SizeFieldOf(image.name), row, image.name});
  }
  return columns;
}

// The one scale and offset that finishes all of these rows, if there is one.
std::optional<ScaleOffset> SharedFinish(const Contents& contents) {
  const ScaleOffset& first = contents.chain_by_source.begin()->second->normalization().scale_offset;
  for (const auto& [source, chain] : contents.chain_by_source) {
    if (!chain->is_compactable() || chain->normalization().scale_offset != first) return {};
  }
  return first;
}

}  // namespace

absl::StatusOr<BatchLayout> BatchLayout::Create(const Pipeline& pipeline, const Slice& slice) {
  LADLE_RETURN_IF_ERROR(CheckSlice(pipeline, slice));
  const v1::Pipeline& spec = pipeline.spec();
  BatchLayout layout;
  layout.rows = spec.global_batch_size() / slice.world_size;
  layout.samples = layout.rows / pipeline.rows_per_sample();
  for (const auto& [name, contents] : CollectContents(pipeline)) {
    Image& image = layout.images.emplace_back();
    image.name = name;
    int held = 0;
    for (int row = 0; row < layout.rows; ++row) {
      const int sample = slice.GlobalSample(row / pipeline.rows_per_sample());
      const bool holds = !spec.is_training() || contents.chain_by_source.contains(
                                                    pipeline.sampler().SourceOfSample(sample));
      image.slots.push_back(holds ? held++ : kAbsent);
    }
    if (slice.compact && spec.dtype() != v1::DATA_TYPE_UINT8 &&
        !pipeline.batch_chain().Uses(name)) {
      image.finish = SharedFinish(contents);
    }
    const int channels = ChannelCount(pipeline.format().channels);
    const auto [height, width] = contents.size;
    image.field = {image.finish ? v1::DATA_TYPE_UINT8 : spec.dtype(),
                   {held, height, width, channels}};
    if (pipeline.format().channels_first) image.field.shape = {held, channels, height, width};
    if (contents.count > 0) image.field.shape.insert(image.field.shape.begin() + 1, contents.count);
    if (spec.has_pad_batch()) MarkPadded(pipeline.format().channels_first ? 0 : 1, image.field);
    image.offset = Aligned(layout.bytes);
    layout.bytes = image.offset + image.field.bytes();
  }
  for (const auto& [name, row, view, pixel_padding] : AllColumns(pipeline, layout)) {
    const Image* image = layout.Find(view);
    Field field = row;
    field.shape.insert(field.shape.begin(), image != nullptr ? image->field.shape[0] : layout.rows);
    for (int& axis : field.padded_axes) ++axis;
    if (spec.has_pad_batch() && pixel_padding) MarkPadded(0, field);
    const absl::Status fits = At(Quoted(name), Allocate(field, /*with_elements=*/false).status());
    if (!fits.ok() && !row.padded_axes.empty()) {
      return WithMessage(fits,
                         absl::StrCat(fits.message(),
                                      "; lower detection.max_num_instances or pad_batch.max_size"));
    }
    LADLE_RETURN_IF_ERROR(fits);
    layout.columns.push_back(
        {name, field, Aligned(layout.bytes),
         image != nullptr ? static_cast<int>(image - layout.images.data()) : kAbsent,
         pixel_padding});
    layout.bytes = layout.columns.back().offset + field.bytes();
  }
  return layout;
}

size_t BatchLayout::OffsetOf(int column, int row) const {
  const auto& [name, field, offset, image, pixel_padding] = columns[column];
  const int slot = image == kAbsent ? row : images[image].slots[row];
  return offset + field.bytes() / field.shape[0] * slot;
}

const BatchLayout::Image* BatchLayout::Find(const std::string& name) const {
  const auto found = std::ranges::find(images, name, &Image::name);
  return found == images.end() ? nullptr : &*found;
}

}  // namespace ladle
