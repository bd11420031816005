#include "core/labels/taught_classes.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"

namespace ladle {
namespace {

bool ShareAName(const NumberedClasses& some, const NumberedClasses& others) {
  absl::flat_hash_set<std::string_view> names;
  for (const auto& [number, name] : some) names.insert(name);
  return std::ranges::any_of(others, [&](const auto& each) { return names.contains(each.second); });
}

}  // namespace

bool MayHaveFoldersOfAnyKind(const LabeledData& data) {
  return data.dataset != nullptr &&
         data.dataset->file_type == v1::Dataset::FILE_TYPE_IMAGE_FOLDER &&
         data.dataset->spec.classes_from().empty() && data.dataset->spec.label_offset() == 0;
}

v1::ClassNumbering NumberingToRemember(const LabeledData& data,
                                       const v1::ClassNumbering& of_pipelines) {
  const NumberedClasses own = data.Classes();
  if (!MayHaveFoldersOfAnyKind(data)) return own.empty() ? of_pipelines : HashNumbering(own);
  if (KeepNumbers(own, of_pipelines)) return HashNumbering(own);
  v1::ClassNumbering lent = of_pipelines;
  lent.mutable_names_hash()->insert(0, kLentMark);
  return lent;
}

bool HasLearntOwnClasses(const LabeledData& data, const v1::ClassNumbering& remembered,
                         int num_classes) {
  if (remembered.names_hash().starts_with(kLentMark)) return false;
  return !MayHaveFoldersOfAnyKind(data) || num_classes == 0 ||
         num_classes == remembered.num_classes();
}

bool HasLearntOwnClasses(const LabeledData& data, const VersionSummary& teacher) {
  v1::ClassNumbering remembered = teacher.numbering();
  remembered.set_names_hash(teacher.header.class_names_hash());
  return HasLearntOwnClasses(data, remembered, teacher.header.num_classes());
}

absl::Status CheckTeacherFits(const NumberedClasses& classes, const LabeledData& data,
                              const VersionSummary& teacher) {
  const NumberedClasses own = data.Classes();
  if (own.empty() || teacher.header.class_names_hash().starts_with(kLentMark)) {
    return CheckKeepNumbers(classes, teacher.numbering());
  }
  if (HasLearntOwnClasses(data, teacher) || !ShareAName(own, classes)) return absl::OkStatus();
  return CheckKeepNumbers(own, teacher.numbering());
}

}  // namespace ladle
