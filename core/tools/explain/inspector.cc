#include "core/tools/explain/inspector.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/base/thread_scratch.h"
#include "core/config/checks.h"
#include "core/data/stored_classes.h"
#include "core/fields/cast.h"
#include "core/images/sample_image.h"
#include "core/kernels/copy.h"
#include "core/labels/image_classes.h"
#include "core/tools/explain/row_mask.h"
#include "core/tools/explain/row_objects.h"

namespace ladle {
namespace {

constexpr int kMaxTargetsTold = 12;
constexpr size_t kMaxNameBytes = 200;

// One row of a field of numbers.
template <typename T>
absl::StatusOr<std::vector<T>> RowOf(Field field, int row, v1::DataType dtype) {
  field.data = {field.data, field.data.get() + field.bytes() / field.shape[0] * row};
  field.shape[0] = 1;
  LADLE_ASSIGN_OR_RETURN(const Field cast, Cast(field, dtype));
  const std::span<T> values = cast.As<T>();
  return std::vector<T>(values.begin(), values.end());
}

std::string LabelText(const Field& labels, int row) {
  const absl::StatusOr<std::vector<double>> values =
      RowOf<double>(labels, row, v1::DATA_TYPE_FLOAT64);
  if (!values.ok()) {
    const std::string_view text(labels.As<char>().data() + labels.bytes() / labels.shape[0] * row,
                                labels.text_bytes);
    return std::string(text.substr(0, text.find('\0')));
  }
  if (labels.shape.size() == 1) return absl::StrFormat("%.10g", values->front());
  const double lowest = std::ranges::min(*values);
  std::vector<std::string> told;
  for (size_t i = 0; i < values->size() && told.size() < kMaxTargetsTold; ++i) {
    if ((*values)[i] > lowest) told.push_back(absl::StrFormat("%d: %.3g", i, (*values)[i]));
  }
  return absl::StrCat("{", absl::StrJoin(told, ", "), "}");
}

void TellChannels(const std::vector<float>& tensor, const TensorShape& shape,
                  v1::ViewExplanation& view) {
  for (int c = 0; c < shape.channels; ++c) {
    double low = std::numeric_limits<double>::infinity(), high = -low, sum = 0;
    for (int y = 0; y < shape.size.height; ++y) {
      for (int x = 0; x < shape.size.width; ++x) {
        const double value = tensor[shape.IndexOf(y, x, c)];
        low = std::min(low, value);
        high = std::max(high, value);
        sum += value;
      }
    }
    view.add_min(low);
    view.add_max(high);
    view.add_mean(sum / shape.size.pixels());
  }
}

void TellOps(const std::vector<Trace::Step>& steps, v1::ViewExplanation& view) {
  for (const Trace::Step& step : steps) {
    v1::AppliedOp& op = *view.add_ops();
    op.set_number(view.ops_size());
    op.set_place(step.place);
    op.set_name(step.name);
    op.set_arguments(step.arguments);
    op.set_no_change(step.edits.empty() && step.arguments.empty());
  }
}

}  // namespace

// Writes into an inspection what becomes of one row's sample.
class StepInspector::Recorder final : public SampleObserver {
 public:
  Recorder(const StepInspector& inspector, int row, RowInspection& inspection)
      : inspector_(inspector),
        pipeline_(inspector.maker_.pipeline()),
        copy_(row % pipeline_.rows_per_sample()),
        inspection_(inspection) {}

  // Leaves the inspection as that of padding.
  void Clear() {
    inspection_ = {};
    inspection_.format_ = pipeline_.format();
    inspection_.explanation_.set_source(-1);
    inspection_.explanation_.set_index(-1);
  }

