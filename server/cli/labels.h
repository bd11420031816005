// What the subcommands of `ladle labels` share.

#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "core/pipeline/catalog.h"
#include "ladle/v1/label_file.pb.h"

namespace ladle {

// What a subcommand works on.
struct OpenedStore {
  std::string config_path;
  std::string dataset;
  Storage storage;
  std::unique_ptr<Catalog> catalog;
  std::shared_ptr<VersionStore> store;
};

// Adds a subcommand whose first two arguments are the config and the dataset, which it opens before
// it calls `run`. The caller adds any other arguments to the result.
using RunOnStore = std::function<absl::Status(const OpenedStore&)>;
using AddLabelsCommand =
    std::function<CLI::App&(const std::string& name, const std::string& help, RunOnStore run)>;

void AddLabelRepairs(const AddLabelsCommand& add);
void AddLabelReviews(const AddLabelsCommand& add);

// Opens all the datasets of the pipelines that read this one, since they may name its classes.
void OpenMixedDatasets(const OpenedStore& opened);

// One line, as `list` shows it.
void PrintVersion(const v1::LabelVersionInfo& info);

}  // namespace ladle
