// One sample's way from its record to its rows.

#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/batch/batch.h"
#include "core/batch/view_renderer.h"
#include "core/images/shrinker.h"
#include "core/pipeline/pipeline.h"

namespace ladle {

// Watches a sample being made. What it is shown lasts only for the call.
class SampleObserver {
 public:
  virtual ~SampleObserver() = default;
  // Before anything is read. Under `on_error: skip` one sample may try several records.
  virtual void OnStart(const Draw& draw) = 0;
  virtual absl::Status OnRead(const Sample& sample) = 0;
  // The ops have chosen, and `renderer` has a trace of each view.
  virtual void OnChosen(const Sample& sample, const ViewRenderer& renderer) = 0;
};

// Where a sample's rows go. Most samples have only `copy` 0.
struct SampleRows {
  absl::FunctionRef<Destination(int copy, const ViewTree::Node& view, Size size)> pixels;
  absl::FunctionRef<uint8_t*(int copy, int column)> column;
  StageTimes& times;
};

// Whether a source's samples need the bytes of the stored image, even if it has a copy.
Wanted WantedOf(const Pipeline& pipeline, int source);

// Errors do not name the record. The working memory stays with the thread, as ThreadScratch.
absl::Status MakeSample(const Pipeline& pipeline, const Draw& draw, const SampleRows& rows,
                        ScratchCheck check, SampleObserver* observer);

// Fails as MakeSample() would for one random draw of the ops, but touches no pixel. `sample` has a
// record whose image is sound, and that image's stored size.
absl::Status TrySample(const Pipeline& pipeline, Sample sample);

}  // namespace ladle