  void OnStart(const Draw& draw) override {
    Clear();
    const v1::Source& given = pipeline_.spec().sources(draw.source);
    const Reader::Location location =
        pipeline_.sources()[draw.source].dataset->reader->Locate(draw.record);
    v1::RowExplanation& told = inspection_.explanation_;
    told.set_source(draw.source);
    told.set_dataset(given.dataset());
    told.set_index(draw.record);
    told.set_pass(draw.pass);
    told.set_repeat(draw.repeat);
    if (draw.augmentation >= 0) told.set_augmentation(draw.augmentation);
    told.set_label_version(given.labels().version());
    told.set_shard(AsUtf8(location.file));
    told.set_record_in_shard(location.record_in_file);
    told.set_byte_offset(location.byte_offset);
  }

  // A fault in the record is left for the sample itself to meet, in its own order.
  absl::Status OnRead(const Sample& sample) override {
    const Pipeline::Source& source = pipeline_.sources()[sample.source];
    const auto stored = StoredLabels(*source.dataset, *sample.record).value_or(std::nullopt);
    if (stored && !source.labels.key().empty()) {
      inspection_.explanation_.mutable_stored_label()->Assign(stored->begin(), stored->end());
    }
    const absl::Status kept = KeepImage(*source.images, sample);
    return IsBadRecord(kept) ? absl::OkStatus() : kept;
  }

  void OnChosen(const Sample& sample, const ViewRenderer& renderer) override {
    inspection_.explanation_.set_confidence(sample.label.confidence);
    for (const StoredObject& object : sample.objects) {
      inspection_.class_names_.push_back(AsUtf8(object.class_name.substr(0, kMaxNameBytes)));
    }
    const Pipeline::Source& source = pipeline_.sources()[sample.source];
    std::map<std::pair<std::string, int>, std::string> names;
    for (int n = 0; const ViewTree::Node& node : source.tree.nodes) {
      const ViewRenderer::Choice& choice = renderer.ChoiceOf(source, copy_, n++);
      if (node.field.empty()) continue;
      const std::string name =
          node.count > 0 ? absl::StrCat(node.field, "[", node.draw, "]") : node.field;
      inspection_.views_[name] = {
          &node, choice.recipe.size(),  &node.chain->normalization(), choice.trace.steps,
          {},    choice.scene.forward()};
      names[{node.field, node.draw}] = name;
    }
    for (const auto& [order, name] : names) {
      v1::ViewExplanation& explained = *inspection_.explanation_.add_views();
      explained.set_name(name);
      TellOps(inspection_.views_.at(name).steps, explained);
    }
  }

 private:
  // The sample decodes only what its crops need, but people are shown the whole image.
  absl::Status KeepImage(const ImageLoader& images, const Sample& sample) {
    const auto& check = inspector_.check_scratch_;
    SampleImage image;
    LADLE_RETURN_IF_ERROR(image.Read(images, sample.index, Wanted::kAllButImage, check).status());
    LADLE_ASSIGN_OR_RETURN(const Size size, image.Open(check));
    inspection_.explanation_.add_image_size(size.height);
    inspection_.explanation_.add_image_size(size.width);
    // The image is kept, first beside the record and a decoder, and later beside a canvas with two
    // more.
    const size_t image_bytes = size.pixels() * kChannels;
    LADLE_ASSIGN_OR_RETURN(const ImageView pixels, image.Decode({0, 0, size}, [&](size_t bytes) {
      return check(image_bytes + std::max(bytes, 2 * image_bytes));
    }));
    const MutableImageView kept = inspection_.decoded_buffer_.Reset(size);
    Copy(pixels, kept);
    inspection_.decoded_ = kept;
    return absl::OkStatus();
  }

