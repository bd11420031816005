#include "core/pipeline/correct_labels.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/data/text_table.h"
#include "core/labels/taught_classes.h"

namespace ladle {
namespace {

bool NamesAClass(const Correction& correction) {
  return correction.kind == Correction::Kind::kClassName ||
         (correction.kind == Correction::Kind::kClassAsTyped &&
          !ParseWholeNumber(correction.value));
}

// The most classes of any teacher that did not learn the pool's subfolders; 0 if there is none.
absl::StatusOr<int> ClassesOfOtherTeachers(const VersionStore& store) {
  LADLE_ASSIGN_OR_RETURN(const std::vector<v1::LabelVersionInfo> versions, store.List());
  int most = 0;
  for (const v1::LabelVersionInfo& info : versions) {
    if (!info.published() || !info.error().empty() || info.num_classes() <= most) continue;
    LADLE_ASSIGN_OR_RETURN(const auto version, store.Open(info.version()));
    if (version->format().has_image_classes() && version->HasOtherClassesThan(store.data())) {
      most = info.num_classes();
    }
  }
  return most;
}

}  // namespace

absl::StatusOr<v1::LabelVersionInfo> CorrectLabels(Catalog& catalog, const std::string& dataset,
                                                   CorrectionOptions options,
                                                   const std::vector<Correction>& corrections) {
  LADLE_ASSIGN_OR_RETURN(const std::shared_ptr<VersionStore> store, catalog.FindVersions(dataset));
  const Catalog::Classes named = catalog.NamedClassesOf(dataset);
  options.num_classes = catalog.NumClassesOf(dataset);
  options.classes = named.names == nullptr ? store->data().Classes() : NumberInOrder(*named.names);
  // If only a pool's subfolders name the classes, its teachers show whether numbers mean those.
  if (MayHaveFoldersOfAnyKind(store->data()) && !options.classes.empty() &&
      options.classes == store->data().Classes() &&
      std::ranges::none_of(corrections, NamesAClass)) {
    LADLE_ASSIGN_OR_RETURN(const int taught, ClassesOfOtherTeachers(*store));
    if (taught > 0) options.classes.clear();
    if (options.num_classes == 0) options.num_classes = taught;
  }
  if (options.num_classes == 0) options.num_classes = named.count;
  LADLE_RETURN_IF_ERROR(PublishCorrections(*store, options, corrections));
  return store->Describe(options.version);
}

}  // namespace ladle
