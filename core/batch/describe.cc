#include "core/batch/describe.h"

#include <map>

#include "absl/log/log.h"
#include "core/base/status.h"
#include "core/batch/batch_fields.h"
#include "core/batch/batch_maker.h"
#include "core/batch/read_pattern.h"
#include "core/targets/objects/objects.h"
#include "google/protobuf/io/coded_stream.h"

namespace ladle {
namespace {

void DescribeSources(const BatchMaker& maker, v1::PipelineDescription& description) {
  const Pipeline& pipeline = maker.pipeline();
  const v1::Pipeline& spec = pipeline.spec();
  for (int s = 0; s < spec.sources_size(); ++s) {
    v1::SourceDescription& source = *description.add_sources();
    source.set_dataset(spec.sources(s).dataset());
    const Dataset* dataset = pipeline.sources()[s].dataset.get();
    if (dataset == nullptr) continue;
    source.set_num_records(dataset->num_records());
    source.set_num_shards(dataset->reader->manifest().shard_sizes.size());
    const SourceLabels& labels = pipeline.sources()[s].labels;
    if (spec.sources(s).has_labels()) *source.mutable_selection() = labels.report();
    if (const auto filtered = labels.filtered()) source.set_num_filtered_records(filtered->count);
    source.set_rows(spec.sources(s).rows());
    source.set_steps_per_pass(static_cast<double>(pipeline.sampler().NumSlots(s)) *
                              pipeline.rows_per_sample() /
                              (spec.is_training() ? source.rows() : spec.global_batch_size()));
  }
  for (int sample = 0; spec.is_training() && sample < maker.layout().samples; ++sample) {
    v1::SourceDescription& source = *description.mutable_sources(
        pipeline.sampler().SourceOfSample(maker.slice().GlobalSample(sample)));
    source.set_rank_rows(source.rank_rows() + pipeline.rows_per_sample());
  }
}

// What all of the batch's forms have in common.
void DescribeTensors(const BatchMaker& maker, v1::PipelineDescription& description) {
  std::map<std::string, v1::Tensor> tensors;
  for (const Fields& form : maker.forms()) {
    for (const auto& [name, field] : form) {
      v1::Tensor tensor = TensorOf(maker.pipeline(), maker.layout(), name, field);
      if (field.varies) tensor.set_shape(0, -1);
      for (const int axis : field.padded_axes) tensor.set_shape(axis, -1);
      v1::Tensor& common = tensors.emplace(name, tensor).first->second;
      if (common.dtype() != tensor.dtype()) common.clear_dtype();
      if (common.shape_size() != tensor.shape_size()) common.clear_shape();
      for (int axis = 0; axis < common.shape_size(); ++axis) {
        if (common.shape(axis) != tensor.shape(axis)) common.set_shape(axis, -1);
      }
    }
  }
  for (const auto& [name, tensor] : tensors) *description.add_tensors() = tensor;
}

// Whoever has stated `max_num_instances` has thought about the slots already.
void AdviseOnMasks(const v1::Pipeline& spec, v1::PipelineDescription& description) {
  const v1::Detection& detection = spec.detection();
  if (!detection.include_mask() || detection.has_mask_crop_size() ||
      detection.has_max_num_instances() || spec.has_pad_batch()) {
    return;
  }
  description.add_advice(absl::StrCat(
      "each row carries ", ObjectSlots(detection),
      " whole masks, used or not, which is slow; set pad_batch with the images' max_size, or "
      "detection.max_num_instances"));
}

// Comes last, since the names are left out if they would keep a client from getting the rest.
void DescribeClasses(const Pipeline& pipeline, v1::PipelineDescription& description) {
  // What gRPC's clients accept unless they are told otherwise.
  constexpr size_t kMaxMessageBytes = 4 << 20;
  const Numbering& numbering = pipeline.numbering();
  const int stated = pipeline.spec().num_classes();
  description.set_num_classes(stated > 0 ? stated : numbering.count());
  if (numbering.names == nullptr) return;
  size_t bytes = description.ByteSizeLong();
  for (const std::string& name : *numbering.names) {
    description.add_classes(AsUtf8(name));
    const size_t length = description.classes().rbegin()->size();
    bytes += 1 + google::protobuf::io::CodedOutputStream::VarintSize64(length) + length;
    if (bytes > kMaxMessageBytes) {
      description.clear_classes();
      return;
    }
  }
}

}  // namespace

absl::StatusOr<v1::PipelineDescription> Describe(const std::shared_ptr<const Pipeline>& pipeline,
                                                 int rank, int world_size) {
  LADLE_ASSIGN_OR_RETURN(const BatchMaker finished,
                         BatchMaker::Create(pipeline, {rank, world_size, /*compact=*/false}));
  LADLE_ASSIGN_OR_RETURN(const BatchMaker compact,
                         BatchMaker::Create(pipeline, {rank, world_size, /*compact=*/true}));
  v1::PipelineDescription description;
  *description.mutable_plan() = pipeline->plan();
  DescribeSources(finished, description);
  DescribeTensors(finished, description);
  description.set_batch_bytes(finished.max_bytes());
  description.set_compact_batch_bytes(compact.max_bytes());
  if (const auto steps = pipeline->num_steps()) description.set_num_steps(*steps);
  description.set_stretch_steps(ReadPatternOf(*pipeline, {rank, world_size}).stretch_steps);
  AdviseOnMasks(pipeline->spec(), description);
  DescribeClasses(*pipeline, description);
  return description;
}

absl::Status CheckServable(const Catalog& catalog, const std::string& name) {
  LADLE_ASSIGN_OR_RETURN(const auto pipeline, catalog.Build(name));
  const absl::Status status = BatchMaker::Create(pipeline, Slice()).status();
  // A batch too large for one rank may do for several.
  return absl::IsResourceExhausted(status) ? absl::OkStatus() : status;
}

absl::Status CheckWorthServing(const Catalog& catalog, bool strict) {
  for (const std::string& name : catalog.DatasetNames()) {
    if (strict) LADLE_RETURN_IF_ERROR(catalog.FindDataset(name).status());
  }
  absl::Status first_error;
  bool any_works = false;
  for (const std::string& name : catalog.PipelineNames()) {
    const absl::Status status = At("pipeline " + Quoted(name), CheckServable(catalog, name));
    if (AwaitsLabels(status)) {
      LOG(INFO) << "cannot yet serve " << status.message();
      any_works = true;
      continue;
    }
    LOG_IF(ERROR, !status.ok()) << "cannot serve " << status.message();
    first_error.Update(status);
    any_works |= status.ok();
  }
  return any_works && !strict ? absl::OkStatus() : first_error;
}

}  // namespace ladle
