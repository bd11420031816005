#include <algorithm>
#include <filesystem>
#include <iostream>

#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/config/yaml_printer.h"
#include "core/pipeline/program.h"
#include "core/tools/import/absolute_paths.h"
#include "core/tools/import/config_file.h"
#include "server/cli/commands.h"

namespace ladle {
namespace {

struct ImportFlags {
  std::string path;
  std::vector<std::string> assignments;
};

// A config is often imported away from its data, so an op whose file is not here goes unchecked.
absl::Status CheckPipelines(const CustomOps& custom_ops, ImportedConfig& imported) {
  OpResources resources = {.assets = {}, .custom_ops = custom_ops};
  for (const auto& [name, path] : imported.config.assets()) {
    if (absl::StatusOr<Asset> asset = Asset::Load(path); asset.ok()) {
      resources.assets[name] = *std::move(asset);
    } else {
      imported.notes.emplace_back(asset.status().message());
    }
  }
  const auto lacks_file = [&](const v1::Transform& op) {
    const std::string& asset =
        op.has_subtract_mean() ? op.subtract_mean().asset() : op.pca_lighting().asset();
    return imported.config.assets().contains(asset) && !resources.assets.contains(asset);
  };
  for (const std::string& name : KeysOf(imported.config.pipelines())) {
    v1::Pipeline pipeline = imported.config.pipelines().at(name);
    auto& ops = *pipeline.mutable_transforms();
    ops.erase(std::remove_if(ops.begin(), ops.end(), lacks_file), ops.end());
    LADLE_RETURN_IF_ERROR(At("pipelines." + name, Program::Compile(pipeline, resources).status()));
  }
  return absl::OkStatus();
}

absl::Status Import(const ImportFlags& flags, const CustomOps& custom_ops) {
  LADLE_ASSIGN_OR_RETURN(ImportedConfig imported, ImportConfigFile(flags.path, flags.assignments));
  if (imported.config.datasets().empty()) return Invalid(flags.path, ": names no data");
  const std::filesystem::path base = std::filesystem::absolute(flags.path).parent_path();
  LADLE_RETURN_IF_ERROR(At(flags.path, MakePathsAbsolute(base, imported.config)));
  LADLE_RETURN_IF_ERROR(At(flags.path, CheckPipelines(custom_ops, imported)));
  for (const std::string& note : imported.notes) std::cerr << "note: " << note << '\n';
  std::cout << PrintYaml(imported.config);
  return absl::OkStatus();
}

}  // namespace

void AddImport(CLI::App& app, const CustomOps& custom_ops, absl::Status& status) {
  const auto flags = std::make_shared<ImportFlags>();
  CLI::App& command = *app.add_subcommand(
      "import", "Print a Model Garden experiment or a CNTK config as a native config");
  command.add_option("file", flags->path, "The experiment's YAML, or the CNTK config")
      ->type_name("PATH")
      ->required();
  command
      .add_option("settings", flags->assignments,
                  "Values that replace the file's, as in task.train_data.seed=1 or DataDir=/data")
      ->type_name("NAME=VALUE")
      ->default_str("");
  command.footer("Example:\n  ladle import experiment.yaml > config.yaml");
  command.callback([flags, &custom_ops, &status] { status = Import(*flags, custom_ops); });
}

}  // namespace ladle
