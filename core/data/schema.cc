#include "core/data/schema.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/data/image_settings.h"
#include "core/data/label_column.h"
#include "core/data/stated_size.h"

namespace ladle {
namespace {

// How many records are looked at: always, to describe the fields; at most, to find each role; and
// at most, to find the first object of a dataset that has a `decoder`. Saved runs depend on these.
constexpr int64_t kDescribedRecords = 8;
constexpr int64_t kRoleRecords = 100;
constexpr int64_t kObjectRecords = 1000;

// A field that cannot be read counts as empty here; its record is bad once the field is used.
Schema::Field Describe(const Record& record, std::string_view key) {
  Schema::Field field = {record.KindOf(key)};
  const auto count = [](const auto& values) { return values.ok() ? std::ssize(*values) : 0; };
  if (field.kind == Record::Kind::kFloats) field.count = count(record.Floats(key));
  if (field.kind == Record::Kind::kIntegers) field.count = count(record.Int64s(key));
  if (field.kind == Record::Kind::kBytes) {
    for (const auto value : record.Strings(key).value_or(std::vector<std::string_view>())) {
      ++field.count;
      field.bytes += std::ssize(value);
    }
  }
  return field;
}

absl::Status MissingKey(std::string_view key, std::string_view setting, std::string_view keys) {
  return absl::NotFoundError(
      absl::StrCat("no feature ", Quoted(key), "; ", keys, "; set ", setting, " to one of them"));
}

// Learns a schema from one record after another.
class Inference {
 public:
  Inference(const v1::Dataset& spec, const Reader& reader, const ImageSettings& settings)
      : spec_(spec), reader_(reader) {
    if (const auto* column = dynamic_cast<const LabelColumn*>(&reader)) {
      has_labels_ = column->first_labeled() < reader.manifest().num_records;
      if (has_labels_ && column->first_labeled() >= kRoleRecords) {
        late_labels_ = column->first_labeled();
      }
    }
    schema_.image_settings = settings;
    schema_.class_names = reader.declarations().class_names;
    for (const auto& [setting, key] :
         {std::pair{"probabilities_field_key", spec.probabilities_field_key()},
          {"top_classes_field_key", spec.top_classes_field_key()},
          {"confidence_field_key", spec.confidence_field_key()}}) {
      if (!key.empty()) unseen_keys_.emplace(key, setting);
    }
  }

  // The first record from `index` on that is still worth a look, if any.
  std::optional<int64_t> Next(int64_t index) const {
    if (Describes(index)) return index;
    const bool roles_are_open = schema_.label_key.empty() || !integers_.are_plain ||
                                !label_words_.empty() || !unseen_keys_.empty();
    index = std::max(index, late_labels_);
    return roles_are_open && GivesRoles(index) ? std::optional(index) : std::nullopt;
  }

  // Fails only with errors of storage.
  absl::Status Look(int64_t index) {
    // Until its label shows, this spares reading the images of an unlabeled pool.
    absl::StatusOr<const Record*> record = reader_.Read(index, Wanted::kAllButImage, buffer_);
    if (record.ok()) {
      if (Describes(index) || index == late_labels_) DescribeFields(index, **record);
      if (!GivesRoles(index)) return absl::OkStatus();
      std::erase_if(unseen_keys_, [&](const auto& key) { return (*record)->Has(key.first); });
      NoteLabels(**record);
      const bool is_labeled = !LabelKeyOf(**record).empty();
      if (!schema_.image_key.empty() && (!schema_.label_key.empty() || !is_labeled)) {
        return absl::OkStatus();
      }
      record = reader_.Read(index, Wanted::kAllFields, buffer_);
    }
    absl::Status fault =
        At(reader_.Place(index), record.ok() ? TakeRoles(index, **record) : record.status());
    if (!IsBadRecord(fault) && (!record.ok() || absl::IsUnavailable(fault))) return fault;
    // A wrong setting says more than one record's damage.
    if (fault_.ok() || (IsBadRecord(fault_) && !fault.ok() && !IsBadRecord(fault))) fault_ = fault;
    return absl::OkStatus();
  }

