// Gives numbers to the classes that a dataset's records name.

#pragma once

#include <filesystem>

#include "absl/status/status.h"
#include "core/data/class_names.h"
#include "core/data/dataset.h"

namespace ladle {

// Completes the classes of an inferred schema, as `classes_from`, `class_order` and
// `label_separator` say. Labels of text are all read for that, unless the cache has their names.
absl::Status NumberNamedClasses(const Input& input, const FormatTraits& format,
                                const Reader& reader, Schema& schema);

// False if NumberNamedClasses() might now give another result for the same records.
bool HasCurrentClasses(const Dataset& dataset, const std::filesystem::path& base);

// The classes of `classes_from`, among which all the `used` ones must be.
absl::StatusOr<ClassNames> ListedClasses(const v1::Dataset& spec, const std::filesystem::path& base,
                                         const std::set<std::string>& used);

}  // namespace ladle
