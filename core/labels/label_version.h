#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "core/labels/version_file.h"

namespace ladle {

// One file of a version: its own, a base's, or that of a list of corrections.
struct VersionLayer {
  VersionFile labels;
  // What `ladle labels upgrade` has added to a file of format 1.
  std::optional<VersionFile> upgrade = {};

  bool has_identities() const { return upgrade || labels.summary().has_identities(); }
  // Whether each row is still the record that it was.
  bool Describes(const LabeledData& data) const {
    return (upgrade ? *upgrade : labels).summary().Describes(data);
  }
  // All that can be told without finding its records.
  absl::Status CheckMayFit(const LabeledData& data) const;
};

// A version laid on the records that a dataset has today, by whose numbers all its methods go. The
// top labels are in memory, and the details are read when asked for. Thread-safe.
//
// It is made of layers. Teachers' layers come first, each over those below it; a record's *row* is
// that of the highest one which has it. Corrections are laid over the result, wherever they stand
// among the layers, so a new teacher never undoes one. They change a record's top label, and leave
// its row alone.
class LabelVersion {
 public:
  static constexpr size_t kMaxLayers = 1000;
  // By record: its class, or -1 if it is excluded.
  using Corrections = absl::flat_hash_map<uint32_t, int>;

  struct Counts {
    // Records with a label.
    int64_t labeled = 0;
    // Records without one, since the image that a teacher saw has been replaced.
    int64_t changed = 0;
    // Teachers' rows whose records are gone.
    int64_t removed = 0;
    int64_t corrected = 0;
    int64_t excluded = 0;
    // Corrections whose records have changed or are gone.
    int64_t lapsed_corrections = 0;
  };

  // `layers` start with the lowest. `own` is that of the version itself, and `hash` must stand for
  // them all. May wait for storage.
  static absl::StatusOr<std::shared_ptr<const LabelVersion>> Load(std::vector<VersionLayer> layers,
                                                                  VersionSummary own, uint64_t hash,
                                                                  const LabeledData& data);

  // Of the version's own file, whose counts are of the time when it was written.
  const VersionSummary& summary() const { return summary_; }
  // It does not depend on the dataset.
  uint64_t hash() const { return hash_; }
  // These three are the teachers', which all agree. Without one, the format is that of hard labels.
  const RowFormat& format() const { return format_; }
  const v1::AugmentationRecipe& recipe() const;
  bool imported() const { return imported_; }
  int num_classes() const { return format_.num_classes; }
  bool has_teacher() const { return !teachers_.empty(); }
  // Whether it has a teacher that did not learn the dataset's own classes.
  bool HasOtherClassesThan(const LabeledData& data) const;
  // Fails unless another teacher's rows can be laid over it.
  absl::Status CheckCanBeBaseOf(const RowFormat& format,
                                const v1::AugmentationRecipe& recipe) const;
  // These fail if `classes` have been renumbered since any such layer was written. Corrections
  // remember the classes that the batches have, and taught_classes.h says which a teacher does.
  absl::Status CheckTeachersKeepNumbers(const NumberedClasses& classes,
                                        const LabeledData& data) const;
  absl::Status CheckCorrectionsKeepNumbers(const NumberedClasses& classes) const;

  const TopLabels& top_labels() const { return top_labels_; }
  const Corrections& corrections() const { return corrections_; }
  const Counts& counts() const { return counts_; }
  bool IsCorrected(int64_t record) const;
  bool IsExcluded(int64_t record) const;
  bool HasRow(int64_t record) const;

  // The record must have a label. Gives just the top one for a record that is corrected, or that
  // has a variable row or an output for each augmentation.
  absl::StatusOr<Prediction> Read(int64_t record) const;
  // For a variable format: the verified bytes of the record's row, which it must have.
  absl::StatusOr<std::string> ReadOpaque(int64_t record) const {
    return FileOf(record).ReadOpaque(RowOf(record));
  }
  size_t OpaqueBytes(int64_t record) const { return FileOf(record).OpaqueBytes(RowOf(record)); }
  void Prefetch(int64_t record) const;
  // Some of the details in the record's row, which it must have. They are not verified.
  absl::StatusOr<std::string> ReadDetails(int64_t record, size_t offset, size_t bytes) const;
  void PrefetchDetails(int64_t record, size_t offset, size_t bytes) const;
  // The teacher's file that has the record's row.
  const VersionFile& FileOf(int64_t record) const;

 private:
  LabelVersion(VersionSummary summary, uint64_t hash) : summary_(std::move(summary)), hash_(hash) {}

  absl::Status SettleFormat(const std::vector<VersionLayer>& layers);
  // `changed` collects the records whose images have been replaced.
  absl::Status AddTeacher(VersionLayer layer, const LabeledData& data,
                          std::vector<uint32_t>& changed);
  absl::Status AddCorrections(const VersionLayer& layer, const LabeledData& data);
  void ApplyCorrections();
  int64_t RowOf(int64_t record) const { return rows_.empty() ? record : rows_[record]; }

  const VersionSummary summary_;
  const uint64_t hash_;
  RowFormat format_;
  bool imported_ = false;
  std::vector<VersionFile> teachers_;
  std::vector<VersionFile> lists_;
  TopLabels top_labels_ = {};
  // By record, or kNoRecord. Empty if there is one teacher, whose rows are the records themselves.
  std::vector<uint32_t> rows_;
  // By record, as places in `teachers_`. Empty unless there are several.
  std::vector<uint16_t> teacher_of_;
  Corrections corrections_;
  // The records that have a row under their correction, if `rows_` cannot tell.
  absl::flat_hash_set<uint32_t> rows_under_corrections_;
  Counts counts_;
};

}  // namespace ladle
