#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/data/dataset.h"

namespace ladle {

// Finds what a dataset's records are known by, wherever the data lies. Thread-safe.
class RecordNames {
 public:
  explicit RecordNames(const Dataset& dataset);

  // It points into the record, and is empty if the record has no name.
  std::string_view Of(const Record& record) const;
  // That, or else a name which the format does not keep unique, such as a tar's key. `part` must
  // not go by those.
  std::string_view AnyOf(const Record& record) const;

 private:
  const std::string key_;
  const std::vector<std::string> other_keys_;
  // The folder that `image_path` starts with. It changes when the data moves, so it is left out.
  std::string folder_;
};

}  // namespace ladle