  absl::StatusOr<Schema> Finish() {
    if (schema_.image_key.empty()) return fault_;
    if (!unseen_keys_.empty()) {
      const auto& [key, setting] = *unseen_keys_.begin();
      return At(schema_.first.place, MissingKey(key, setting, schema_.first.keys));
    }
    // Floats beside integers are bad records, and say nothing about the others.
    schema_.label_kind = label_kind_.value_or(Record::Kind::kIntegers);
    // Among names one may be all digits, but among numbers a word is a slip.
    if (!label_digits_.empty() &&
        (spec_.has_class_order() || label_words_.size() > label_digits_.size())) {
      schema_.label_kind = Record::Kind::kBytes;
    }
    const Lists& lists = schema_.label_kind == Record::Kind::kFloats ? floats_ : integers_;
    // Lists that a reader has made from names or columns hold the numbers of classes.
    const bool are_numbered = !schema_.class_names.empty() &&
                              (!spec_.label_separator().empty() || !spec_.label_columns().empty());
    schema_.labels_look_multi_hot = !are_numbered && !lists.are_plain && lists.width > 0;
    if (schema_.labels_look_multi_hot && lists.have_one_bit) {
      schema_.one_hot_width = static_cast<int>(lists.width);
    }
    return std::move(schema_);
  }

 private:
  // What the first labels of one kind have in common.
  struct Lists {
    // One record of ordinary labels is enough to tell that they are not multi-hot.
    bool are_plain = false;
    bool have_one_bit = true;
    size_t width = 0;
  };

  bool GivesRoles(int64_t index) const {
    return index >= late_labels_ && index < late_labels_ + kRoleRecords;
  }

  bool Describes(int64_t index) const {
    const bool seeks_objects = spec_.has_decoder() && schema_.object_keys == nullptr;
    return index < kObjectRecords && (described_until_ < kDescribedRecords || seeks_objects);
  }

  // The stated key, or else the first usual one that the record has; empty if there is none.
  std::string ChooseKey(const std::string& stated, const std::vector<std::string>& usual,
                        const Record& record) const {
    const auto& aliases = reader_.declarations().aliases;
    if (!stated.empty()) return aliases.contains(stated) ? aliases.at(stated) : stated;
    const auto found = std::ranges::find_if(usual, [&](auto& key) { return record.Has(key); });
    return found == usual.end() ? "" : *found;
  }

  std::string LabelKeyOf(const Record& record) const {
    if (!has_labels_) return "";
    return ChooseKey(spec_.label_field_key(), reader_.declarations().label_keys, record);
  }

  void DescribeFields(int64_t index, const Record& record) {
    described_until_ = index + 1;
    for (const std::string_view key : record.Keys()) {
      const Schema::Field seen = Describe(record, key);
      Schema::Field& known = schema_.fields[std::string(key)];
      const bool varies =
          known.varies || (known.count > 0 && seen.count > 0 && known.count != seen.count);
      if (seen.count > known.count || known.kind == Record::Kind::kNothing) known = seen;
      known.varies = varies;
      // JSON writes 1.0 as 1, so there a field with both kinds of numbers is of floats.
      if (seen.kind == Record::Kind::kFloats) float_keys_.emplace(key);
      if (seen.kind == Record::Kind::kIntegers && record.Doubles(key).ok()) widening_.emplace(key);
      if (known.kind == Record::Kind::kIntegers && float_keys_.contains(key) &&
          widening_.contains(key)) {
        known.kind = Record::Kind::kFloats;
      }
    }
    for (const ObjectKeys* keys : {&kTfdsKeys, &kModelGardenKeys}) {
      if (schema_.fields.contains(keys->boxes)) schema_.object_keys = keys;
    }
  }

  void NoteLabels(const Record& record) {
    const std::string key = LabelKeyOf(record);
    const Record::Kind kind = record.KindOf(key);
    if (kind == Record::Kind::kNothing) return;
    if (!label_kind_ || kind == Record::Kind::kIntegers) label_kind_ = kind;
    if (const absl::StatusOr<std::string_view> text = record.Bytes(key); text.ok()) {
      (kind == Record::Kind::kBytes ? label_words_ : label_digits_).insert(Hash(*text));
    }
    const auto labels = WholeNumbers(record, key, kind).value_or(Record::Integers());
    if (labels.empty()) return;
    Lists& lists = kind == Record::Kind::kFloats ? floats_ : integers_;
    lists.are_plain |= !IsListOfBits(labels) || (lists.width > 0 && lists.width != labels.size());
    lists.have_one_bit &= std::ranges::count(labels, 1) == 1;
    lists.width = labels.size();
  }

