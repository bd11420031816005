#include "core/pipeline/class_guards.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "core/base/choices.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/data/class_names.h"
#include "core/labels/image_classes.h"
#include "core/labels/source_labels.h"
#include "core/pipeline/resolve.h"
#include "core/storage/listing.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

using Source = Numbering::Source;

// The fingerprint's entry for a source that matching by name has renumbered.
constexpr std::string_view kNumbersSetting = "class_numbers";

constexpr std::string_view kAboutVersions =
    " (a label version keeps its teacher's numbers, so write it again if those change)";

absl::Status NoLabel(const Dataset& dataset) {
  const FormatTraits& traits = dataset.traits;
  const std::string remedy = absl::StrCat(
      traits.has_label_fields ? dataset.schema.first.keys + "; set label_field_key to one of them"
                              : "",
      traits.how_to_label);
  return absl::NotFoundError(absl::StrCat(dataset.schema.first.place, ": no label; ", remedy,
                                          ", or mark the source `unlabeled: true`"));
}

// How the classes of `ours` appear among others.
struct Overlap {
  size_t shared = 0;
  // "'dog' is class 1 in one and 2 in the other". Empty if all that are shared agree.
  std::string difference;
};

Overlap Compare(const NumberedClasses& ours, const NumberedClasses& theirs) {
  absl::flat_hash_map<std::string_view, int64_t> number_of;
  for (const auto& [number, name] : theirs) number_of.emplace(name, number);
  Overlap overlap;
  for (const auto& each : ours) {
    const auto found = number_of.find(each.second);
    if (found == number_of.end()) continue;
    ++overlap.shared;
    // Two classes may share a name, so the one that was found need not be the one that agrees.
    if (!overlap.difference.empty() || std::ranges::binary_search(theirs, each)) continue;
    overlap.difference = absl::StrCat(Quoted(each.second), " is class ", each.first, " in one and ",
                                      found->second, " in the other");
  }
  return overlap;
}

std::string TreeOf(const v1::Dataset& spec, const std::filesystem::path& base) {
  const std::string path = ResolvePath(base, spec.input_path(0));
  return spec.split().empty() ? path : JoinPath(path, spec.split());
}

bool MayBeOwnTree(const v1::Dataset& spec) {
  return (!spec.has_file_type() || spec.file_type() == v1::Dataset::FILE_TYPE_IMAGE_FOLDER) &&
         spec.classes_from().empty() && spec.input_path_size() == 1;
}

bool IsOwnTree(const Dataset& dataset) {
  return dataset.file_type == v1::Dataset::FILE_TYPE_IMAGE_FOLDER && MayBeOwnTree(dataset.spec);
}

// Whether a class's number depends on which other classes happen to occur in the dataset.
bool IsNumberedByChance(const Dataset& dataset) {
  if (dataset.spec.class_order() == v1::Dataset::CLASS_ORDER_NUMBER) return false;
  return dataset.schema.label_kind == Record::Kind::kBytes ||
         dataset.file_type == v1::Dataset::FILE_TYPE_IMAGE_FOLDER ||
         (dataset.file_type == v1::Dataset::FILE_TYPE_TABLE &&
          dataset.spec.label_columns().empty());
}

// The class folders of a dataset that is not open. An outage must not switch the check off.
absl::StatusOr<ClassNames> FoldersOf(const v1::Dataset& spec, const std::filesystem::path& base) {
  if (!MayBeOwnTree(spec)) return ClassNames();
  const absl::StatusOr<std::vector<FolderEntry>> entries = ListFolder(TreeOf(spec, base));
  if (absl::IsUnavailable(entries.status())) return entries.status();
  std::set<std::string> folders;
  for (const FolderEntry& entry : entries.value_or(std::vector<FolderEntry>())) {
    if (entry.is_folder) folders.insert(entry.name);
  }
  return OrderClasses(folders, spec).value_or(ClassNames());
}

// `other` has the classes `theirs`, and is null if it is a tree that is not open.
absl::Status CheckDatasetAgrees(const Dataset& own, const std::string& other_name,
                                const Dataset* other, const ClassNames& theirs) {
  const ClassNames& ours = own.schema.class_names;
  if (ours == theirs) return absl::OkStatus();
  const auto [shared, difference] = Compare(NumberInOrder(ours), NumberInOrder(theirs));
  if (difference.empty()) return absl::OkStatus();
  const bool is_within = shared == ours.size();
  const auto is_older = [](const Dataset& dataset) {
    return PredatesMatching(dataset) && dataset.spec.class_order() == v1::Dataset::CLASS_ORDER_TEXT;
  };
  // Unrelated datasets of the older kinds have always shared a config, and must go on doing so.
  if (is_older(own) && (other == nullptr || is_older(*other))) {
    if (!is_within || !IsOwnTree(own) || (other != nullptr && !IsOwnTree(*other))) {
      return absl::OkStatus();
    }
    return Invalid("it has only ", ours.size(), " of the ", theirs.size(), " classes of dataset ",
                   Quoted(other_name), ", so ", difference,
                   "; set classes_from to that dataset's folder, or to its own if that is meant");
  }
  // If the other's classes are some of ours, it is the other that is refused.
  const bool mostly_shares = 2 * shared > ours.size() && shared < theirs.size();
  const bool are_alike = is_within || (mostly_shares && IsNumberedByChance(own));
  if (!are_alike || own.spec.has_label_offset()) return absl::OkStatus();
  return Invalid("dataset ", Quoted(other_name), " has ", shared, " of its ", ours.size(),
                 " classes, but ", difference, "; give both the same classes_from, a file with ",
                 "one class a line, or give this one label_offset: 0 if its own numbers are meant",
                 kAboutVersions);
}

