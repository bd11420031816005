#include "core/batch/describe.h"

#include "core/base/status.h"
#include "core/batch/batch_maker.h"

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
    source.set_num_records(dataset->shards().num_records());
    source.set_num_shards(dataset->shards().ShardSizes().size());
    source.set_rows(spec.sources(s).rows());
    source.set_steps_per_pass(static_cast<double>(source.num_records()) /
                              (spec.is_training() ? source.rows() : spec.global_batch_size()));
  }
  for (int row = 0; spec.is_training() && row < maker.layout().rows; ++row) {
    v1::SourceDescription& source =
        *description.mutable_sources(pipeline.sampler().SourceOfRow(maker.slice().GlobalRow(row)));
    source.set_rank_rows(source.rank_rows() + 1);
  }
}

}  // namespace

absl::StatusOr<v1::PipelineDescription> Describe(const std::shared_ptr<const Pipeline>& pipeline,
                                                 int rank, int world_size) {
  LADLE_ASSIGN_OR_RETURN(const BatchMaker finished,
                         BatchMaker::Create(pipeline, {rank, world_size, /*compact=*/false}));
  LADLE_ASSIGN_OR_RETURN(const BatchLayout compact,
                         BatchLayout::Create(*pipeline, {rank, world_size, /*compact=*/true}));
  v1::PipelineDescription description;
  *description.mutable_plan() = pipeline->plan();
  DescribeSources(finished, description);
  *description.mutable_tensors() = finished.Header(std::vector<Row>(compact.rows)).tensors();
  for (v1::Tensor& tensor : *description.mutable_tensors()) {
    tensor.clear_values();
    tensor.clear_chunked_bytes();
  }
  description.set_batch_bytes(finished.layout().bytes);
  description.set_compact_batch_bytes(compact.bytes);
  if (const auto steps = pipeline->num_steps()) description.set_num_steps(*steps);
  return description;
}

}  // namespace ladle
