#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/labels/record_labels.h"
#include "core/labels/selection.h"
#include "ladle/v1/config.pb.h"
#include "ladle/v1/label_file.pb.h"

namespace ladle {

class DatasetLabels;
class LabelVersion;
struct RecordFilter;

// Whether each record must have a label, unless its source is `unlabeled`. Only an evaluation that
// says nothing of classes is taken to be after the images alone.
bool NeedsLabels(const v1::Pipeline& pipeline);

// Whether the source's classes come from its dataset, and not from a teacher or from nowhere.
bool ReadsStoredClasses(const v1::Source& source);

// Checks the `labels`, `where` and `part` of a pipeline's sources, as far as that needs no data.
absl::Status CheckLabelSettings(const v1::Pipeline& pipeline);

// What the names of a pipeline's classes mean for one of its sources.
struct NamedClasses {
  // By number. Null unless all the pipeline's classes have names.
  const std::vector<std::string>* names = nullptr;
  // See RecordLabels::Demands.
  std::vector<int> numbers = {};
};

// Where one source of a pipeline gets its labels, and which records it keeps. Immutable.
class SourceLabels {
 public:
  // Those of an `unlabeled` source.
  SourceLabels() = default;

  // May wait for storage. `pipeline` must be resolved.
  static absl::StatusOr<SourceLabels> Create(const std::shared_ptr<DatasetLabels>& labels,
                                             const v1::Pipeline& pipeline, const v1::Source& source,
                                             const NamedClasses& named = {});

  // Null if every record is kept.
  const std::shared_ptr<const Selection>& selection() const { return selection_; }
  // What became of the records of a source that has `labels`.
  v1::SelectionReport report() const;
  // How many records pass `where` and `part`, and a hash of which. Empty without those settings.
  struct Filtered {
    int64_t count = 0;
    uint64_t hash = 0;
  };
  std::optional<Filtered> filtered() const;
  // Of the version, or of the labels that were selected from. Empty with neither.
  const std::string& hash() const { return hash_; }
  // The feature that the classes come from; empty if they come from none.
  std::string_view key() const;
  // Whether they are those of a teacher that was trained elsewhere.
  bool imported() const;
  // Null without one.
  const LabelVersion* version() const { return version_.get(); }
  // How many classes the label version has; 0 unless they are those of whole images.
  int version_classes() const;

  // With `soft_targets`, any `prediction` gets what the row's target is made from. It also gets
  // any embedding. A source with `num_augmentations` must say which of those the row shows.
  absl::StatusOr<SampleLabel> Read(int64_t index, const Record& record,
                                   Prediction* prediction = nullptr, int augmentation = -1) const;
  void Prefetch(int64_t index, int augmentation) const;

 private:
  absl::Status SelectFromVersion(const v1::Labels& rules, v1::LabelKind kind,
                                 const std::vector<std::string>* names);
  absl::Status SelectFromRecords(const v1::Labels& rules, const v1::Pipeline& pipeline,
                                 const std::vector<std::string>* names);
  absl::StatusOr<std::shared_ptr<const LabelVersion>> OpenVersion(
      const v1::Labels& rules, const std::vector<std::string>* names) const;

  std::shared_ptr<DatasetLabels> labels_;
  std::shared_ptr<const LabelVersion> version_;
  // Those that are laid over the records' own labels. A version has its own.
  std::shared_ptr<const LabelVersion> corrections_;
  // Held so that it is not dropped as unused, since each stream that opens needs it again.
  std::shared_ptr<const RecordLabels::Scan> scan_;
  std::shared_ptr<const RecordFilter> filter_;
  std::shared_ptr<const Selection> selection_;
  std::string hash_;
  RecordLabels::Demands demands_;
  bool has_soft_targets_ = false;
  // Whether any source of the pipeline has the labels of its own records.
  bool has_labeled_source_ = false;
};

}  // namespace ladle
