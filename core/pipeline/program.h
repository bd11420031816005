#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/fields/batch_chain.h"
#include "core/ops/context.h"
#include "core/pipeline/view_tree.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

// A pipeline with its ops built, and with all checked that can be checked without the data.
struct Program {
  static absl::StatusOr<Program> Compile(const v1::Pipeline& spec, const OpResources& resources);

  v1::Pipeline resolved;
  // Of the images, before any normalisation.
  TensorFormat format;
  // One for each source.
  std::vector<ViewTree> trees;
  BatchChain batch_chain;
  // See Plan.resources.
  std::map<std::string, std::string> resource_versions;
};

}  // namespace ladle
