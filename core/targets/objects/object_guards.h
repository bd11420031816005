#pragma once

#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "core/data/object_layout.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

// By source; null for one that is turned off.
using ObjectLayouts = std::vector<std::unique_ptr<const ObjectLayout>>;

// Refuses a source whose boxes would be a guess, and a mix of sources that may count classes
// differently.
absl::Status CheckObjectSources(const v1::Pipeline& pipeline, const ObjectLayouts& layouts);

}  // namespace ladle
