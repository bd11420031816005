#include "core/scheduling/memory_needs.h"

#include <algorithm>
#include <vector>

#include "core/base/status.h"
#include "core/batch/batch_fields.h"

namespace ladle {
namespace {

constexpr size_t kCallBytes = 64 << 10;
// A row's numbers in the header, as a message and serialised.
constexpr size_t kHeaderBytesARow = 128;
// The request, the list of open streams and the pipeline each hold the plan; the ops are as large.
constexpr size_t kPlanCopies = 4;
constexpr size_t kOrdinaryWorkerBytes = 32 << 20;
// Random ops choose other sizes each time.
constexpr int kTrials = 32;

// Each view's canvas draws back and forth between two images.
size_t CanvasBytes(const Pipeline::Source& source, const Rng& rng) {
  size_t bytes = 0;
  std::vector<Size> results;
  Recipe recipe;
  for (const ViewTree::Node& node : source.tree.nodes) {
    recipe.Reset(node.parent == ViewTree::kNone ? source.dataset->probe().image_size
                                                : results[node.parent]);
    const Size input = recipe.size();
    if (!node.Choose(rng, recipe).ok()) break;
    results.push_back(recipe.size());
    // Most pipelines start with a crop, so only what ops make larger counts in full.
    const Size largest = recipe.largest() == input && node.parent == ViewTree::kNone
                             ? recipe.size()
                             : recipe.largest();
    bytes += 2 * largest.pixels() * kChannels;
  }
  return bytes;
}

}  // namespace

absl::StatusOr<MemoryNeeds> MemoryNeeds::Of(const BatchMaker& maker) {
  const Pipeline& pipeline = maker.pipeline();
  const BatchLayout& layout = maker.layout();
  const size_t foreseen_before = FieldBytesForeseen();
  LADLE_ASSIGN_OR_RETURN(const Fields fields, GatherFields(pipeline, layout, nullptr));
  LADLE_RETURN_IF_ERROR(pipeline.batch_chain().Outcomes(fields).status());

  MemoryNeeds needs;
  needs.batch = layout.bytes + (FieldBytesForeseen() - foreseen_before) +
                layout.rows * (sizeof(Row) + kHeaderBytesARow);
  needs.state = kCallBytes + kPlanCopies * pipeline.plan().SpaceUsedLong() +
                layout.images.size() * layout.rows * sizeof(int);
  size_t canvases = kOrdinaryWorkerBytes;
  const int trials = std::max<int>(kTrials / pipeline.sources().size(), 1);
  for (const Pipeline::Source& source : pipeline.sources()) {
    for (int trial = 0; source.dataset != nullptr && trial < trials; ++trial) {
      canvases = std::max(canvases, CanvasBytes(source, Rng(trial)));
    }
  }
  needs.worker = canvases - kOrdinaryWorkerBytes;
  return needs;
}

}  // namespace ladle
