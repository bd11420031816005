#include "core/labels/record_labels.h"

#include "core/base/status.h"

namespace ladle {

absl::StatusOr<Classes> ReadClasses(const Dataset& dataset, const Example& example,
                                    const v1::Pipeline& pipeline) {
  LADLE_ASSIGN_OR_RETURN(const std::optional<Example::Integers> stored,
                         dataset.StoredLabels(example));
  if (!stored && !pipeline.is_training()) return Classes();
  if (!stored) return example.Int64s(dataset.probe().label_key).status();
  if (stored->size() != 1 && !pipeline.is_multilabel()) {
    return BadRecord(absl::StrCat("feature ", Quoted(dataset.probe().label_key), " holds ",
                                  stored->size(), " labels, not one (see is_multilabel)"));
  }
  const int64_t offset = dataset.spec().label_offset();
  const int64_t limit =
      pipeline.num_classes() > 0 ? pipeline.num_classes() : std::numeric_limits<int>::max();
  Classes labels;
  for (const int64_t label : *stored) {
    if (label < -offset || label >= limit - offset) {
      return absl::DataLossError(absl::StrCat(
          "label ", label, offset == 0 ? "" : absl::StrCat(" with label_offset ", offset),
          " is outside 0 to ", limit - 1,
          "; check num_classes and label_offset (-1 for shards that count from 1), or mark the "
          "source `unlabeled: true`"));
    }
    labels.push_back(label + offset);
  }
  return labels;
}

}  // namespace ladle
