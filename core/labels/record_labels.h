#pragma once

#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "core/data/dataset.h"
#include "core/labels/prediction.h"
#include "core/labels/top_labels.h"
#include "core/storage/storage.h"

namespace ladle {

// What a sample is said to show.
struct SampleLabel {
  // None for an unlabeled sample; several only if the pipeline `is_multilabel`.
  absl::InlinedVector<int, 2> classes;
  // 1 for a hard label, and 0 for none.
  float confidence = 0;
};

// The labels inside a dataset's records. Thread-safe.
class RecordLabels {
 public:
  static absl::StatusOr<RecordLabels> Open(std::shared_ptr<const Dataset> dataset);

  // The feature that classes come from; empty if there is none.
  const std::string& key() const { return key_; }

  struct Demands {
    // 0 if it is not known.
    int num_classes = 0;
    bool is_multilabel = false;
    // Otherwise a record may have no label.
    bool required = false;
    // The pipeline's number for each of the dataset's classes. Empty if they keep their own.
    std::vector<int> numbers = {};
  };
  // Any `prediction` gets the record's probabilities, or else its one class as certain; it is left
  // alone if the record has no label. Not with `is_multilabel`.
  absl::StatusOr<SampleLabel> Read(const Record& record, const Demands& demands,
                                   Prediction* prediction = nullptr) const;

  struct Scan {
    TopLabels top_labels;
    uint64_t hash = 0;
    // One more than the highest.
    int num_classes = 0;
    // Bad records have no label. The error is that of the first.
    int64_t bad_records = 0;
    absl::Status first_bad;
  };
  // Reads every record, unless the cache has the result.
  absl::StatusOr<Scan> ScanAll(const Storage& storage) const;
  // As Read() gives the classes with these Demands::numbers.
  absl::StatusOr<Scan> Renumbered(Scan scan, const std::vector<int>& numbers) const;
  // With these classes by record, where -1 takes a label away.
  static Scan Corrected(Scan scan, const absl::flat_hash_map<uint32_t, int>& classes);

 private:
  explicit RecordLabels(std::shared_ptr<const Dataset> dataset) : dataset_(std::move(dataset)) {}

  absl::Status CheckEncodingIsPlain(const Record::Integers& stored, const Demands& demands) const;
  absl::StatusOr<Prediction> ReadPrediction(const Record& record, int num_classes) const;
  absl::StatusOr<TopLabel> TopLabelOf(const Record& record) const;

  std::shared_ptr<const Dataset> dataset_;
  std::string key_;
};

}  // namespace ladle