absl::Status CheckDatasetsAgree(const Dataset& own, const std::set<std::string>& mixed,
                                const v1::Config& config, const std::filesystem::path& base,
                                DatasetFinder find_dataset) {
  if (own.schema.class_names.empty() || !own.spec.classes_from().empty()) return absl::OkStatus();
  for (const std::string& name : KeysOf(config.datasets())) {
    if (mixed.contains(name)) continue;
    if (const absl::StatusOr<OpenedDataset> other = find_dataset(name); other.ok()) {
      const Dataset& records = *other->records;
      LADLE_RETURN_IF_ERROR(CheckDatasetAgrees(own, name, &records, records.schema.class_names));
    } else if (IsOwnTree(own)) {
      LADLE_ASSIGN_OR_RETURN(const ClassNames folders, FoldersOf(config.datasets().at(name), base));
      LADLE_RETURN_IF_ERROR(CheckDatasetAgrees(own, name, nullptr, folders));
    }
  }
  return absl::OkStatus();
}

// Empty unless most classes of some source of `a` are in `b`, and one has another number there.
std::string FindDifference(const Numbering& a, const Numbering& b) {
  std::set<const Dataset*> seen;
  NumberedClasses theirs;
  for (const Source& source : b.sources) {
    if (!seen.insert(source.dataset.get()).second) continue;
    std::ranges::copy(source.Classes(), std::back_inserter(theirs));
  }
  std::ranges::sort(theirs);
  seen.clear();
  for (const Source& source : a.sources) {
    if (!seen.insert(source.dataset.get()).second) continue;
    const NumberedClasses ours = source.Classes();
    const auto [shared, difference] = Compare(ours, theirs);
    if (2 * shared > ours.size() && !difference.empty()) return difference;
  }
  return "";
}

std::vector<std::string> DatasetsOf(const v1::Pipeline& spec) {
  std::vector<std::string> names;
  for (const v1::Source& source : spec.sources()) {
    if (ReadsStoredClasses(source)) names.push_back(source.dataset());
  }
  return names;
}

// Matching by name gives a dataset other numbers than a pipeline that reads it alone would.
absl::Status CheckPipelinesAgree(const v1::Pipeline& resolved, const Numbering& numbering,
                                 const v1::Config& config, DatasetFinder find_dataset) {
  const auto is_alike = [&](const auto& entry) {
    return DatasetsOf(entry.second) == DatasetsOf(resolved);
  };
  // Of two pipelines in the config, it is the one that renumbers that is refused.
  if (!numbering.renumbers() && std::ranges::any_of(config.pipelines(), is_alike)) {
    return absl::OkStatus();
  }
  for (const std::string& name : KeysOf(config.pipelines())) {
    const v1::Pipeline& spec = config.pipelines().at(name);
    if (DatasetsOf(spec) == DatasetsOf(resolved) || !HasImageClasses(spec)) continue;
    if (!numbering.renumbers() && spec.sources_size() == 1) continue;
    LADLE_ASSIGN_OR_RETURN(const v1::Pipeline theirs, Resolve(spec));
    const absl::StatusOr<Numbering> other = Numbering::Create(theirs, {}, find_dataset);
    if (!other.ok() || (!numbering.renumbers() && !other->renumbers())) continue;
    std::string difference = FindDifference(numbering, *other);
    if (difference.empty()) difference = FindDifference(*other, numbering);
    if (difference.empty()) continue;
    return Invalid("once classes are matched by name, this pipeline and pipeline ", Quoted(name),
                   " number them differently: ", difference, "; give all their datasets the same ",
                   "classes_from, a file with one class a line", kAboutVersions);
  }
  return absl::OkStatus();
}

// Whether each record is the same as before, and is given the same class.
bool HasSameLabels(const v1::DataFingerprint& a, const v1::DataFingerprint& b) {
  const auto value = [](const v1::DataFingerprint& data, std::string_view setting) {
    const auto found = data.settings().find(setting);
    return found == data.settings().end() ? "" : found->second;
  };
  const auto agrees = [&](std::string_view setting) {
    return value(a, setting) == value(b, setting);
  };
  return a.records_hash() == b.records_hash() && a.label_offset() == b.label_offset() &&
         a.label_field_key() == b.label_field_key() && agrees("label_encoding") &&
         agrees("decoder.label_map") && agrees("class_names") && agrees(kNumbersSetting);
}

}  // namespace

