// A source's `where` and `part`.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/data/dataset.h"
#include "core/data/record_scan.h"
#include "core/labels/selection.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

inline bool HasFilter(const v1::Source& source) {
  return !source.where().empty() || !source.part().empty();
}

// Checks the two settings, as far as that needs no data.
absl::Status CheckFilterSettings(const v1::Source& source);

// The two settings as a text that is the same in every process.
std::string FilterKey(const v1::Source& source);

// Some of a dataset's records.
struct RecordFilter {
  // `kept` must rise.
  static RecordFilter Of(std::vector<uint32_t> kept, ScanDamage damage = {});
  // Those that pass both settings, of which there is at least one. Reads every record's fields,
  // unless the cache has the result or no field is needed.
  static absl::StatusOr<RecordFilter> Make(const Dataset& dataset, const v1::Source& source,
                                           const Storage& storage);

  std::shared_ptr<const Selection> records;
  // Of their numbers.
  uint64_t hash = 0;
  // A record whose fields cannot be read does not pass.
  ScanDamage damage = {};
};

}  // namespace ladle
