#pragma once

#include <string>
#include <vector>

#include "core/labels/label_version.h"
#include "core/pipeline/catalog.h"

namespace ladle {

// The names of a version's classes, by number: those that the config's pipelines on its dataset
// give them, or else the dataset's own. Empty if neither fits the version, since a wrong name is
// worse than none. Only the pipelines whose datasets are open count.
std::vector<std::string> ClassNamesOf(const LabelVersion& version, const LabeledData& data,
                                      const Catalog& catalog, const std::string& dataset);

// With "" for a number that no class has.
std::vector<std::string> NamesByNumber(const NumberedClasses& classes);

// Fails unless `names` may be those of the version's classes.
absl::Status CheckNamesFit(const std::vector<std::string>& names, const LabelVersion& version,
                           const LabeledData& data);

}  // namespace ladle
