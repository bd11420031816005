#include "core/labels/label_version.h"

#include <algorithm>
#include <numeric>

#include "core/base/status.h"
#include "core/labels/augmented_outputs.h"
#include "core/labels/taught_classes.h"

namespace ladle {
namespace {

bool IsTeachers(const VersionLayer& layer) {
  const v1::LabelFileHeader& header = layer.labels.summary().header;
  return !header.is_corrections() && header.num_scored() > 0;
}

absl::StatusOr<RecordMatch> FindRows(const VersionLayer& layer, const LabeledData& data) {
  if (!layer.Describes(data)) {
    const VersionFile& file = layer.upgrade ? *layer.upgrade : layer.labels;
    LADLE_ASSIGN_OR_RETURN(const PastRecords past, file.ReadPastRecords());
    return FindRecords(past, *data.identities);
  }
  LADLE_ASSIGN_OR_RETURN(const std::vector<RecordRun> runs, layer.labels.ReadRuns());
  RecordMatch match;
  for (const RecordRun& run : runs) {
    std::vector<uint32_t>& records = match.record_of_row;
    records.resize(records.size() + run.count);
    std::iota(records.end() - run.count, records.end(), run.first);
  }
  return match;
}

absl::Status CheckSameRows(const RowFormat& format, const v1::AugmentationRecipe& recipe,
                           const VersionSummary& base) {
  if (format != base.format()) {
    return Invalid("these rows give ", format.ToText(), ", but those of its base give ",
                   base.format().ToText());
  }
  const absl::Status same = CheckSameRecipe(base.header.recipe(), recipe);
  if (same.ok()) return absl::OkStatus();
  return Invalid("its base was scored on other crops: ", same.message(),
                 "; use that one's pipeline, or no base");
}

}  // namespace

absl::Status VersionLayer::CheckMayFit(const LabeledData& data) const {
  const VersionSummary& summary = labels.summary();
  absl::Status status;
  // This comes first, since renumbering a tree's classes also changes the hash of its records.
  if (!summary.header.is_corrections() && HasLearntOwnClasses(data, summary) &&
      (has_identities() || summary.header.num_records() == data.num_records)) {
    status = CheckKeepNumbers(data.Classes(), summary.numbering());
  }
  if (status.ok() && !has_identities() && !Describes(data)) {
    status = summary.OtherData(data);
    status = WithMessage(status, absl::StrCat(status.message(), "; it has format 1, so put that ",
                                              "data back and run `ladle labels upgrade` first"));
  }
  return At(labels.file().path(), status);
}

absl::StatusOr<std::shared_ptr<const LabelVersion>> LabelVersion::Load(
    std::vector<VersionLayer> layers, VersionSummary own, uint64_t hash, const LabeledData& data) {
  std::shared_ptr<LabelVersion> version(new LabelVersion(std::move(own), hash));
  for (const VersionLayer& layer : layers) LADLE_RETURN_IF_ERROR(layer.CheckMayFit(data));
  LADLE_RETURN_IF_ERROR(version->SettleFormat(layers));
  std::vector<uint32_t> changed;
  for (VersionLayer& layer : layers) {
    if (layer.labels.summary().header.is_corrections()) {
      LADLE_RETURN_IF_ERROR(version->AddCorrections(layer, data));
    } else if (IsTeachers(layer)) {
      LADLE_RETURN_IF_ERROR(version->AddTeacher(std::move(layer), data, changed));
    }
  }
  TopLabels& labels = version->top_labels_;
  Counts& counts = version->counts_;
  if (!version->has_teacher()) {
    labels = TopLabels::Blank(version->format_.pair(), data.num_records);
  } else if (counts.labeled == 0) {
    const VersionFile& last = version->teachers_.back();
    return At(last.file().path(), last.summary().OtherData(data));
  }
  version->ApplyCorrections();
  std::ranges::sort(changed);
  changed.erase(std::ranges::unique(changed).begin(), changed.end());
  counts.changed = std::ranges::count_if(changed, [&](uint32_t record) {
    return labels[record].label < 0 && !version->IsExcluded(record);
  });
  return version;
}

absl::Status LabelVersion::SettleFormat(const std::vector<VersionLayer>& layers) {
  const auto lowest = std::ranges::find_if(layers, IsTeachers);
  format_ = lowest == layers.end() ? RowFormat{1, 1} : lowest->labels.summary().format();
  for (const VersionLayer& layer : layers) {
    const VersionSummary& summary = layer.labels.summary();
    imported_ |= summary.header.imported();
    if (lowest == layers.end()) {
      format_.num_classes = std::max(format_.num_classes, summary.header.num_classes());
    } else if (IsTeachers(layer)) {
      LADLE_RETURN_IF_ERROR(
          At(layer.labels.file().path(),
             CheckSameRows(summary.format(), summary.header.recipe(), lowest->labels.summary())));
    }
  }
  return absl::OkStatus();
}

absl::Status LabelVersion::AddTeacher(VersionLayer layer, const LabeledData& data,
                                      std::vector<uint32_t>& changed) {
  LADLE_ASSIGN_OR_RETURN(TopLabels labels, layer.labels.ReadTopLabels());
  LADLE_RETURN_IF_ERROR(layer.labels.LoadChecksums());
  if (teachers_.empty() && labels.size() == data.num_records && layer.Describes(data)) {
    counts_.labeled = layer.labels.summary().header.num_scored();
    top_labels_ = std::move(labels);
    teachers_.push_back(std::move(layer.labels));
    return absl::OkStatus();
  }
  LADLE_ASSIGN_OR_RETURN(const RecordMatch match, FindRows(layer, data));
  if (teachers_.empty()) top_labels_ = TopLabels::Blank(labels.format, data.num_records);
  if (rows_.empty()) {
    rows_.resize(data.num_records);
    for (int64_t record = 0; record < data.num_records; ++record) {
      rows_[record] = top_labels_[record].label < 0 ? kNoRecord : record;
    }
  }
  if (teachers_.size() == 1) teacher_of_.resize(data.num_records);
  for (int64_t row = 0; row < labels.size(); ++row) {
    const uint32_t record = match.record_of_row[row];
    if (labels[row].label < 0) continue;
    if (record == kNoRecord) {
      ++counts_.removed;
      continue;
    }
    counts_.labeled += rows_[record] == kNoRecord;
    top_labels_.Set(record, labels[row]);
    rows_[record] = row;
    if (!teacher_of_.empty()) teacher_of_[record] = teachers_.size();
  }
  for (const auto& [row, record] : match.changed) {
    if (labels[row].label < 0) continue;
    --counts_.removed;
    changed.push_back(record);
  }
  teachers_.push_back(std::move(layer.labels));
  return absl::OkStatus();
}

absl::Status LabelVersion::AddCorrections(const VersionLayer& layer, const LabeledData& data) {
  LADLE_ASSIGN_OR_RETURN(const TopLabels labels, layer.labels.ReadTopLabels());
  LADLE_ASSIGN_OR_RETURN(const RecordMatch match, FindRows(layer, data));
  for (int64_t row = 0; row < labels.size(); ++row) {
    const int label = labels[row].label;
    if (label >= num_classes() || (label >= 0 && !format_.has_image_classes())) {
      return Invalid(layer.labels.file().path(), ": a correction gives the class ", label,
                     ", but the version under it has ", format_.ToText());
    }
    if (match.record_of_row[row] == kNoRecord) {
      ++counts_.lapsed_corrections;
    } else {
      corrections_[match.record_of_row[row]] = label;
    }
  }
  lists_.push_back(layer.labels);
  return absl::OkStatus();
}

void LabelVersion::ApplyCorrections() {
  for (const auto& [record, label] : corrections_) {
    const bool had_label = top_labels_[record].label >= 0;
    if (had_label && rows_.empty()) rows_under_corrections_.insert(record);
    counts_.labeled += int{label >= 0} - int{had_label};
    ++(label < 0 ? counts_.excluded : counts_.corrected);
    top_labels_.Set(record, label < 0 ? TopLabel() : TopLabel{label, 1});
  }
}

const v1::AugmentationRecipe& LabelVersion::recipe() const {
  return (has_teacher() ? teachers_[0].summary() : summary_).header.recipe();
}

absl::Status LabelVersion::CheckCanBeBaseOf(const RowFormat& format,
                                            const v1::AugmentationRecipe& recipe) const {
  return has_teacher() ? CheckSameRows(format, recipe, teachers_[0].summary()) : absl::OkStatus();
}

bool LabelVersion::HasOtherClassesThan(const LabeledData& data) const {
  return has_teacher() && !HasLearntOwnClasses(data, teachers_.back().summary());
}

absl::Status LabelVersion::CheckTeachersKeepNumbers(const NumberedClasses& classes,
                                                    const LabeledData& data) const {
  for (const VersionFile& teacher : teachers_) {
    LADLE_RETURN_IF_ERROR(CheckTeacherFits(classes, data, teacher.summary()));
  }
  return absl::OkStatus();
}

absl::Status LabelVersion::CheckCorrectionsKeepNumbers(const NumberedClasses& classes) const {
  for (const VersionFile& list : lists_) {
    LADLE_RETURN_IF_ERROR(
        At(list.file().path(), CheckKeepNumbers(classes, list.summary().numbering())));
  }
  return absl::OkStatus();
}

bool LabelVersion::IsCorrected(int64_t record) const {
  return corrections_.contains(record) && top_labels_[record].label >= 0;
}

bool LabelVersion::IsExcluded(int64_t record) const {
  return corrections_.contains(record) && top_labels_[record].label < 0;
}

bool LabelVersion::HasRow(int64_t record) const {
  if (!rows_.empty()) return rows_[record] != kNoRecord;
  if (corrections_.contains(record)) return rows_under_corrections_.contains(record);
  return top_labels_[record].label >= 0;
}

const VersionFile& LabelVersion::FileOf(int64_t record) const {
  return teachers_[teacher_of_.empty() ? 0 : teacher_of_[record]];
}

absl::StatusOr<Prediction> LabelVersion::Read(int64_t record) const {
  const TopLabel top = top_labels_[record];
  if (format_.num_augmentations > 0 || format_.is_variable() || corrections_.contains(record)) {
    return Prediction{{top.label}, {top.confidence}};
  }
  return FileOf(record).Read(RowOf(record), top);
}

void LabelVersion::Prefetch(int64_t record) const {
  if (format_.num_augmentations == 0 && HasRow(record)) FileOf(record).Prefetch(RowOf(record));
}

absl::StatusOr<std::string> LabelVersion::ReadDetails(int64_t record, size_t offset,
                                                      size_t bytes) const {
  return FileOf(record).ReadDetails(RowOf(record), offset, bytes);
}

void LabelVersion::PrefetchDetails(int64_t record, size_t offset, size_t bytes) const {
  if (HasRow(record)) FileOf(record).PrefetchDetails(RowOf(record), offset, bytes);
}

}  // namespace ladle
