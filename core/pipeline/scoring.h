// Ties a label version that is being written to the pipeline whose batches its teacher scores.

#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/pipeline/catalog.h"
#include "ladle/v1/label_file.pb.h"

namespace ladle {

// The records that a version is written for, and how its teacher gets to see them.
struct Scoring {
  // For a teacher that does not say how: the dataset's records as they are now.
  static absl::StatusOr<Scoring> Of(Catalog& catalog, const std::string& dataset);
  // `pipeline` was built from `plan`, in which the dataset has that name. Fails unless an `index`
  // in its batches means the same record to `store`, and a row shows that record alone.
  static absl::StatusOr<Scoring> Of(Catalog& catalog, const std::string& dataset,
                                    const std::string& version, const v1::Plan& plan,
                                    std::shared_ptr<const Pipeline> pipeline);

  // The version that a source's `unscored_in` names, which has the labels of the other records.
  std::string base() const {
    return pipeline == nullptr ? "" : pipeline->spec().sources(source).unscored_in();
  }

  // The name in the config, which may have changed since the plan was made.
  std::string dataset;
  std::shared_ptr<VersionStore> store;
  // As plans have it.
  std::string records_hash;
  // Null without a plan.
  std::shared_ptr<const Pipeline> pipeline = nullptr;
  // The first of its sources that reads the dataset.
  int source = 0;
  // Those of all the sources that do.
  int num_augmentations = 0;
  v1::AugmentationRecipe recipe = {};
};

}  // namespace ladle
