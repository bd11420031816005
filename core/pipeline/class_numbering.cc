#include "core/pipeline/class_numbering.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/data/class_names.h"
#include "core/data/object_layout.h"
#include "core/labels/dataset_labels.h"
#include "core/labels/source_labels.h"
#include "core/pipeline/resolve.h"

namespace ladle {
namespace {

using Source = Numbering::Source;
using Sources = std::vector<const Source*>;

const ClassNames& NamesOf(const Source* source) { return source->dataset->schema.class_names; }

// `ladle pack` counts classes from 0 under the key of ImageNet's shards, which count from 1.
absl::Status CheckOffsetsBesidePacked(const Sources& sources) {
  std::string packed;
  std::string other;
  for (const Source* source : sources) {
    const Declarations& declared = source->dataset->reader->declarations();
    const v1::Dataset& spec = source->dataset->spec;
    if (declared.has_packed_labels && spec.label_offset() == 0) packed = source->name;
    if (declared.has_other_labels && !spec.has_label_offset()) other = source->name;
  }
  if (packed.empty() || other.empty()) return absl::OkStatus();
  if (packed == other) {
    return Invalid("dataset ", Quoted(packed),
                   " joins shards from `ladle pack` with others, which ",
                   "may count classes differently; make them two datasets, or state ",
                   "label_offset: 0 if they count alike");
  }
  return Invalid("dataset ", Quoted(packed), " was written by `ladle pack` and ", Quoted(other),
                 " was not, so they may count classes differently; state label_offset for ",
                 Quoted(other), ": 0 if it counts from 0, -1 if from 1 as ImageNet's shards do");
}

// The exception that the header describes.
bool KeepTheirNumbers(const Sources& group) {
  for (size_t i = 0; i < group.size(); ++i) {
    if (!PredatesMatching(*group[i]->dataset)) return false;
    for (size_t j = 0; j < i; ++j) {
      if (FindRenumberedClass(NamesOf(group[j]), NamesOf(group[i]))) return false;
    }
  }
  return CheckOffsetsAreStated(group, "").ok();
}

bool HasClassList(const Source* source) { return !source->dataset->spec.classes_from().empty(); }

// Puts first the dataset that keeps its numbers.
void PutLeaderFirst(Sources& group) {
  std::ranges::stable_partition(group, HasClassList);
  const auto largest =
      std::ranges::max_element(group, {}, [](const Source* each) { return NamesOf(each).size(); });
  const absl::flat_hash_set<std::string_view> has(NamesOf(*largest).begin(),
                                                  NamesOf(*largest).end());
  const auto is_covered = [&](const Source* each) {
    return std::ranges::all_of(NamesOf(each), [&](const auto& name) { return has.contains(name); });
  };
  if (std::ranges::all_of(group, is_covered)) std::rotate(group.begin(), largest, largest + 1);
}

// Gathers the classes of one dataset after another.
class Matcher {
 public:
  // Gives Source::numbers.
  absl::StatusOr<std::vector<int>> Add(const Source& source) {
    const ClassNames& names = NamesOf(&source);
    const int known = static_cast<int>(listed_.size());
    const auto is_known = [&](const std::string& name) { return number_of_.contains(name); };
    std::vector<int> numbers;
    if (known == 0) {
      first_ = source.name;
    } else if (std::ranges::none_of(names, is_known)) {
      if (source.dataset->spec.has_label_offset()) return numbers;
      return Invalid("datasets ", Quoted(first_), " and ", Quoted(source.name), " share no class ",
                     "name: one has ", Quoted(listed_[0]), " where the other has ",
                     Quoted(names[0]), "; give ", Quoted(source.name), " label_offset: 0 if they ",
                     "are the same classes in the same order, or label_offset: ", known,
                     " if they are others");
    }
    for (int i = 0; i < std::ssize(names); ++i) {
      const int next = static_cast<int>(listed_.size());
      const auto [entry, is_new] = number_of_.emplace(names[i], next);
      if (i < known && listed_[i] == names[i]) {
        numbers.push_back(i);
      } else if (entry->second >= known) {
        if (!is_new) doubled_.insert(names[i]);
        listed_.push_back(names[i]);
        numbers.push_back(next);
      } else if (doubled_.contains(names[i])) {
        return Invalid("two classes are named ", Quoted(names[i]), ", so that of dataset ",
                       Quoted(source.name), " cannot be matched by name; rename one of them");
      } else {
        numbers.push_back(entry->second);
      }
    }
    if (std::ranges::equal(numbers, std::views::iota(0, static_cast<int>(names.size())))) {
      numbers.clear();
    }
    if (numbers.empty() || !HasClassList(&source)) return numbers;
    return Invalid("datasets ", Quoted(first_), " and ", Quoted(source.name),
                   " number their classes differently: ",
                   FindRenumberedClass({listed_.begin(), listed_.end()}, names).value_or(""),
                   "; give both the same classes_from");
  }

