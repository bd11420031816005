#include "core/labels/corrections.h"

#include <algorithm>
#include <map>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/strip.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/data/text_table.h"

namespace ladle {
namespace {

using Kind = Correction::Kind;

constexpr int kExcluded = -1;

// An export puts an apostrophe before a cell that a spreadsheet would take for a formula or a
// number, and some spreadsheets save that too.
std::string_view WithoutGuard(std::string_view cell) { return absl::StripPrefix(cell, "'"); }

class ClassFinder {
 public:
  // `num_classes` is 0 if it is not known.
  ClassFinder(const NumberedClasses& classes, int num_classes)
      : limit_(num_classes > 0 ? num_classes : kMaxClasses) {
    for (const auto& [number, name] : classes) by_name_[AsUtf8(name)].push_back(number);
  }

  absl::StatusOr<int> Find(const Correction& correction) const {
    const std::string& value = correction.value;
    if (correction.kind == Kind::kExclusion) return kExcluded;
    auto named = by_name_.end();
    if (correction.kind == Kind::kClassAsTyped) named = by_name_.find(WithoutGuard(value));
    if (correction.kind != Kind::kClassNumber && named == by_name_.end()) {
      named = by_name_.find(value);
    }
    const std::optional<int64_t> number =
        correction.kind == Kind::kClassName ? std::nullopt : ParseWholeNumber(value);
    if (named == by_name_.end()) return number ? Checked(*number) : Unknown(value);
    const std::vector<int64_t>& numbers = named->second;
    if (numbers.size() > 1) {
      return Invalid("the classes ", numbers[0], " and ", numbers[1], " are both called ",
                     Quoted(named->first), "; give the number");
    }
    if (number && *number != numbers[0] && Checked(*number).ok()) {
      return Invalid(Quoted(value), " is the number of one class, and the name of class ",
                     numbers[0], "; write number:", value, " or name:", value);
    }
    return Checked(numbers[0]);
  }

 private:
  absl::StatusOr<int> Checked(int64_t number) const {
    if (number >= 0 && number < limit_) return static_cast<int>(number);
    return Invalid("the class ", number, " is outside 0 to ", limit_ - 1);
  }

  absl::Status Unknown(const std::string& name) const {
    if (!by_name_.empty()) return Invalid(UnknownName("class", name, KeysOf(by_name_)));
    return Invalid(Quoted(name), " is no number, and the classes have no names");
  }

