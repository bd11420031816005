// Writes a version that holds only what a person has corrected or excluded.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/labels/version_store.h"

namespace ladle {

// What was said about one record, before its key and its class have been looked up.
struct Correction {
  enum class Kind {
    kExclusion,
    kClassNumber,
    kClassName,
    // A cell of a table, which may be either of those.
    kClassAsTyped,
  };

  std::string key;
  Kind kind = Kind::kExclusion;
  std::string value = {};
  // The line of the table that it is from, or 0.
  int line = 0;
};

// Takes a CSV or any other table of text. With `exclude_all` it needs only keys. Errors name `path`
// and the line.
absl::StatusOr<std::vector<Correction>> ParseCorrections(const std::string& path,
                                                         std::string_view text, bool exclude_all);

struct CorrectionOptions {
  std::string version;
  // May be empty.
  std::string base = {};
  // Of the table that the lines are in.
  std::string path = {};
  // 0 if it is not known. A teacher in the base overrides it.
  int num_classes = 0;
  // As batches number them.
  NumberedClasses classes = {};
};

// Publishes all the corrections, or none. Publishing the same again is no error.
absl::Status PublishCorrections(const VersionStore& store, const CorrectionOptions& options,
                                const std::vector<Correction>& corrections);

}  // namespace ladle