 private:
  std::string first_;
  std::vector<std::string_view> listed_;
  absl::flat_hash_map<std::string_view, int> number_of_;
  // Two classes may share a name, as ImageNet's cranes do.
  absl::flat_hash_set<std::string_view> doubled_;
};

// The first source of each dataset.
Sources Distinct(const std::vector<Source>& sources) {
  absl::flat_hash_set<const Dataset*> seen = {nullptr};
  Sources distinct;
  for (const Source& source : sources) {
    if (seen.insert(source.dataset.get()).second) distinct.push_back(&source);
  }
  return distinct;
}

absl::Status MatchByName(std::vector<Source>& sources) {
  std::map<int, Sources> by_offset;
  for (const Source* source : Distinct(sources)) {
    if (source->key.empty() || NamesOf(source).empty()) continue;
    by_offset[source->dataset->spec.label_offset()].push_back(source);
  }
  for (auto& [offset, group] : by_offset) {
    if (group.size() == 1 || KeepTheirNumbers(group)) continue;
    PutLeaderFirst(group);
    Matcher matcher;
    for (const Source* first : group) {
      LADLE_ASSIGN_OR_RETURN(const std::vector<int> numbers, matcher.Add(*first));
      for (Source& source : sources) {
        if (source.dataset == first->dataset) source.numbers = numbers;
      }
    }
  }
  return absl::OkStatus();
}

// Gives Numbering::names. `stated` is the pipeline's `num_classes`, or 0.
std::shared_ptr<const ClassNames> JoinNames(const Sources& sources, int stated) {
  NumberedClasses all;
  bool some_lack_names = false;
  for (const Source* source : sources) {
    if (source->key.empty() && !source->has_objects) continue;
    const auto classes = source->Classes();
    some_lack_names |= classes.empty();
    const auto added = all.insert(all.end(), classes.begin(), classes.end());
    std::inplace_merge(all.begin(), added, all.end());
    all.erase(std::ranges::unique(all).begin(), all.end());
  }
  const int64_t count = all.empty() ? 0 : all.back().first + 1;
  if (count <= 0 || count > kMaxClasses || (some_lack_names && count != stated)) return nullptr;
  ClassNames names(count);
  for (const auto& [number, name] : all) {
    if (number >= 0) absl::StrAppend(&names[number], names[number].empty() ? "" : " / ", name);
  }
  // Each stream has a pipeline of its own, and should not hold a copy of a million names.
  for (const Source* source : sources) {
    if (NamesOf(source) == names) return {source->dataset, &NamesOf(source)};
  }
  return std::make_shared<const ClassNames>(std::move(names));
}

// A source that a switch has turned off keeps its place, so that the others keep their numbers.
bool WasOn(const v1::Segment& segment, int s, const Dataset& dataset) {
  if (s >= segment.sources_size()) return false;
  const v1::Segment::Source& state = segment.sources(s);
  if (!state.has_data_when_on()) return state.position() > 0;
  return state.data_when_on().records_hash() == dataset.reader->HashForPlans();
}

}  // namespace

NumberedClasses Numbering::Source::Classes() const {
  NumberedClasses classes;
  if (dataset == nullptr) return classes;
  const Schema& schema = dataset->schema;
  const int64_t offset = dataset->spec.label_offset();
  if (!has_objects) {
    for (int64_t own = 0; const std::string& each : schema.class_names) {
      classes.emplace_back((numbers.empty() ? own : numbers[own]) + offset, each);
      ++own;
    }
  } else if (schema.label_map) {
    for (const auto& [each, id] : *schema.label_map) {
      if (id != kNoClass) classes.emplace_back(id + offset, each);
    }
  } else {
    const ObjectLayout layout(*dataset);
    for (int64_t own = 0; const std::string& each : layout.class_names()) {
      if (!each.empty()) classes.emplace_back(own + offset, each);
      ++own;
    }
  }
  if (!std::ranges::is_sorted(classes)) std::ranges::sort(classes);
  return classes;
}

absl::StatusOr<Numbering> Numbering::Create(const v1::Pipeline& resolved,
                                            const v1::Segment& segment,
                                            DatasetFinder find_dataset) {
  Numbering numbering;
  // The sources that take their labels from a version.
  std::vector<Source> taught;
  for (int s = 0; s < resolved.sources_size(); ++s) {
    const v1::Source& given = resolved.sources(s);
    numbering.sources.push_back({.name = given.dataset(), .has_objects = resolved.has_detection()});
    const absl::StatusOr<OpenedDataset> opened = find_dataset(given.dataset());
    if (!IsActive(given) && !(opened.ok() && WasOn(segment, s, *opened->records))) continue;
    LADLE_RETURN_IF_ERROR(opened.status());
    // Whatever classes the dataset names are not those of its masks.
    if (given.unlabeled() || (resolved.has_segmentation() && !resolved.has_detection())) continue;
    Source& source = ReadsStoredClasses(given) ? numbering.sources.back()
                                               : taught.emplace_back(numbering.sources.back());
    source.dataset = opened->records;
    if (source.has_objects) continue;
    source.key = opened->labels->in_records().key();
    if (ReadsStoredClasses(given)) {
      LADLE_RETURN_IF_ERROR(
          At("dataset " + Quoted(source.name), source.dataset->schema.class_fault));
    }
  }
  LADLE_RETURN_IF_ERROR(MatchByName(numbering.sources));
  // With nothing else to go by, a teacher has learnt the classes of the dataset that it labels.
  const Sources labeled = Distinct(numbering.sources);
  numbering.names = JoinNames(labeled.empty() ? Distinct(taught) : labeled, resolved.num_classes());
  return numbering;
}

bool Numbering::renumbers() const {
  return std::ranges::any_of(sources, [](const Source& each) { return !each.numbers.empty(); });
}

bool PredatesMatching(const Dataset& dataset) {
  if (dataset.schema.label_kind == Record::Kind::kBytes) return false;
  return dataset.file_type == v1::Dataset::FILE_TYPE_IMAGE_FOLDER ||
         (dataset.file_type == v1::Dataset::FILE_TYPE_TFRECORD &&
          dataset.spec.classes_from().empty());
}

absl::Status CheckOffsetsAreStated(const Sources& sources, const std::string& imported) {
  std::map<std::string, std::string> dataset_by_key;
  // Any other teacher learned its classes through the config's offsets.
  if (!imported.empty()) dataset_by_key.emplace("an imported teacher's files", imported);
  std::string without_offset;
  for (const Source* source : sources) {
    dataset_by_key.emplace(Quoted(source->key), source->name);
    if (!source->dataset->spec.has_label_offset()) without_offset = source->name;
  }
  if (without_offset.empty()) return absl::OkStatus();
  if (dataset_by_key.size() < 2) return CheckOffsetsBesidePacked(sources);
  const auto& [key, name] = *dataset_by_key.begin();
  const auto& [other_key, other_name] = *dataset_by_key.rbegin();
  return Invalid("dataset ", Quoted(name), " keeps labels in ", key, " and ", Quoted(other_name),
                 " in ", other_key, ", so they may count classes ",
                 "differently; state label_offset for ", Quoted(without_offset),
                 " and each of the others: 0 if it counts from 0, -1 if from 1");
}

}  // namespace ladle
