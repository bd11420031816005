#include "core/data/class_scan.h"

#include <algorithm>
#include <set>

#include "absl/container/flat_hash_set.h"
#include "absl/log/log.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "absl/synchronization/mutex.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/data/class_names.h"
#include "core/data/record_scan.h"
#include "core/data/stored_classes.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

using Names = std::set<std::string>;

// A field with more text than this in its distinct values holds captions or the like.
constexpr size_t kMaxNameBytes = 64 << 20;

struct Found {
  absl::flat_hash_set<std::string> names;
  // Of the names, with a line end each. The scan stops once this is above kMaxNameBytes.
  size_t bytes = 0;
  bool met_damage = false;
};

absl::StatusOr<Found> ReadAllNames(const Input& input, const Reader& reader, std::string_view key) {
  const int64_t count = reader.manifest().num_records;
  LOG(INFO) << "reading the labels of " << count << " records, to number their classes";
  absl::Mutex mu;
  Found found;
  const auto note = [&](int64_t, const Record& record) -> absl::Status {
    if (!record.Has(key)) return absl::OkStatus();
    LADLE_ASSIGN_OR_RETURN(const std::vector<std::string_view> names,
                           NamesIn(record, key, input.spec.label_separator()));
    const absl::MutexLock lock(mu);
    for (const std::string_view name : names) {
      if (found.names.emplace(name).second) found.bytes += name.size() + 1;
    }
    return found.bytes > kMaxNameBytes ? absl::CancelledError() : absl::OkStatus();
  };
  const absl::StatusOr<ScanDamage> damage = ScanFields(reader, input.storage.index_threads, note);
  if (!damage.ok() && found.bytes <= kMaxNameBytes) return damage.status();
  found.met_damage = damage.ok() && damage->count > 0;
  return found;
}

// Empty if there are too many to be classes. Fails only with errors of storage.
absl::StatusOr<std::optional<Names>> FindNames(const Input& input, const Reader& reader,
                                               std::string_view key) {
  const Cache::Key cache_key = {
      .kind = "labels1",
      .subject = absl::StrCat("names\n", reader.manifest().records_hash, "\n", key, "\n",
                              input.spec.label_separator()),
      .version = absl::StrCat(reader.manifest().num_records)};
  Names names;
  if (const std::optional<std::string> cached = input.storage.cache.Load(cache_key)) {
    for (const std::string_view line : absl::StrSplit(*cached, '\n', absl::SkipEmpty())) {
      if (std::string name; absl::CUnescape(line, &name)) names.insert(std::move(name));
    }
    return names;
  }
  LADLE_ASSIGN_OR_RETURN(const Found found, ReadAllNames(input, reader, key));
  if (found.bytes > kMaxNameBytes) return std::nullopt;
  names.insert(found.names.begin(), found.names.end());
  // A mended shard has the same hash as the damaged one had, so a scan that met damage must not be
  // cached.
  if (!found.met_damage) {
    std::string lines;
    for (const std::string& name : names) absl::StrAppend(&lines, absl::CEscape(name), "\n");
    input.storage.cache.Store(cache_key, lines);
  }
  return names;
}

absl::flat_hash_map<std::string, int> NumbersByName(const ClassNames& classes) {
  absl::flat_hash_map<std::string, int> numbers;
  for (int i = 0; i < std::ssize(classes); ++i) numbers.emplace(classes[i], i);
  return numbers;
}

absl::StatusOr<ClassNames> ClassesOfText(const Input& input, const FormatTraits& format,
                                         const ClassNames& declared, const Names& used) {
  const v1::Dataset& spec = input.spec;
  const bool is_stated = !spec.classes_from().empty() || spec.has_class_order();
  // A list beside the shards gives all the splits the same numbers.
  if ((!is_stated || format.numbers_its_classes) && !declared.empty() &&
      std::ranges::includes(Names(declared.begin(), declared.end()), used)) {
    return declared;
  }
  if (!spec.classes_from().empty()) return ListedClasses(spec, input.base, used);
  return OrderClasses(used, spec);
}

absl::Status NumberTextLabels(const Input& input, const FormatTraits& format, const Reader& reader,
                              Schema& schema) {
  const std::string place = "feature " + Quoted(schema.label_key);
  if (input.spec.label_encoding() == v1::Dataset::LABEL_ENCODING_MULTI_HOT) {
    return Invalid(place, " holds text, which cannot be multi_hot; remove label_encoding");
  }
  LADLE_ASSIGN_OR_RETURN(const std::optional<Names> used,
                         FindNames(input, reader, schema.label_key));
  absl::StatusOr<ClassNames> classes =
      used ? ClassesOfText(input, format, reader.declarations().class_names, *used)
           : Invalid("its distinct values take over ", kMaxNameBytes >> 20, " MiB, so they are no ",
                     "classes; name another as label_field_key");
  // A fault in a file that the config names is tried again, as a missing shard is.
  if (!input.spec.classes_from().empty()) LADLE_RETURN_IF_ERROR(classes.status());
  schema.class_fault = At(place, classes.status());
  schema.class_names = std::move(classes).value_or(ClassNames());
  schema.class_of_text = NumbersByName(schema.class_names);
  return absl::OkStatus();
}

absl::Status RenumberByList(const Input& input, Schema& schema) {
  const ClassNames& own = schema.class_names;
  if (own.empty()) {
    return Invalid("classes_from numbers classes by name, and this dataset names none; remove it");
  }
  LADLE_ASSIGN_OR_RETURN(ClassNames listed,
                         ListedClasses(input.spec, input.base, {own.begin(), own.end()}));
  if (own.size() > listed.size() || !std::equal(own.begin(), own.end(), listed.begin())) {
    const auto numbers = NumbersByName(listed);
    for (const std::string& name : own) schema.class_of_stored.push_back(numbers.at(name));
  }
  schema.class_names = std::move(listed);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ClassNames> ListedClasses(const v1::Dataset& spec, const std::filesystem::path& base,
                                         const Names& used) {
  const std::string path = ResolvePath(base, spec.classes_from());
  LADLE_ASSIGN_OR_RETURN(ClassNames listed, ReadClassesFrom(path, used, spec));
  Names distinct;
  for (const std::string& name : listed) {
    if (!distinct.insert(name).second) return Invalid(path, ": it names ", Quoted(name), " twice");
  }
  for (const std::string& name : used) {
    if (distinct.contains(name)) continue;
    return Invalid("classes_from has no class ", Quoted(name), "; it has ", QuotedList(listed));
  }
  return listed;
}

absl::Status NumberNamedClasses(const Input& input, const FormatTraits& format,
                                const Reader& reader, Schema& schema) {
  const v1::Dataset& spec = input.spec;
  if (schema.label_kind == Record::Kind::kBytes) {
    return NumberTextLabels(input, format, reader, schema);
  }
  if (format.numbers_its_classes) return absl::OkStatus();
  if (!spec.label_separator().empty() || (spec.has_class_order() && spec.classes_from().empty())) {
    return Invalid(spec.label_separator().empty() ? "class_order" : "label_separator",
                   " is for labels of text, and this dataset has none; remove it");
  }
  return spec.classes_from().empty() ? absl::OkStatus() : RenumberByList(input, schema);
}

bool HasCurrentClasses(const Dataset& dataset, const std::filesystem::path& base) {
  if (dataset.spec.classes_from().empty() || dataset.traits.numbers_its_classes) return true;
  const ClassNames& names = dataset.schema.class_names;
  const auto listed = ListedClasses(dataset.spec, base, {names.begin(), names.end()});
  return listed.ok() && *listed == names;
}

}  // namespace ladle
