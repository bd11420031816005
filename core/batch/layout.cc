#include "core/batch/layout.h"

#include <algorithm>
#include <map>

#include "core/base/status.h"
#include "core/config/checks.h"

namespace ladle {
namespace {

constexpr size_t kAlignment = 64;
// Each view lists its rows in the header, at up to three bytes a row.
constexpr size_t kMaxViewRows = 1 << 20;

// What the sources put into one image field.
struct Field {
  Size size;
  std::map<int, ScaleOffset> scale_offset_by_source;
};

absl::Status CheckSlice(const v1::Pipeline& spec, const Slice& slice) {
  LADLE_RETURN_IF_ERROR(CheckRange("world_size", slice.world_size, {1}));
  LADLE_RETURN_IF_ERROR(CheckRange("rank", slice.rank, {0, slice.world_size - 1.0}));
  if (spec.global_batch_size() % slice.world_size != 0) {
    return Invalid("world_size ", slice.world_size, " does not divide global_batch_size ",
                   spec.global_batch_size());
  }
  for (int s = 0; s < spec.sources_size(); ++s) {
    const int rows = spec.sources(s).rows();
    if (rows > 0 && rows < slice.world_size) {
      return Invalid("sources[", s, "] has ", rows, " rows in a batch, so some of ",
                     slice.world_size, " ranks would get none; raise global_batch_size");
    }
  }
  return CheckRange("global_batch_size / world_size", spec.global_batch_size() / slice.world_size,
                    {1, kMaxRankRows});
}

std::map<std::string, Field> CollectFields(const Pipeline& pipeline) {
  std::map<std::string, Field> fields;
  for (int s = 0; const Pipeline::Source& source : pipeline.sources()) {
    for (int n = 0; const ViewTree::Node& node : source.tree.nodes) {
      if (!node.field.empty()) {
        Field& field = fields[node.field];
        field.size = source.sizes[n];
        field.scale_offset_by_source[s] = node.chain->normalization().value_or(ScaleOffset());
      }
      ++n;
    }
    ++s;
  }
  return fields;
}

std::pair<ElementType, size_t> StorageOf(v1::DataType dtype) {
  switch (dtype) {
    case v1::DATA_TYPE_FLOAT32:
      return {ElementType::kFloat32, 4};
    case v1::DATA_TYPE_FLOAT16:
      return {ElementType::kFloat16, 2};
    case v1::DATA_TYPE_BFLOAT16:
      return {ElementType::kBfloat16, 2};
    default:
      return {ElementType::kUint8, 1};
  }
}

BatchLayout::Image LayOut(const Pipeline& pipeline, const Slice& slice, const std::string& name,
                          const Field& field, int rows, size_t offset) {
  const v1::Pipeline& spec = pipeline.spec();
  const bool channels_first = spec.layout() == v1::LAYOUT_CHW;
  const ScaleOffset& scale_offset = field.scale_offset_by_source.begin()->second;
  const bool compact = slice.compact && spec.dtype() != v1::DATA_TYPE_UINT8 &&
                       std::ranges::all_of(field.scale_offset_by_source, [&](const auto& entry) {
                         return entry.second == scale_offset;
                       });
  const auto [type, element_bytes] = StorageOf(compact ? v1::DATA_TYPE_UINT8 : spec.dtype());
  const size_t row_bytes = field.size.pixels() * kChannels * element_bytes;

  std::vector<int> slots(rows, BatchLayout::kAbsent);
  int held = 0;
  for (int row = 0; row < rows; ++row) {
    if (!spec.is_training() || field.scale_offset_by_source.contains(
                                   pipeline.sampler().SourceOfRow(slice.GlobalRow(row)))) {
      slots[row] = held++;
    }
  }

  v1::Tensor tensor;
  tensor.set_name(name);
  tensor.set_dtype(spec.dtype());
  const auto [height, width] = field.size;
  const std::array shape = channels_first ? std::array{held, kChannels, height, width}
                                          : std::array{held, height, width, kChannels};
  tensor.mutable_shape()->Assign(shape.begin(), shape.end());
  tensor.set_chunked_bytes(held * row_bytes);
  if (compact) {
    v1::Finish& finish = *tensor.mutable_finish();
    finish.mutable_scale()->Assign(scale_offset.scale.begin(), scale_offset.scale.end());
    finish.mutable_offset()->Assign(scale_offset.offset.begin(), scale_offset.offset.end());
    finish.set_channel_axis(channels_first ? 1 : 3);
  }
  return {std::move(tensor), field.size, type, channels_first, offset, row_bytes, std::move(slots)};
}

}  // namespace

absl::StatusOr<BatchLayout> BatchLayout::Create(const Pipeline& pipeline, const Slice& slice) {
  LADLE_RETURN_IF_ERROR(CheckSlice(pipeline.spec(), slice));
  BatchLayout layout;
  layout.rows = pipeline.spec().global_batch_size() / slice.world_size;
  const std::map<std::string, Field> fields = CollectFields(pipeline);
  LADLE_RETURN_IF_ERROR(
      CheckRange("rows times views", fields.size() * layout.rows, {1, kMaxViewRows}));
  for (const auto& [name, field] : fields) {
    const size_t offset = (layout.bytes + kAlignment - 1) / kAlignment * kAlignment;
    layout.images.push_back(LayOut(pipeline, slice, name, field, layout.rows, offset));
    layout.bytes = offset + layout.images.back().tensor.chunked_bytes();
  }
  if (layout.bytes > kMaxBatchBytes) {
    return Invalid("a rank's batch would take ", layout.bytes >> 20, " MiB; the limit is ",
                   kMaxBatchBytes >> 20, " MiB");
  }
  return layout;
}

}  // namespace ladle
