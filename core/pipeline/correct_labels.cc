#include "core/pipeline/correct_labels.h"

#include "core/base/status.h"

namespace ladle {

absl::StatusOr<v1::LabelVersionInfo> CorrectLabels(Catalog& catalog, const std::string& dataset,
                                                   CorrectionOptions options,
                                                   const std::vector<Correction>& corrections) {
  LADLE_ASSIGN_OR_RETURN(const std::shared_ptr<VersionStore> store, catalog.FindVersions(dataset));
  const Catalog::Classes named = catalog.NamedClassesOf(dataset);
  options.num_classes = catalog.NumClassesOf(dataset);
  if (options.num_classes == 0) options.num_classes = named.count;
  options.classes = named.names == nullptr ? store->data().Classes() : NumberInOrder(*named.names);
  LADLE_RETURN_IF_ERROR(PublishCorrections(*store, options, corrections));
  return store->Describe(options.version);
}

}  // namespace ladle
