#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/labels/source_labels.h"
#include "core/pipeline/class_numbering.h"
#include "core/pipeline/opened_dataset.h"
#include "core/pipeline/program.h"
#include "core/sampling/sampler.h"
#include "core/targets/target.h"
#include "ladle/v1/plan.pb.h"

namespace ladle {

// Raise this whenever any order, random draw or pixel changes; the golden tests tell when. It keeps
// replicas of different releases from being mixed, and a resumed run from changing unnoticed.
inline constexpr int kPixelVersion = 1;

// Whether all that kept a pipeline from being made is that it names a label version that its
// teacher has yet to write.
bool AwaitsLabels(const absl::Status& status);

// A pipeline bound to its data and checked against it, for all ranks and for one segment of a run.
// Immutable.
class Pipeline {
 public:
  struct Source {
    // These two are null for a source that is turned off.
    std::shared_ptr<const Dataset> dataset;
    std::shared_ptr<const ImageLoader> images;
    SourceLabels labels;
    ViewTree tree;
    // What each node of the tree must produce.
    std::vector<Size> sizes;
    // Under `pad_batch`, a node may also produce less.
    bool sizes_are_limits = false;
  };

  // May wait for storage, to load labels and select by them. `segment` must be complete.
  static absl::StatusOr<std::shared_ptr<const Pipeline>> Create(Program program,
                                                                const v1::Segment& segment,
                                                                Numbering numbering,
                                                                DatasetFinder find_dataset);

  const v1::Plan& plan() const { return plan_; }
  const v1::Pipeline& spec() const { return plan_.pipeline(); }
  const std::vector<Source>& sources() const { return sources_; }
  const Sampler& sampler() const { return sampler_; }
  const TensorFormat& format() const { return format_; }
  const BatchChain& batch_chain() const { return batch_chain_; }
  const Target& targets() const { return *targets_; }
  const Numbering& numbering() const { return numbering_; }
  int rows_per_sample() const { return rows_per_sample_; }
  // Empty if the stream is endless.
  std::optional<int64_t> num_steps() const;

 private:
  Pipeline(Program program, const v1::Segment& segment, std::vector<Source> sources,
           std::unique_ptr<const Target> targets, Numbering numbering);

  v1::Plan plan_;
  const std::vector<Source> sources_;
  const TensorFormat format_;
  const BatchChain batch_chain_;
  const std::unique_ptr<const Target> targets_;
  const Numbering numbering_;
  const int rows_per_sample_;
  const Sampler sampler_;
};

}  // namespace ladle
