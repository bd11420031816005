#include "core/batch/batch_maker.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/codec/decoder.h"
#include "core/kernels/copy.h"

namespace ladle {
namespace {

// A row that meets this many bad records in a row is in a dataset with hardly any good ones.
constexpr int kMaxSubstitutes = 200;

// Each worker's memory, reused from row to row.
struct Workspace {
  std::string record;
  Decoder decoder;
  ViewRenderer renderer;
};

template <typename Function>
void AddRowField(v1::BatchHeader& header, std::string_view name, v1::DataType dtype,
                 const std::vector<Row>& rows, Function value_of) {
  v1::Tensor& tensor = *header.add_tensors();
  tensor.set_name(name);
  tensor.set_dtype(dtype);
  tensor.add_shape(std::ssize(rows));
  tensor.mutable_values()->Reserve(rows.size());
  for (const Row& row : rows) tensor.add_values(std::invoke(value_of, row));
}

void AddViewRows(v1::BatchHeader& header, const BatchLayout::Image& image) {
  v1::Tensor& tensor = *header.add_tensors();
  tensor.set_name(RowsFieldOf(image.tensor.name()));
  tensor.set_dtype(v1::DATA_TYPE_INT64);
  tensor.add_shape(image.tensor.shape(0));
  for (int row = 0; row < std::ssize(image.slots); ++row) {
    if (image.slots[row] != BatchLayout::kAbsent) tensor.add_values(row);
  }
}

}  // namespace

absl::StatusOr<BatchMaker> BatchMaker::Create(std::shared_ptr<const Pipeline> pipeline,
                                              const Slice& slice) {
  LADLE_ASSIGN_OR_RETURN(BatchLayout layout, BatchLayout::Create(*pipeline, slice));
  return BatchMaker(std::move(pipeline), slice, std::move(layout));
}

void BatchMaker::Prefetch(int64_t step) const {
  for (int row = 0; row < layout_.rows; ++row) {
    if (const auto draw = pipeline_->sampler().At(step, slice_.GlobalRow(row))) {
      pipeline_->sources()[draw->source].dataset->shards().Prefetch(draw->record);
    }
  }
}

absl::Status BatchMaker::FillRow(Batch& batch, int row) const {
  const v1::Pipeline& spec = pipeline_->spec();
  batch.rows[row] = Row();
  const std::optional<Draw> draw = pipeline_->sampler().At(batch.step, slice_.GlobalRow(row));
  if (!draw) {
    FillWithPadding(batch, row);
    return absl::OkStatus();
  }
  for (int64_t attempt = 0, record = draw->record;;
       record = pipeline_->sampler().Substitute(*draw, attempt++)) {
    absl::Status status = FillFromRecord(*draw, record, batch, row);
    if (status.ok()) return status;
    status = At(absl::StrCat("dataset ", Quoted(spec.sources(draw->source).dataset()), ": ",
                             pipeline_->sources()[draw->source].dataset->shards().Place(record)),
                status);
    if (!IsBadRecord(status)) return status;
    if (spec.on_error() != v1::ON_ERROR_SKIP) {
      return BadRecord(absl::StrCat(status.message(), "; set on_error: skip to continue"));
    }
    if (attempt == kMaxSubstitutes) {
      return At(absl::StrCat("no sound record in ", kMaxSubstitutes, " tries"), status);
    }
    batch.rows[row].skipped.push_back({draw->source, record, status});
    if (!spec.is_training()) {
      FillWithPadding(batch, row);
      return absl::OkStatus();
    }
  }
}

absl::Status BatchMaker::FillFromRecord(const Draw& draw, int64_t record, Batch& batch,
                                        int row) const {
  thread_local Workspace workspace;
  const v1::Pipeline& spec = pipeline_->spec();
  const Pipeline::Source& source = pipeline_->sources()[draw.source];
  const Dataset& dataset = *source.dataset;
  Row& info = batch.rows[row];
  Stopwatch stopwatch;

  LADLE_ASSIGN_OR_RETURN(const Example example, dataset.Read(record, workspace.record));
  LADLE_ASSIGN_OR_RETURN(const std::string_view encoded, example.Bytes(dataset.probe().image_key));
  std::optional<int> label;
  if (!spec.sources(draw.source).unlabeled()) {
    LADLE_ASSIGN_OR_RETURN(label, dataset.Label(example, spec.num_classes(), spec.is_training()));
  }
  info.times.read += stopwatch.Lap();

  LADLE_ASSIGN_OR_RETURN(const Size size, workspace.decoder.Open(encoded));
  info.times.decode += stopwatch.Lap();
  LADLE_ASSIGN_OR_RETURN(
      const Rect region,
      workspace.renderer.Choose(source, size, pipeline_->sampler().TransformRng(draw)));
  info.times.transform += stopwatch.Lap();
  const bool known_sound = dataset.IsKnownSound(record);
  LADLE_ASSIGN_OR_RETURN(const ImageView pixels, workspace.decoder.Decode(region, known_sound));
  if (!known_sound) dataset.MarkSound(record);
  info.times.decode += stopwatch.Lap();

  workspace.renderer.Render(
      source, pixels, [&](const ViewTree::Node& view) { return DestinationOf(view, batch, row); });
  info.times.transform += stopwatch.Lap();
  info.source = draw.source;
  info.index = record;
  info.label = label.value_or(-1);
  return absl::OkStatus();
}

// Black pixels, converted like any others, so that compact and finished batches agree.
void BatchMaker::FillWithPadding(Batch& batch, int row) const {
  const Pipeline::Source& source = pipeline_->sources().front();
  ImageBuffer buffer;
  for (int n = 0; const ViewTree::Node& view : source.tree.nodes) {
    const Size size = source.sizes[n++];
    if (view.field.empty()) continue;
    const MutableImageView black = buffer.Reset(size);
    Fill({}, black);
    const auto [data, format] = DestinationOf(view, batch, row);
    ConvertToTensor(black, format, data);
  }
}

Destination BatchMaker::DestinationOf(const ViewTree::Node& view, const Batch& batch,
                                      int row) const {
  const BatchLayout::Image& image = *std::ranges::find_if(
      layout_.images, [&](const auto& candidate) { return candidate.tensor.name() == view.field; });
  return {batch.memory.data() + image.offset + image.slots[row] * image.row_bytes,
          {image.type, image.channels_first, view.chain->normalization().value_or(ScaleOffset())}};
}

v1::BatchHeader BatchMaker::Header(const std::vector<Row>& rows) const {
  v1::BatchHeader header;
  for (const BatchLayout::Image& image : layout_.images) {
    *header.add_tensors() = image.tensor;
    if (!pipeline_->spec().views().empty()) AddViewRows(header, image);
  }
  // Labels and indexes have the type that PyTorch's losses and indexing take.
  AddRowField(header, "label", v1::DATA_TYPE_INT64, rows, &Row::label);
  AddRowField(header, "source", v1::DATA_TYPE_INT32, rows, &Row::source);
  AddRowField(header, "index", v1::DATA_TYPE_INT64, rows, &Row::index);
  AddRowField(header, "valid", v1::DATA_TYPE_BOOL, rows, &Row::valid);
  header.set_skipped_rows(
      std::ranges::count_if(rows, [](const Row& row) { return !row.skipped.empty(); }));
  return header;
}

void BatchMaker::Complete(Batch& batch) const {
  batch.header = Header(batch.rows);
  batch.header.set_step(batch.step);
  batch.payloads.clear();
  for (const BatchLayout::Image& image : layout_.images) {
    batch.payloads.emplace_back(reinterpret_cast<const char*>(batch.memory.data() + image.offset),
                                image.tensor.chunked_bytes());
  }
}

}  // namespace ladle