  const int limit_;
  absl::flat_hash_map<std::string, std::vector<int64_t>> by_name_;
};

// A key may stand for several records only if they are copies of one image.
absl::Status CheckAreCopies(const Dataset& dataset, const RecordKeys& keys, const std::string& key,
                            const std::vector<uint32_t>& records) {
  if (records.size() == 1) return absl::OkStatus();
  ReadBuffer buffer;
  std::string first_image;
  std::string first_key;
  for (const uint32_t index : records) {
    const std::string place = dataset.reader->Place(index);
    LADLE_ASSIGN_OR_RETURN(const Record* record,
                           At(place, dataset.reader->Read(index, Wanted::kAllFields, buffer)));
    LADLE_ASSIGN_OR_RETURN(const std::string_view image,
                           At(place, record->Bytes(dataset.schema.image_key)));
    if (index == records[0]) {
      first_image = image;
      first_key = keys.Of(index, *record);
    } else if (image != first_image) {
      return Invalid(records.size(), " records have the key ", Quoted(key), "; write ", first_key,
                     " for the one at ", dataset.reader->Place(records[0]), ", or ",
                     keys.Of(index, *record), " for the one at ", place);
    }
  }
  return absl::OkStatus();
}

absl::Status UnknownKey(const RecordKeys& keys, const std::string& key) {
  ReadBuffer buffer;
  return Invalid("no record has the key ", Quoted(key), "; the first one's is ",
                 Quoted(keys.Of(0, buffer).value_or("")));
}

struct Verdict {
  int label = kExcluded;
  const Correction* from = nullptr;
};

// By record.
absl::StatusOr<std::map<uint32_t, Verdict>> Resolve(const VersionStore& store,
                                                    const ClassFinder& classes,
                                                    const std::string& path,
                                                    const std::vector<Correction>& corrections) {
  LADLE_ASSIGN_OR_RETURN(const std::shared_ptr<const RecordKeys> keys, store.keys());
  // Each key as it may have been meant, and then as it stands.
  std::vector<std::string> wanted;
  for (const Correction& correction : corrections) {
    wanted.emplace_back(correction.line > 0 ? WithoutGuard(correction.key) : correction.key);
    wanted.push_back(correction.key);
  }
  const std::vector<std::vector<uint32_t>> found = keys->Find(wanted);
  std::map<uint32_t, Verdict> verdicts;
  const auto add = [&](const Correction& correction, const std::vector<uint32_t>& records) {
    if (records.empty()) return UnknownKey(*keys, correction.key);
    LADLE_RETURN_IF_ERROR(CheckAreCopies(*store.data().dataset, *keys, correction.key, records));
    LADLE_ASSIGN_OR_RETURN(const int label, classes.Find(correction));
    for (const uint32_t record : records) {
      const Verdict& first = verdicts.emplace(record, Verdict{label, &correction}).first->second;
      if (first.label == label) continue;
      return Invalid("the record has another correction too",
                     first.from->line > 0 ? absl::StrCat(", in line ", first.from->line) : "");
    }
    return absl::OkStatus();
  };
  for (size_t i = 0; i < corrections.size(); ++i) {
    const Correction& correction = corrections[i];
    const absl::Status status = add(correction, found[2 * i + (found[2 * i].empty() ? 1 : 0)]);
    if (status.ok()) continue;
    return At(correction.line > 0 ? absl::StrCat(path, ", line ", correction.line)
                                  : "correcting " + Quoted(correction.key),
              status);
  }
  return verdicts;
}

}  // namespace

absl::Status PublishCorrections(const VersionStore& store, const CorrectionOptions& options,
                                const std::vector<Correction>& corrections) {
  LADLE_RETURN_IF_ERROR(CheckVersionName(options.version));
  if (corrections.empty()) return Invalid("no corrections were given");
  std::shared_ptr<const LabelVersion> base;
  if (!options.base.empty()) {
    LADLE_ASSIGN_OR_RETURN(base, At("base", store.OpenAsBase(options.base)));
  }
  const bool has_teacher = base != nullptr && base->has_teacher();
  RowFormat format = {has_teacher ? base->num_classes() : options.num_classes, /*top_k=*/1};
  LADLE_ASSIGN_OR_RETURN(
      const auto verdicts,
      Resolve(store, ClassFinder(options.classes, format.num_classes), options.path, corrections));
  int highest = kExcluded;
  for (const auto& [record, verdict] : verdicts) highest = std::max(highest, verdict.label);
  if (highest != kExcluded && has_teacher && !base->format().has_image_classes()) {
    const RowFormat& rows = base->format();
    return Invalid("the base has ", rows.is_variable() ? NameOf(rows.kind) : "embeddings",
                   " and no classes, so records can only be excluded");
  }
  format.num_classes = std::max({format.num_classes, highest + 1, 1});

  std::string content;
  const auto keep = [&](std::string_view bytes) {
    content += bytes;
    return absl::OkStatus();
  };
  // Exclusions alone hold whatever becomes of the classes.
  VersionWriter writer(
      store.data(), format, /*imported=*/false, keep,
      highest == kExcluded ? v1::ClassNumbering() : HashNumbering(options.classes));
  writer.header().set_is_corrections(true);
  if (base != nullptr) {
    writer.header().set_base(options.base);
    writer.header().set_base_hash(base->hash());
  }
  std::string row(format.bytes(), '\0');
  for (const auto& [record, verdict] : verdicts) {
    format.pair().Store({verdict.label, verdict.label == kExcluded ? 0.F : 1.F}, row.data());
    LADLE_RETURN_IF_ERROR(writer.AddRow(record, row));
  }
  LADLE_RETURN_IF_ERROR(writer.Finish());
  return store.Publish(options.version, content);
}

}  // namespace ladle