  absl::Status TakeRoles(int64_t index, const Record& record) {
    const std::vector<std::string>& image_keys = reader_.declarations().image_keys;
    const std::string image_key = ChooseKey(spec_.image_field_key(), image_keys, record);
    const std::string label_key = LabelKeyOf(record);
    if (image_key.empty() || !record.Has(image_key)) {
      return MissingKey(image_key.empty() ? image_keys.at(0) : image_key, "image_field_key",
                        record.DescribeKeys());
    }
    if (!label_key.empty() && !record.Has(label_key)) {
      return MissingKey(label_key, "label_field_key", record.DescribeKeys());
    }
    Decoder decoder;
    LADLE_ASSIGN_OR_RETURN(const Size size,
                           OpenAsStated(record, image_key, spec_, schema_.image_settings, decoder));
    // This size may become the batches', so it should be that of a sound image.
    if (decoder.format() != "JPEG" && decoder.DecodingBytes({0, 0, {1, 1}}) <= kMaxProbeBytes) {
      LADLE_RETURN_IF_ERROR(decoder.Decode({0, 0, {1, 1}}, /*known_sound=*/false).status());
    }
    schema_.image_key = image_key;
    schema_.label_key = label_key;
    schema_.first = {.place = reader_.Place(index),
                     .keys = record.DescribeKeys(),
                     .image_size = size,
                     .can_seek = decoder.can_seek(),
                     .is_deep = decoder.full_range().value_or(kByteRange).high > UINT8_MAX};
    return absl::OkStatus();
  }

  const v1::Dataset& spec_;
  const Reader& reader_;
  ReadBuffer buffer_;
  Schema schema_;
  // What a LabelColumn tells: whether any record has a label, and where the labels start if the
  // first records have none.
  bool has_labels_ = true;
  int64_t late_labels_ = 0;
  // The fields that have held floats, and those whose integers can be read as floats.
  std::set<std::string, std::less<>> float_keys_;
  std::set<std::string, std::less<>> widening_;
  // Hashes of the labels of text, and of the integers that can also be read as text.
  std::set<uint64_t> label_words_;
  std::set<uint64_t> label_digits_;
  // One past the last record whose fields were described.
  int64_t described_until_ = 0;
  // The keys that the settings state and no record has had so far, with the setting of each.
  std::map<std::string, std::string_view> unseen_keys_;
  std::optional<Record::Kind> label_kind_;
  Lists integers_;
  Lists floats_;
  // Why the first records could not give the roles.
  absl::Status fault_;
};

}  // namespace

absl::StatusOr<Record::Integers> WholeNumbers(const Record& record, std::string_view key,
                                              Record::Kind kind) {
  if (kind != Record::Kind::kFloats) return record.Int64s(key);
  LADLE_ASSIGN_OR_RETURN(const std::vector<double> values, NumbersOf(record, key));
  Record::Integers numbers;
  for (const double value : values) {
    // The field is more likely wrong than this one record, so the record is never skipped.
    if (value != std::floor(value) || std::abs(value) > INT32_MAX) {
      return absl::DataLossError(absl::StrCat(
          "feature ", Quoted(key), " holds ", value, ", which is no class; name another as ",
          "label_field_key, or mark the source `unlabeled: true` and pass it on in `features`"));
    }
    numbers.push_back(static_cast<int64_t>(value));
  }
  return numbers;
}

bool IsListOfBits(const Record::Integers& labels) {
  return labels.size() > 1 &&
         std::ranges::all_of(labels, [](int64_t value) { return value == 0 || value == 1; });
}

absl::StatusOr<Schema> InferSchema(const v1::Dataset& spec, const Reader& reader) {
  LADLE_ASSIGN_OR_RETURN(const ImageSettings settings,
                         ImageSettingsOf(spec, reader.declarations()));
  Inference inference(spec, reader, settings);
  for (auto index = inference.Next(0); index && *index < reader.manifest().num_records;
       index = inference.Next(*index + 1)) {
    LADLE_RETURN_IF_ERROR(inference.Look(*index));
  }
  return inference.Finish();
}

}  // namespace ladle