  const StepInspector& inspector_;
  const Pipeline& pipeline_;
  const int copy_;
  RowInspection& inspection_;
};

StepInspector::StepInspector(const BatchMaker& maker, int64_t step, std::function<bool()> cancelled,
                             std::function<absl::Status(size_t bytes)> check_scratch)
    : maker_(maker),
      cancelled_(std::move(cancelled)),
      check_scratch_(std::move(check_scratch)),
      batch_(maker.layout().bytes, maker.layout().rows) {
  batch_.step = step;
}

absl::StatusOr<RowInspection> StepInspector::Inspect(int row) {
  const Pipeline& pipeline = maker_.pipeline();
  LADLE_RETURN_IF_ERROR(
      CheckRange("step", batch_.step, {0, pipeline.num_steps().value_or(kMaxStep) - 1.0}));
  LADLE_RETURN_IF_ERROR(CheckRange("row", row, {0, maker_.layout().rows - 1.0}));
  RowInspection inspection;
  absl::Status status = MakeBatch(row, inspection);
  // Showing the row takes memory of its own.
  FreeThreadScratch();
  const int first_row = row - row % pipeline.rows_per_sample();
  for (const SkippedRecord& skipped : batch_.rows[first_row].skipped) {
    inspection.explanation_.add_skipped(AsUtf8(skipped.cause.message()));
  }
  if (status.ok()) status = ReadTensors(row, inspection);
  inspection.explanation_.set_error(AsUtf8(status.message()));
  return inspection;
}

absl::Status StepInspector::MakeBatch(int row, RowInspection& inspection) {
  Recorder recorder(*this, row, inspection);
  recorder.Clear();
  // The sample is made while the recorder holds its whole image.
  const auto check = [&](size_t bytes) {
    return check_scratch_(bytes + inspection.decoded_.size.pixels() * kChannels);
  };
  LADLE_RETURN_IF_ERROR(
      maker_.FillSample(batch_, row / maker_.pipeline().rows_per_sample(), check, &recorder));
  if (!batch_.rows[row].valid()) recorder.Clear();
  if (!maker_.pipeline().spec().batch_transforms().empty()) {
    const std::span memory(batch_.memory.data(), maker_.layout().bytes);
    if (unmixed_.empty()) {
      for (int sample = 0; sample < maker_.layout().samples; ++sample) {
        if (cancelled_()) return absl::CancelledError();
        LADLE_RETURN_IF_ERROR(maker_.FillSample(batch_, sample, check));
      }
      unmixed_.assign(memory.begin(), memory.end());
    }
    std::ranges::copy(unmixed_, memory.begin());
  }
  RowNotes notes = {row, inspection.explanation_};
  return maker_.Complete(batch_, &notes);
}

absl::Status StepInspector::ReadTensors(int row, RowInspection& inspection) const {
  const v1::Pipeline& spec = maker_.pipeline().spec();
  const bool has_objects = spec.has_detection();
  if (HasImageClasses(spec))
    inspection.explanation_.set_label(LabelText(batch_.fields.at("label"), row));
  const TensorFormat& format = inspection.format_;
  for (v1::ViewExplanation& explained : *inspection.explanation_.mutable_views()) {
    RowInspection::View& view = inspection.views_.at(explained.name());
    if (has_objects)
      view.objects =
          TellObjects(maker_, batch_, row, inspection.class_names_, view.size, explained);
    const BatchLayout::Image& image = *maker_.layout().Find(view.node->field);
    if (spec.has_segmentation()) {
      view.mask = TellMask(spec, batch_.fields, *view.node, image.slots[row], view.size,
                           view.forward, explained);
    }
    Field field = batch_.fields.at(view.node->field);
    if (field.shape != image.field.shape || field.dtype == v1::DATA_TYPE_STRING) continue;
    int place = image.slots[row];
    if (view.node->count > 0) {
      // Each draw is taken for a row of its own.
      field.shape[0] *= std::exchange(field.shape[1], 1);
      place = place * view.node->count + view.node->draw;
    }
    LADLE_ASSIGN_OR_RETURN(view.tensor, RowOf<float>(field, place, v1::DATA_TYPE_FLOAT32));
    TellChannels(view.tensor, {view.size, ChannelCount(format.channels), format.channels_first},
                 explained);
  }
  return absl::OkStatus();
}

}  // namespace ladle
