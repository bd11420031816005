#pragma once

#include <map>
#include <string>

#include "core/records/census.h"

namespace ladle {

// Indented lines on formats, sizes and classes. Of many classes it shows the rarest and the
// commonest, unless `all_classes`.
// `label_map` numbers the objects by their names, and may be null.
std::string DescribeCensus(const Dataset& dataset, const Census& census, bool all_classes,
                           const std::map<std::string, int64_t, std::less<>>* label_map);

// "1 to 1000". There must be a class.
std::string StoredLabelRange(const Census& census);

}  // namespace ladle
