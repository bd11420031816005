#include "core/batch/batch_maker.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/batch/batch_fields.h"
#include "core/batch/batch_padding.h"
#include "core/kernels/copy.h"

namespace ladle {
namespace {

// A row that meets this many bad records in a row is in a dataset with hardly any good ones.
constexpr int kMaxSubstitutes = 200;

}  // namespace

absl::StatusOr<BatchMaker> BatchMaker::Create(std::shared_ptr<const Pipeline> pipeline,
                                              const Slice& slice) {
  LADLE_ASSIGN_OR_RETURN(BatchLayout layout, BatchLayout::Create(*pipeline, slice));
  LADLE_ASSIGN_OR_RETURN(const Fields fields, GatherFields(*pipeline, layout, nullptr));
  BatchMaker maker(std::move(pipeline), slice, std::move(layout));
  LADLE_ASSIGN_OR_RETURN(auto outcomes, maker.pipeline_->batch_chain().DryRun(fields));
  maker.forms_ = std::move(outcomes.forms);
  for (const Fields& form : maker.forms_) {
    size_t bytes = 0;
    for (const auto& [name, field] : form) bytes += field.bytes();
    maker.max_bytes_ = std::max(maker.max_bytes_, bytes);
  }
  const size_t largest = std::max(maker.max_bytes_, maker.layout_.bytes);
  if (largest <= kMaxBatchBytes) return maker;
  return absl::ResourceExhaustedError(absl::StrCat("a rank's batch would take ", largest >> 20,
                                                   " MiB; the limit is ", kMaxBatchBytes >> 20,
                                                   " MiB"));
}

absl::Status BatchMaker::FillSample(Batch& batch, int sample, ScratchCheck check,
                                    SampleObserver* observer) const {
  const v1::Pipeline& spec = pipeline_->spec();
  if (const int64_t first = pipeline_->plan().segment().first_step(); batch.step < first) {
    return Invalid("step ", batch.step, " comes before this plan, which takes over at step ",
                   first);
  }
  const int row = sample * pipeline_->rows_per_sample();
  const std::span rows = std::span(batch.rows).subspan(row, pipeline_->rows_per_sample());
  std::ranges::fill(rows, Row());
  const std::optional<Draw> draw = pipeline_->sampler().At(batch.step, slice_.GlobalSample(sample));
  if (!draw) return FillWithPadding(batch, row);
  const auto pixels = [&](int copy, const ViewTree::Node& view, Size size) {
    if (spec.has_pad_batch()) rows[copy].sizes[{view.field, view.draw}] = size;
    return DestinationOf(view, batch, row + copy);
  };
  const auto columns = [&](int copy, int column) { return PlaceOf(column, batch, row + copy); };
  Draw tried = *draw;
  for (int64_t attempt = 0;; tried.record = pipeline_->sampler().Substitute(*draw, attempt++)) {
    absl::Status status =
        MakeSample(*pipeline_, tried, {pixels, columns, rows[0].times}, check, observer);
    if (status.ok()) {
      for (Row& each : rows) {
        each.source = tried.source;
        each.index = tried.record;
      }
      return status;
    }
    status =
        At(absl::StrCat("dataset ", Quoted(spec.sources(tried.source).dataset()), ": ",
                        pipeline_->sources()[tried.source].dataset->reader->Place(tried.record)),
           status);
    if (!IsBadRecord(status)) return status;
    if (spec.on_error() != v1::ON_ERROR_SKIP) {
      return BadRecord(absl::StrCat(status.message(), "; set on_error: skip to continue"));
    }
    if (attempt == kMaxSubstitutes) {
      return At(absl::StrCat("no sound record in ", kMaxSubstitutes, " tries"), status);
    }
    rows[0].skipped.push_back({tried.source, tried.record, status});
    if (!spec.is_training()) return FillWithPadding(batch, row);
  }
}

// Black pixels, converted like any others, so that compact and finished batches agree.
absl::Status BatchMaker::FillWithPadding(Batch& batch, int first_row) const {
  const Pipeline::Source& source = pipeline_->sources().front();
  for (int row = first_row; row < first_row + pipeline_->rows_per_sample(); ++row) {
    LADLE_RETURN_IF_ERROR(
        pipeline_->targets().WritePadding([&](int column) { return PlaceOf(column, batch, row); }));
  }
  if (source.sizes_are_limits) return absl::OkStatus();
  ImageBuffer buffer;
  for (int n = 0; const ViewTree::Node& view : source.tree.nodes) {
    const Size size = source.sizes[n++];
    if (view.field.empty()) continue;
    const MutableImageView black = buffer.Reset(size);
    Fill({}, black);
    for (int row = first_row; row < first_row + pipeline_->rows_per_sample(); ++row) {
      const auto [data, format] = DestinationOf(view, batch, row);
      ConvertToTensor(black, format, data);
    }
  }
  return absl::OkStatus();
}

Destination BatchMaker::DestinationOf(const ViewTree::Node& view, const Batch& batch,
                                      int row) const {
  const BatchLayout::Image& image = *layout_.Find(view.field);
  TensorFormat format = pipeline_->format();
  format.scale_offset = view.chain->normalization().scale_offset;
  if (image.finish) format.type = ElementType::kUint8;
  const size_t draws = std::max(view.count, 1);
  const size_t image_bytes = image.field.bytes() / (image.field.shape[0] * draws);
  const size_t place = image.slots[row] * draws + view.draw;
  return {batch.memory.data() + image.offset + place * image_bytes, format};
}

absl::Status BatchMaker::Complete(Batch& batch, RowNotes* notes) const {
  const Stopwatch stopwatch;
  LADLE_ASSIGN_OR_RETURN(batch.fields, GatherFields(*pipeline_, layout_, &batch));
  // A row that is being explained is shown at its own size, and the others may not have been made.
  if (pipeline_->spec().has_pad_batch() && notes == nullptr) {
    const auto format_of = [&](const ViewTree::Node& view, int row) {
      return DestinationOf(view, batch, row).format;
    };
    LADLE_RETURN_IF_ERROR(PadToLargest(*pipeline_, layout_, format_of, batch));
  }
  const Rng rng = pipeline_->sampler().BatchRng(batch.step, slice_.rank);
  LADLE_RETURN_IF_ERROR(At(absl::StrCat("step ", batch.step),
                           pipeline_->batch_chain().Run(batch.fields, rng, notes)));
  batch.seconds_to_complete = stopwatch.Elapsed();
  return WriteHeader(*pipeline_, layout_, batch);
}

}  // namespace ladle
