#pragma once

#include <span>
#include <string>

#include "core/pipeline/pipeline.h"
#include "core/tools/check/census.h"

namespace ladle {

// A line that suggests `max_side`, if the dataset's images are far larger than its `sources` need.
// Without sources, it is for the usual crops of 224 pixels. Empty if there is nothing to gain, or
// if shrinking would change what a source sees.
std::string AdviseMaxSide(const Dataset& dataset, const Census& census,
                          std::span<const Pipeline::Source* const> sources);

}  // namespace ladle