absl::Status CheckSourcesAgree(const v1::Pipeline& resolved, const Numbering& numbering,
                               const std::string& imported) {
  if (!HasImageClasses(resolved)) return absl::OkStatus();
  std::vector<const Source*> labeled;
  for (int s = 0; s < resolved.sources_size(); ++s) {
    const Source& source = numbering.sources[s];
    if (source.dataset == nullptr || !IsActive(resolved.sources(s))) continue;
    if (!source.key.empty()) {
      labeled.push_back(&source);
    } else if (NeedsLabels(resolved)) {
      return At("dataset " + Quoted(source.name), NoLabel(*source.dataset));
    }
  }
  const auto is_matched = [&](const Source* source) {
    const Dataset& dataset = *source->dataset;
    const Declarations& declared = dataset.reader->declarations();
    // The list of `ladle pack` does not speak for other shards that are joined to its own.
    const bool is_joined = declared.has_packed_labels && declared.has_other_labels;
    return !dataset.schema.class_names.empty() && !is_joined &&
           dataset.spec.label_offset() == labeled[0]->dataset->spec.label_offset();
  };
  if (imported.empty() && std::ranges::all_of(labeled, is_matched)) return absl::OkStatus();
  return CheckOffsetsAreStated(labeled, imported);
}

absl::Status CheckConfigAgrees(const v1::Pipeline& resolved, const Numbering& numbering,
                               const v1::Config& config, const std::filesystem::path& base,
                               DatasetFinder find_dataset) {
  if (!HasImageClasses(resolved)) return absl::OkStatus();
  std::set<std::string> mixed;
  for (const Source& source : numbering.sources) {
    if (source.dataset != nullptr) mixed.insert(source.name);
  }
  std::set<std::string> checked;
  for (const Source& source : numbering.sources) {
    if (source.dataset == nullptr || !source.numbers.empty()) continue;
    if (!checked.insert(source.name).second) continue;
    LADLE_RETURN_IF_ERROR(
        At("dataset " + Quoted(source.name),
           CheckDatasetsAgree(*source.dataset, mixed, config, base, find_dataset)));
  }
  return CheckPipelinesAgree(resolved, numbering, config, find_dataset);
}

absl::Status CheckNoLabelsDirIsAClass(const Dataset& dataset, const v1::Config& config,
                                      const std::filesystem::path& base) {
  if (!IsOwnTree(dataset) || dataset.schema.class_names.empty()) return absl::OkStatus();
  for (const std::string& name : KeysOf(config.datasets())) {
    const std::string& folder = config.datasets().at(name).labels_dir();
    if (folder.empty()) continue;
    LADLE_RETURN_IF_ERROR(
        At("labels_dir of dataset " + Quoted(name),
           CheckOutsideTree(ResolvePath(base, folder), TreeOf(dataset.spec, base))));
  }
  return absl::OkStatus();
}

void NoteClassNumbering(const Source& source, v1::DataFingerprint& fingerprint) {
  const NumberedClasses classes = source.Classes();
  if (classes.empty()) return;
  *fingerprint.mutable_class_numbering() = HashNumbering(classes);
  if (source.numbers.empty()) return;
  (*fingerprint.mutable_settings())[kNumbersSetting] =
      HashAsText(Hash(absl::StrJoin(source.numbers, ",")));
}

void ClearClassNumbering(v1::DataFingerprint& fingerprint) {
  fingerprint.clear_class_numbering();
  fingerprint.mutable_settings()->erase(kNumbersSetting);
}

absl::Status CheckClassesKeepNumbers(const v1::DataFingerprint& saved,
                                     const v1::DataFingerprint& present, const Source& source) {
  const NumberedClasses classes = source.Classes();
  // Names may change while each record keeps its number, as when two of them are swapped.
  const bool has_names_to_compare = saved.has_class_numbering() && !classes.empty();
  if (!has_names_to_compare && HasSameLabels(saved, present)) return absl::OkStatus();
  if (saved.has_class_numbering()) {
    const int count = saved.class_numbering().num_classes();
    if (KeepNumbers(classes, saved.class_numbering())) return absl::OkStatus();
    if (classes.empty()) {
      return absl::FailedPreconditionError(
          "it no longer names its classes, so they may have other numbers");
    }
    return absl::FailedPreconditionError(absl::StrCat(
        "its ", classes.size(), " classes do not start with the ", count, " that the run was ",
        "trained on, so classes have other numbers or names; keep the old ones first and in their ",
        "order, with classes_from, `ladle pack --classes` or the label map"));
  }
  if (!classes.empty()) {
    return absl::FailedPreconditionError(
        "it has changed, and the state does not say which classes it had, so they may have other "
        "numbers; load the state on the old data and save it again");
  }
  if (saved.records_hash() == present.records_hash()) {
    return absl::FailedPreconditionError("the same records now have other class numbers");
  }
  // Bare numbers in new records mean what their writer says they do.
  return absl::OkStatus();
}

}  // namespace ladle
