#include "core/batch/batch_fields.h"

#include <algorithm>
#include <functional>

#include "core/base/status.h"
#include "core/fields/cast.h"
#include "core/render/tensor_writer.h"

namespace ladle {
namespace {

// At up to ten bytes each, these keep the header within every client's message limit.
constexpr int64_t kMaxHeaderValues = 4 * kMaxRankRows;

template <typename T, typename Function>
absl::StatusOr<Field> RowField(v1::DataType dtype, int rows, const Batch* batch,
                               Function value_of) {
  LADLE_ASSIGN_OR_RETURN(Field field, Allocate({dtype, {rows}}, batch != nullptr));
  if (batch != nullptr) std::ranges::transform(batch->rows, field.As<T>().begin(), value_of);
  return field;
}

absl::StatusOr<Field> ViewRowsField(const BatchLayout::Image& image, bool with_elements) {
  LADLE_ASSIGN_OR_RETURN(Field field,
                         Allocate({v1::DATA_TYPE_INT64, {image.field.shape[0]}}, with_elements));
  const std::span<int64_t> rows = field.As<int64_t>();
  for (int row = 0; with_elements && row < std::ssize(image.slots); ++row) {
    if (image.slots[row] != BatchLayout::kAbsent) rows[image.slots[row]] = row;
  }
  return field;
}

// Whether people would want to read it in grpcurl.
bool BelongsInHeader(const Field& field) {
  return field.shape.size() == 1 &&
         (field.dtype == v1::DATA_TYPE_BOOL || field.dtype == v1::DATA_TYPE_INT32 ||
          field.dtype == v1::DATA_TYPE_INT64);
}

}  // namespace

absl::StatusOr<Fields> GatherFields(const Pipeline& pipeline, const BatchLayout& layout,
                                    const Batch* batch) {
  Fields fields;
  for (const BatchLayout::Image& image : layout.images) {
    Field& field = fields[image.name] = image.field;
    // The batch owns this memory, so the pointer owns nothing.
    if (batch != nullptr) field.data = {field.data, batch->memory.data() + image.offset};
    if (pipeline.spec().views().empty()) continue;
    LADLE_ASSIGN_OR_RETURN(fields[RowsFieldOf(image.name)], ViewRowsField(image, batch != nullptr));
  }
  const int rows = layout.rows;
  LADLE_ASSIGN_OR_RETURN(fields["source"],
                         RowField<int32_t>(v1::DATA_TYPE_INT32, rows, batch, &Row::source));
  LADLE_ASSIGN_OR_RETURN(fields["index"],
                         RowField<int64_t>(v1::DATA_TYPE_INT64, rows, batch, &Row::index));
  LADLE_ASSIGN_OR_RETURN(fields["valid"],
                         RowField<bool>(v1::DATA_TYPE_BOOL, rows, batch, &Row::valid));
  for (const BatchLayout::Column& column : layout.columns) {
    Field field = column.field;
    if (batch != nullptr) field.data = {field.data, batch->memory.data() + column.offset};
    if (!fields.emplace(column.name, std::move(field)).second) {
      return Invalid("the batch already has a field ", Quoted(column.name),
                     "; give the feature or the view another name");
    }
  }
  return fields;
}

v1::Tensor TensorOf(const Pipeline& pipeline, const BatchLayout& layout, const std::string& name,
                    const Field& field) {
  v1::Tensor tensor;
  tensor.set_name(name);
  tensor.set_dtype(field.dtype);
  tensor.mutable_shape()->Assign(field.shape.begin(), field.shape.end());
  tensor.set_text_bytes(field.text_bytes);
  if (const BatchLayout::Image* image = layout.Find(name); image != nullptr && image->finish) {
    tensor.set_dtype(pipeline.spec().dtype());
    v1::Finish& finish = *tensor.mutable_finish();
    for (int c = 0; c < ChannelCount(pipeline.format().channels); ++c) {
      finish.add_scale(image->finish->scale[c]);
      finish.add_offset(image->finish->offset[c]);
    }
    finish.set_channel_axis(tensor.shape_size() - (pipeline.format().channels_first ? 3 : 1));
  }
  return tensor;
}

absl::Status WriteHeader(const Pipeline& pipeline, const BatchLayout& layout, Batch& batch) {
  batch.header.Clear();
  batch.payloads.clear();
  batch.header.set_step(batch.step);
  batch.header.set_skipped_rows(
      pipeline.rows_per_sample() *
      std::ranges::count_if(batch.rows, [](const Row& row) { return !row.skipped.empty(); }));
  int64_t room = kMaxHeaderValues;
  for (const auto& [name, field] : batch.fields) {
    v1::Tensor& tensor = *batch.header.add_tensors() = TensorOf(pipeline, layout, name, field);
    if (BelongsInHeader(field) && field.elements() <= room) {
      room -= field.elements();
      LADLE_ASSIGN_OR_RETURN(const Field wide, Cast(field, v1::DATA_TYPE_INT64));
      const std::span<int64_t> values = wide.As<int64_t>();
      tensor.mutable_values()->Assign(values.begin(), values.end());
    } else {
      tensor.set_chunked_bytes(field.bytes());
      batch.payloads.emplace_back(field.As<char>().data(), field.bytes());
    }
  }
  return absl::OkStatus();
}

}  // namespace ladle
