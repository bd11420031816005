#include "core/pipeline/fingerprint.h"

#include "core/base/hash.h"
#include "core/base/random.h"
#include "core/data/image_settings.h"
#include "core/data/stored_classes.h"
#include "core/images/shrinker.h"
#include "core/labels/image_classes.h"
#include "core/pipeline/class_numbering.h"
#include "core/targets/targets.h"

namespace ladle {

v1::DataFingerprint Fingerprint(const Dataset& dataset, const SourceLabels& labels,
                                const v1::Pipeline& pipeline, const v1::Source& source) {
  v1::DataFingerprint fingerprint;
  fingerprint.set_num_records(dataset.num_records());
  fingerprint.set_records_hash(dataset.reader->HashForPlans());
  if (source.run_length() == 0 && (pipeline.cycle_length() > 0 || source.cycle_length() > 0)) {
    uint64_t hash = 0;
    for (const int64_t size : dataset.reader->manifest().shard_sizes) {
      if (size > 0) hash = Scramble(hash + size);
    }
    fingerprint.set_shards_hash(HashAsText(hash));
  }
  fingerprint.set_image_field_key(dataset.schema.image_key);
  fingerprint.set_labels_hash(labels.hash());
  // A setting left at its default has no entry, so adding one changes no saved plan.
  auto& settings = *fingerprint.mutable_settings();
  const std::string decoding = DescribeDecoding(dataset.schema.image_settings);
  if (!decoding.empty()) settings["decoding"] = decoding;
  if (dataset.spec.has_max_side()) {
    settings["max_side"] = absl::StrCat(dataset.spec.max_side(), ", version ", kMaxSideVersion);
  }
  if (const auto filtered = labels.filtered()) {
    settings[kFilteredRecordsKey] =
        absl::StrCat(filtered->count, ", hash ", HashAsText(filtered->hash));
  }
  const bool reads_stored_labels = ReadsStoredClasses(source);
  NoteTargetInputs(pipeline, dataset, reads_stored_labels, fingerprint);
  if (!reads_stored_labels) return fingerprint;

  const v1::Dataset& spec = dataset.spec;
  fingerprint.set_label_field_key(dataset.schema.label_key);
  fingerprint.set_label_offset(spec.label_offset());
  if (spec.label_encoding() == v1::Dataset::LABEL_ENCODING_MULTI_HOT)
    settings["label_encoding"] = "multi_hot";
  if (HasImageClasses(pipeline)) {
    if (IsMultiHot(dataset)) settings["label_encoding"] = "multi_hot";
    if (dataset.schema.names_decide_labels()) settings["class_names"] = DescribeNaming(dataset);
  }
  if (spec.has_probabilities_field_key())
    settings["probabilities_field_key"] = spec.probabilities_field_key();
  if (!spec.top_classes_field_key().empty())
    settings["top_classes_field_key"] = spec.top_classes_field_key();
  if (spec.has_confidence_field_key())
    settings["confidence_field_key"] = spec.confidence_field_key();
  return fingerprint;
}

}  // namespace ladle
