#include "core/labels/record_labels.h"

#include <algorithm>
#include <limits>

#include "absl/log/log.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/data/record_scan.h"
#include "core/data/stored_classes.h"
#include "core/labels/stored_class.h"

namespace ladle {
namespace {

constexpr std::string_view kUsualProbabilitiesKey = "probabilities";

// The stated key, or else Noisy Student's if the example has it. Empty for none.
std::string_view FloatKey(bool is_stated, const std::string& stated, std::string_view usual,
                          const Record& record) {
  if (is_stated) return stated;
  return record.KindOf(usual) == Record::Kind::kFloats ? usual : "";
}

std::string_view ProbabilitiesKey(const v1::Dataset& spec, const Record& record) {
  return FloatKey(spec.has_probabilities_field_key(), spec.probabilities_field_key(),
                  kUsualProbabilitiesKey, record);
}

// A wrong label is never skipped: more likely than not, the others are wrong too.
absl::Status Mislabeled(std::string_view key, const absl::Status& cause) {
  if (cause.ok()) return cause;
  return absl::DataLossError(absl::StrCat("feature ", Quoted(key), ": ", cause.message()));
}

absl::StatusOr<int> ClassOfImage(int64_t stored, int64_t offset, int num_classes) {
  return ClassOf(stored, offset, num_classes, "label",
                 "check num_classes and label_offset (-1 for shards that count from 1), or mark "
                 "the source `unlabeled: true`");
}

void Summarize(RecordLabels::Scan& scan) {
  scan.hash = Hash(scan.top_labels.bytes);
  scan.num_classes = 0;
  for (int64_t index = 0; index < scan.top_labels.size(); ++index) {
    scan.num_classes = std::max(scan.num_classes, scan.top_labels[index].label + 1);
  }
}

}  // namespace

absl::StatusOr<RecordLabels> RecordLabels::Open(std::shared_ptr<const Dataset> dataset) {
  const v1::Dataset& spec = dataset->spec;
  const Schema& schema = dataset->schema;
  std::string probabilities_key = spec.probabilities_field_key();
  const auto usual = schema.fields.find(kUsualProbabilitiesKey);
  if (!spec.has_probabilities_field_key() && usual != schema.fields.end() &&
      usual->second.kind == Record::Kind::kFloats) {
    probabilities_key = kUsualProbabilitiesKey;
  }
  if (!spec.top_classes_field_key().empty() && probabilities_key.empty()) {
    return absl::NotFoundError(
        absl::StrCat(schema.first.place, ": top_classes_field_key needs probabilities_field_key; ",
                     schema.first.keys));
  }
  RecordLabels labels(std::move(dataset));
  labels.key_ = schema.label_key.empty() ? probabilities_key : schema.label_key;
  return labels;
}

absl::Status RecordLabels::CheckEncodingIsPlain(const Record::Integers& stored,
                                                const Demands& demands) const {
  const Schema& schema = dataset_->schema;
  if (dataset_->spec.has_label_encoding() || schema.label_kind == Record::Kind::kBytes) {
    return absl::OkStatus();
  }
  // Where a record may have several classes, the one-hot row [0, 1] may as well list two.
  const bool may_list_both = schema.one_hot_width == 2 && demands.is_multilabel;
  // With two classes, [0, 1] is too ordinary a list to doubt by itself.
  const bool has_one_for_each_class =
      demands.num_classes > 2 && std::ssize(stored) == demands.num_classes;
  const bool may_be_multi_hot = schema.one_hot_width == 0 && IsListOfBits(stored) &&
                                (schema.labels_look_multi_hot || has_one_for_each_class);
  if (!may_list_both && !may_be_multi_hot) return absl::OkStatus();
  return Mislabeled(key_, Invalid("its ", may_list_both ? 2 : stored.size(),
                                  " values are all 0 or 1; give the dataset ",
                                  "`label_encoding: multi_hot` if there is one for each class, or ",
                                  "`label_encoding: classes` if they are the numbers of classes"));
}

absl::StatusOr<Prediction> RecordLabels::ReadPrediction(const Record& record,
                                                        int num_classes) const {
  const v1::Dataset& spec = dataset_->spec;
  const std::string_view key = ProbabilitiesKey(spec, record);
  if (key.empty()) return Prediction();
  LADLE_ASSIGN_OR_RETURN(const std::vector<float> stored, record.Floats(key));
  if (stored.empty()) return Prediction();
  absl::StatusOr<Prediction> prediction;
  if (spec.top_classes_field_key().empty()) {
    prediction = Prediction::CheckedDense(stored, spec.label_offset(), num_classes);
  } else {
    LADLE_ASSIGN_OR_RETURN(Record::Integers classes, record.Int64s(spec.top_classes_field_key()));
    if (classes.empty()) return Mislabeled(spec.top_classes_field_key(), Invalid("is empty"));
    for (int64_t& label : classes) {
      LADLE_ASSIGN_OR_RETURN(label, ClassOfImage(label, spec.label_offset(), num_classes));
    }
    prediction = Prediction::Checked(classes, stored, std::numeric_limits<int>::max());
  }
  LADLE_RETURN_IF_ERROR(Mislabeled(key, prediction.status()));
  return prediction;
}

absl::StatusOr<SampleLabel> RecordLabels::Read(const Record& record, const Demands& demands,
                                               Prediction* prediction) const {
  const v1::Dataset& spec = dataset_->spec;
  LADLE_ASSIGN_OR_RETURN(const std::optional<Record::Integers> stored,
                         StoredClasses(*dataset_, record));
  if (stored) LADLE_RETURN_IF_ERROR(CheckEncodingIsPlain(*stored, demands));
  // A teacher's probabilities say nothing of several labels at once.
  LADLE_ASSIGN_OR_RETURN(Prediction predicted, demands.is_multilabel
                                                   ? Prediction()
                                                   : ReadPrediction(record, demands.num_classes));
  const bool is_predicted = !predicted.probabilities.empty();
  if (is_predicted && (!demands.numbers.empty() || !dataset_->schema.class_of_stored.empty())) {
    return Mislabeled(ProbabilitiesKey(spec, record),
                      Invalid("a teacher's probabilities cannot be renumbered; list this ",
                              "dataset's classes first, in their order, in every classes_from"));
  }
  if (!stored && !is_predicted) {
    if (!demands.required) return SampleLabel();
    if (record.Has(key_)) return BadRecord(absl::StrCat("feature ", Quoted(key_), " is blank"));
    return BadRecord(absl::StrCat("no feature ", Quoted(key_), "; ", record.DescribeKeys()));
  }
  if (stored && stored->size() != 1 && !demands.is_multilabel) {
    return BadRecord(absl::StrCat("feature ", Quoted(key_), " holds ", stored->size(),
                                  " labels, not one (see is_multilabel)"));
  }

  SampleLabel label = {.classes = {}, .confidence = 1};
  if (!stored) label.classes = {predicted.Top().label};
  for (int64_t each : stored.value_or(Record::Integers())) {
    if (!demands.numbers.empty()) {
      LADLE_ASSIGN_OR_RETURN(each, NumberOf(each, demands.numbers));
    }
    LADLE_ASSIGN_OR_RETURN(label.classes.emplace_back(),
                           ClassOfImage(each, spec.label_offset(), demands.num_classes));
  }
  if (is_predicted) label.confidence = predicted.ProbabilityOf(label.classes[0]);
  const std::string_view key =
      FloatKey(spec.has_confidence_field_key(), spec.confidence_field_key(), "prob", record);
  if (!key.empty()) {
    LADLE_ASSIGN_OR_RETURN(const std::vector<float> values, record.Floats(key));
    if (values.size() != 1) {
      return Mislabeled(key, Invalid("holds ", values.size(), " values, not one confidence; check ",
                                     "confidence_field_key"));
    }
    LADLE_RETURN_IF_ERROR(Mislabeled(key, CheckProbability(label.confidence = values[0])));
  }
  if (prediction != nullptr) {
    *prediction = is_predicted ? std::move(predicted) : Prediction{{label.classes[0]}, {1}};
  }
  return label;
}

absl::StatusOr<TopLabel> RecordLabels::TopLabelOf(const Record& record) const {
  LADLE_ASSIGN_OR_RETURN(const auto stored, StoredClasses(*dataset_, record));
  // As TFDS and Model Garden mark a record that has no label.
  if (stored == Record::Integers{-1} && dataset_->spec.label_offset() <= 0) return TopLabel();
  LADLE_ASSIGN_OR_RETURN(const SampleLabel label, Read(record, {}));
  return label.classes.empty() ? TopLabel() : TopLabel{label.classes[0], label.confidence};
}

absl::StatusOr<RecordLabels::Scan> RecordLabels::ScanAll(const Storage& storage) const {
  const v1::Dataset& spec = dataset_->spec;
  const int64_t count = dataset_->num_records();
  const Cache::Key cache_key = {
      .kind = "labels1",
      .subject =
          absl::StrCat(dataset_->reader->manifest().records_hash, "\n", key_, "\n",
                       spec.label_offset(), "\n", spec.has_probabilities_field_key(),
                       spec.probabilities_field_key(), "\n", spec.top_classes_field_key(), "\n",
                       spec.has_confidence_field_key(), spec.confidence_field_key(),
                       IsMultiHot(*dataset_) ? "\nmulti_hot" : "", DescribeNaming(*dataset_)),
      // Not every format's `records_hash` covers each label.
      .version = absl::StrCat(count, "/", dataset_->reader->manifest().files_hash)};
  Scan scan = {.top_labels = {{sizeof(uint32_t)}, storage.cache.Load(cache_key).value_or("")},
               .first_bad = {}};
  if (scan.top_labels.size() != count) {
    LOG(INFO) << "reading the labels of " << count << " records, to select among them";
    scan.top_labels = TopLabels::Blank(scan.top_labels.format, count);
    const auto note = [&](int64_t index, const Record& record) {
      const absl::StatusOr<TopLabel> top = TopLabelOf(record);
      if (top.ok()) scan.top_labels.Set(index, *top);
      return top.status();
    };
    LADLE_ASSIGN_OR_RETURN(const ScanDamage damage,
                           ScanFields(*dataset_->reader, storage.index_threads, note));
    scan.bad_records = damage.count;
    scan.first_bad = damage.first;
    // A mended shard has the same hash as the damaged one had, so a scan that met damage must not
    // be cached.
    if (scan.bad_records == 0) storage.cache.Store(cache_key, scan.top_labels.bytes);
  }
  Summarize(scan);
  return scan;
}

absl::StatusOr<RecordLabels::Scan> RecordLabels::Renumbered(Scan scan,
                                                            const std::vector<int>& numbers) const {
  const int offset = dataset_->spec.label_offset();
  for (int64_t index = 0; index < scan.top_labels.size(); ++index) {
    const TopLabel top = scan.top_labels[index];
    if (top.label < 0) continue;
    absl::StatusOr<int> label = NumberOf(int64_t{top.label} - offset, numbers);
    if (label.ok()) label = ClassOfImage(*label, offset, /*num_classes=*/0);
    if (!label.ok()) return At(dataset_->reader->Place(index), label.status());
    scan.top_labels.Set(index, {*label, top.confidence});
  }
  Summarize(scan);
  return scan;
}

RecordLabels::Scan RecordLabels::Corrected(Scan scan,
                                           const absl::flat_hash_map<uint32_t, int>& classes) {
  for (const auto& [record, label] : classes) {
    scan.top_labels.Set(record, label < 0 ? TopLabel() : TopLabel{label, 1});
  }
  Summarize(scan);
  return scan;
}

}  // namespace ladle
