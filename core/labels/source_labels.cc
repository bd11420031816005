#include "core/labels/source_labels.h"

#include <algorithm>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/labels/augmented_outputs.h"
#include "core/labels/dataset_labels.h"
#include "core/labels/image_classes.h"

namespace ladle {
namespace {

// The first of the rules that only an image's one class and confidence can meet; empty if none.
std::string_view RuleForWholeImages(const v1::Labels& rules) {
  if (!rules.max_confidence().empty()) return "max_confidence";
  if (rules.has_per_class()) return "per_class";
  if (rules.has_subset_per_class()) return "subset_per_class";
  if (rules.balance()) return "balance";
  if (rules.has_balance_power()) return "balance_power";
  return rules.class_weights().empty() ? "" : "class_weights";
}

bool SelectsByClassOrConfidence(const v1::Labels& rules) {
  return !rules.min_confidence().empty() || !RuleForWholeImages(rules).empty();
}

absl::Status CheckRulesFitKind(const v1::Pipeline& pipeline, const v1::Source& source) {
  const v1::Labels& rules = source.labels();
  if (pipeline.is_multilabel()) {
    return Invalid("needs one class a record, so it cannot go with is_multilabel");
  }
  if (HasImageClasses(pipeline)) return absl::OkStatus();
  if (pipeline.has_detection() && pipeline.has_segmentation()) {
    return Invalid("a label version has boxes or masks, so it cannot go with both detection and ",
                   "segmentation");
  }
  std::string_view rule = RuleForWholeImages(rules);
  // A source that is turned off may hold its threshold for the version that a switch will give it.
  const bool is_off =
      source.has_rows() ? source.rows() == 0 : source.has_data_ratio() && source.data_ratio() == 0;
  if (rule.empty() && (is_off || !rules.version().empty())) return absl::OkStatus();
  return Invalid(rule.empty() ? "selecting by the records' own labels" : rule,
                 " needs one class a record, so it cannot go with ",
                 pipeline.has_detection() ? "detection" : "segmentation", "; give a `version` of ",
                 NameOf(LabelKindOf(pipeline)), ", and at most min_confidence and corrections");
}

absl::Status CheckSource(const v1::Pipeline& pipeline, const v1::Source& source) {
  if (source.unlabeled()) return Invalid("an `unlabeled` source has none; remove one of the two");
  LADLE_RETURN_IF_ERROR(CheckRulesFitKind(pipeline, source));
  if (!source.labels().version().empty()) {
    LADLE_RETURN_IF_ERROR(CheckVersionName(source.labels().version()));
  }
  for (const std::string& name : source.labels().corrections()) {
    LADLE_RETURN_IF_ERROR(At("corrections", CheckVersionName(name)));
  }
  return CheckRules(source.labels(), pipeline.num_classes());
}

// Otherwise a teacher's confidences under a key that was not named would all pass, unnoticed.
absl::Status CheckHasConfidences(const TopLabels& labels) {
  for (int64_t index = 0; index < labels.size(); ++index) {
    if (labels[index].label >= 0 && labels[index].confidence != 1) return absl::OkStatus();
  }
  return Invalid(
      "min_confidence can drop nothing, as every label in the records has confidence 1; ",
      "set the dataset's confidence_field_key, or name a label version");
}

absl::StatusOr<SampleLabel> ReadCropsLabel(const LabelVersion& version, int64_t index,
                                           int augmentation, Prediction* prediction) {
  LADLE_ASSIGN_OR_RETURN(Prediction output, ReadOutput(version, index, augmentation));
  SampleLabel label;
  if (output.embedding.empty()) {
    const TopLabel top = output.Top();
    label = {{top.label}, top.confidence};
  }
  if (prediction != nullptr) *prediction = std::move(output);
  return label;
}

// A scan leaves bad records out, and that needs the same consent as skipping them in a stream.
absl::Status CheckDamageIsAllowed(const ScanDamage& damage, const v1::Pipeline& pipeline) {
  if (damage.count > 0 && pipeline.on_error() != v1::ON_ERROR_SKIP) {
    return BadRecord(absl::StrCat(damage.first.message(), "; set on_error: skip to continue"));
  }
  if (damage.count <= pipeline.max_bad_records()) return absl::OkStatus();
  return At(absl::StrCat(damage.count, " bad records, more than max_bad_records; the first"),
            damage.first);
}

}  // namespace

bool ReadsStoredClasses(const v1::Source& source) {
  return !source.unlabeled() && source.labels().version().empty();
}

bool NeedsLabels(const v1::Pipeline& pipeline) {
  return pipeline.is_training() || pipeline.num_classes() > 0;
}

absl::Status CheckLabelSettings(const v1::Pipeline& pipeline) {
  for (int s = 0; s < pipeline.sources_size(); ++s) {
    const std::string place = absl::StrCat("sources[", s, "]");
    LADLE_RETURN_IF_ERROR(At(place, CheckFilterSettings(pipeline.sources(s))));
    if (const std::string& scored = pipeline.sources(s).unscored_in(); !scored.empty()) {
      LADLE_RETURN_IF_ERROR(At(place + ".unscored_in", CheckVersionName(scored)));
    }
    if (!pipeline.sources(s).has_labels()) continue;
    LADLE_RETURN_IF_ERROR(At(place + ".labels", CheckSource(pipeline, pipeline.sources(s))));
  }
  return absl::OkStatus();
}

absl::StatusOr<SourceLabels> SourceLabels::Create(const std::shared_ptr<DatasetLabels>& labels,
                                                  const v1::Pipeline& pipeline,
                                                  const v1::Source& source,
                                                  const NamedClasses& named) {
  SourceLabels result;
  if (HasFilter(source)) {
    LADLE_ASSIGN_OR_RETURN(result.filter_, labels->FilterOf(source));
    LADLE_RETURN_IF_ERROR(CheckDamageIsAllowed(result.filter_->damage, pipeline));
  }
  if (!source.unscored_in().empty()) {
    LADLE_ASSIGN_OR_RETURN(result.filter_,
                           labels->UnscoredIn(source.unscored_in(), result.filter_.get()));
    // An evaluation then has no steps, so a scoring script need not treat this case apart.
    if (pipeline.is_training() && result.filter_->records->num_slots() == 0) {
      return Invalid("unscored_in keeps no record: label version ", Quoted(source.unscored_in()),
                     " has scored them all");
    }
  }
  if (result.filter_ != nullptr) result.selection_ = result.filter_->records;
  if (source.unlabeled() || (!HasImageClasses(pipeline) && !source.has_labels())) return result;
  result.labels_ = labels;
  result.demands_ = {pipeline.num_classes(), pipeline.is_multilabel(), NeedsLabels(pipeline),
                     named.numbers};
  result.has_soft_targets_ = pipeline.has_soft_targets();
  result.has_labeled_source_ = std::ranges::any_of(pipeline.sources(), ReadsStoredClasses);
  if (!source.has_labels()) return result;
  LADLE_RETURN_IF_ERROR(
      source.labels().version().empty()
          ? result.SelectFromRecords(source.labels(), pipeline, named.names)
          : result.SelectFromVersion(source.labels(), LabelKindOf(pipeline), named.names));
  return result;
}

absl::Status SourceLabels::SelectFromVersion(const v1::Labels& rules, v1::LabelKind kind,
                                             const std::vector<std::string>* names) {
  LADLE_ASSIGN_OR_RETURN(version_, OpenVersion(rules, names));
  const std::string place = "label version " + Quoted(rules.version());
  const int num_classes = version_->num_classes();
  if (const v1::LabelKind held = version_->format().kind; held != kind) {
    return Invalid(place, " holds ", NameOf(held), ", but this pipeline needs ", NameOf(kind));
  }
  if (version_->format().embedding_size > 0) {
    if (SelectsByClassOrConfidence(rules)) {
      return Invalid(place, " holds embeddings, so it has no classes or confidences to select by");
    }
  } else if (demands_.num_classes != 0 && demands_.num_classes != num_classes) {
    return Invalid(place, " has ", num_classes, " classes, but num_classes is ",
                   demands_.num_classes);
  }
  // A detector from elsewhere may count COCO's classes with gaps, where the other sources do not.
  if (version_->format().is_variable() && demands_.num_classes == 0 && names != nullptr &&
      std::ssize(*names) != num_classes) {
    return Invalid(place, " has ", num_classes, " classes, but the pipeline's datasets name ",
                   names->size(), "; if both number them alike, state num_classes: ", num_classes);
  }
  hash_ = HashAsText(version_->hash());
  // Thresholds on boxes and pixels are their target's to apply, and every scored record is kept.
  LADLE_RETURN_IF_ERROR(At(place, CheckRules(rules, num_classes)));
  const v1::Labels& of_records =
      version_->format().is_variable() ? v1::Labels::default_instance() : rules;
  LADLE_ASSIGN_OR_RETURN(selection_, At("selecting from " + place,
                                        labels_->Select(version_->top_labels(), version_->hash(),
                                                        of_records, num_classes, filter_.get())));
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const LabelVersion>> SourceLabels::OpenVersion(
    const v1::Labels& rules, const std::vector<std::string>* names) const {
  LADLE_ASSIGN_OR_RETURN(const auto store, labels_->versions());
  const std::vector<std::string> lists(rules.corrections().begin(), rules.corrections().end());
  LADLE_ASSIGN_OR_RETURN(auto version, store->Open(rules.version(), lists));
  const NumberedClasses own = store->data().Classes();
  const NumberedClasses in_batches = names == nullptr ? own : NumberInOrder(*names);
  // With no labeled source to name the classes, a pool's subfolders have stood in for them.
  if (!own.empty() && (names == nullptr || !has_labeled_source_) &&
      version->HasOtherClassesThan(store->data())) {
    return version;
  }
  LADLE_RETURN_IF_ERROR(At("label version " + Quoted(rules.version()),
                           version->CheckTeachersKeepNumbers(in_batches, store->data())));
  LADLE_RETURN_IF_ERROR(version->CheckCorrectionsKeepNumbers(in_batches));
  return version;
}

absl::Status SourceLabels::SelectFromRecords(const v1::Labels& rules, const v1::Pipeline& pipeline,
                                             const std::vector<std::string>* names) {
  LADLE_ASSIGN_OR_RETURN(scan_, labels_->ScanRecords());
  LADLE_RETURN_IF_ERROR(CheckDamageIsAllowed({scan_->bad_records, scan_->first_bad}, pipeline));
  std::optional<RecordLabels::Scan> altered;
  if (!demands_.numbers.empty()) {
    LADLE_ASSIGN_OR_RETURN(altered, labels_->in_records().Renumbered(*scan_, demands_.numbers));
  }
  if (!rules.corrections().empty()) {
    LADLE_ASSIGN_OR_RETURN(corrections_, OpenVersion(rules, names));
    if (!altered) altered = *scan_;
    altered = RecordLabels::Corrected(*std::move(altered), corrections_->corrections());
  }
  const RecordLabels::Scan& scan = altered ? *altered : *scan_;
  const int named_classes = names == nullptr ? 0 : static_cast<int>(names->size());
  int num_classes = demands_.num_classes;
  // A list of thresholds has a count of its own, and the labels may go beyond a stale class list.
  const bool has_list = rules.min_confidence_size() > 1 || rules.max_confidence_size() > 1;
  if (num_classes == 0 && !has_list && scan.num_classes <= named_classes) {
    num_classes = named_classes;
  }
  hash_ = HashAsText(scan.hash);
  LADLE_ASSIGN_OR_RETURN(selection_, At("selecting from the records' labels",
                                        labels_->Select(scan.top_labels, scan.hash, rules,
                                                        num_classes, filter_.get())));
  if (std::ranges::none_of(rules.min_confidence(), std::identity())) return absl::OkStatus();
  return CheckHasConfidences(scan_->top_labels);
}

std::optional<SourceLabels::Filtered> SourceLabels::filtered() const {
  if (filter_ == nullptr) return std::nullopt;
  return Filtered{filter_->records->num_slots(), filter_->hash};
}

v1::SelectionReport SourceLabels::report() const {
  v1::SelectionReport report = selection_->report();
  const LabelVersion* version = version_ != nullptr ? version_.get() : corrections_.get();
  if (version == nullptr) return report;
  if (version->format().is_variable()) {
    // These would count only each record's top label.
    report.clear_confidence_histogram();
    report.clear_kept_per_class();
    report.clear_empty_classes();
    report.clear_num_empty_classes();
  }
  for (const auto& [record, label] : version->corrections()) {
    if (filter_ != nullptr && !filter_->records->Keeps(record)) continue;
    if (label >= 0) report.set_corrected(report.corrected() + 1);
    if (label < 0) report.set_excluded(report.excluded() + 1);
  }
  // To a selection, an excluded record is one more without a label.
  report.set_unscored(report.unscored() - report.excluded());
  report.set_changed(version->counts().changed);
  report.set_removed(version->counts().removed);
  report.set_lapsed_corrections(version->counts().lapsed_corrections);
  return report;
}

std::string_view SourceLabels::key() const {
  if (labels_ == nullptr || version_ != nullptr) return "";
  return labels_->in_records().key();
}

int SourceLabels::version_classes() const {
  return version_ != nullptr && version_->format().has_image_classes() ? version_->num_classes()
                                                                       : 0;
}

bool SourceLabels::imported() const { return version_ != nullptr && version_->imported(); }

absl::StatusOr<SampleLabel> SourceLabels::Read(int64_t index, const Record& record,
                                               Prediction* prediction, int augmentation) const {
  if (labels_ == nullptr || (version_ != nullptr && version_->format().is_variable())) {
    return SampleLabel();
  }
  if (version_ != nullptr && augmentation >= 0) {
    return ReadCropsLabel(*version_, index, augmentation, prediction);
  }
  if (!has_soft_targets_) prediction = nullptr;
  if (version_ != nullptr) {
    if (prediction != nullptr) {
      LADLE_ASSIGN_OR_RETURN(*prediction, version_->Read(index));
    }
    const TopLabel top = version_->top_labels()[index];
    return SampleLabel{{top.label}, top.confidence};
  }
  if (corrections_ != nullptr && corrections_->IsCorrected(index)) {
    const int label = corrections_->top_labels()[index].label;
    if (prediction != nullptr) *prediction = {{label}, {1}};
    return SampleLabel{{label}, 1};
  }
  return labels_->in_records().Read(record, demands_, prediction);
}

void SourceLabels::Prefetch(int64_t index, int augmentation) const {
  if (version_ == nullptr) return;
  const bool is_variable = version_->format().is_variable();
  if (augmentation >= 0 && !is_variable) {
    PrefetchOutput(*version_, index, augmentation);
  } else if (has_soft_targets_ || is_variable) {
    version_->Prefetch(index);
  }
}

}  // namespace ladle
