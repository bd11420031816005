// Keeps a class from getting two numbers unnoticed: among the sources of one pipeline, across the
// config of one server, and between a saved run and the data as it is now.

#pragma once

#include <filesystem>
#include <string>

#include "absl/status/status.h"
#include "core/pipeline/class_numbering.h"
#include "ladle/v1/config.pb.h"
#include "ladle/v1/plan.pb.h"

namespace ladle {

// Refuses a source that should have labels and has none, and sources that neither names nor stated
// offsets bring in line. `imported` is as for CheckOffsetsAreStated().
absl::Status CheckSourcesAgree(const v1::Pipeline& resolved, const Numbering& numbering,
                               const std::string& imported);

// Refuses a pipeline if the config has what looks like the same classes under other numbers, as
// when a validation set lacks a class of the training set. Relative paths start at `base`.
absl::Status CheckConfigAgrees(const v1::Pipeline& resolved, const Numbering& numbering,
                               const v1::Config& config, const std::filesystem::path& base,
                               DatasetFinder find_dataset);

// Refuses a tree of class folders in which some dataset keeps its label versions.
absl::Status CheckNoLabelsDirIsAClass(const Dataset& dataset, const v1::Config& config,
                                      const std::filesystem::path& base);

void NoteClassNumbering(const Numbering::Source& source, v1::DataFingerprint& fingerprint);
void ClearClassNumbering(v1::DataFingerprint& fingerprint);

// Fails with FAILED_PRECONDITION if a class of `saved` may have another number in `source`, whose
// fingerprint is `present`.
absl::Status CheckClassesKeepNumbers(const v1::DataFingerprint& saved,
                                     const v1::DataFingerprint& present,
                                     const Numbering::Source& source);

}  // namespace ladle
