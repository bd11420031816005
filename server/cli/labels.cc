#include "server/cli/labels.h"

#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/scheduling/worker_pool.h"
#include "core/storage/glob.h"
#include "core/tools/import/load_catalog.h"
#include "core/tools/import/teacher_files.h"
#include "server/cli/commands.h"
#include "server/cli/storage_flags.h"

namespace ladle {
namespace {

struct StoreOptions {
  std::string config_path;
  std::string dataset;
  StorageSettings storage;
};

absl::StatusOr<OpenedStore> OpenStore(const StoreOptions& options, const CustomOps& custom_ops) {
  const Storage storage = Storage::ForWorkers(options.storage, WorkerPool::DefaultThreads());
  OpenedStore opened = {options.config_path, options.dataset, storage, {}, {}};
  LADLE_ASSIGN_OR_RETURN(opened.catalog,
                         LoadCatalog(options.config_path, opened.storage, custom_ops));
  v1::Pipeline reader;
  reader.add_sources()->set_dataset(options.dataset);
  opened.catalog->OpenDatasetsOf(reader);
  LADLE_ASSIGN_OR_RETURN(opened.store, opened.catalog->FindVersions(options.dataset));
  return opened;
}

absl::Status List(const OpenedStore& opened) {
  LADLE_ASSIGN_OR_RETURN(const std::vector<v1::LabelVersionInfo> versions, opened.store->List());
  for (const v1::LabelVersionInfo& info : versions) PrintVersion(info);
  return absl::OkStatus();
}

void AddDelete(const AddLabelsCommand& add) {
  const auto version = std::make_shared<std::string>();
  const auto run = [version](const OpenedStore& opened) {
    LADLE_RETURN_IF_ERROR(CheckVersionName(*version));
    return opened.store->Delete(*version);
  };
  add("delete", "Delete a version, or all that has been written of one", run)
      .add_option("version", *version, "Its name")
      ->required();
}

struct ImportOptions {
  LabelWriterOptions writer;
  TeacherFiles files;
};

absl::Status Import(ImportOptions options, const OpenedStore& opened) {
  auto& [writer, files] = options;
  LADLE_ASSIGN_OR_RETURN(files.paths, ExpandPaths(files.paths, std::filesystem::current_path()));
  if (writer.num_classes == 0) writer.num_classes = opened.catalog->NumClassesOf(opened.dataset);
  LADLE_ASSIGN_OR_RETURN(const auto dataset, opened.catalog->FindDataset(opened.dataset));
  LADLE_ASSIGN_OR_RETURN(
      const v1::LabelVersionInfo info,
      ImportTeacherFiles(files, *dataset->reader, opened.store, writer, opened.storage));
  PrintVersion(info);
  return absl::OkStatus();
}

void AddTeacherImport(const AddLabelsCommand& add) {
  const auto options = std::make_shared<ImportOptions>();
  CLI::App& importer =
      add("import", "Publish the predictions of Noisy Student's teacher",
          [options](const OpenedStore& opened) { return Import(*options, opened); });
  importer.add_option("version", options->writer.version, "A name for the new version")->required();
  importer.add_option("files", options->files.paths, "The train-info-* files, or a glob")
      ->required();
  importer.add_option("--top-k", options->writer.top_k, "Classes kept a record; 0 keeps all");
  importer.add_option("--label-offset", options->files.label_offset, "Added to each class");
  importer.add_option(
      "--num-classes", options->writer.num_classes,
      "The number of classes after the offset; 0 takes that of the dataset's pipelines");
  importer.footer(
      "Example:\n  ladle labels import config.yaml pool round-1 'teacher/train-info-*' --top-k 5");
}

}  // namespace

void OpenMixedDatasets(const OpenedStore& opened) {
  for (const auto& [name, spec] : opened.catalog->config().pipelines()) {
    if (std::ranges::count(spec.sources(), opened.dataset, &v1::Source::dataset) > 0) {
      opened.catalog->OpenDatasetsOf(spec);
    }
  }
}

void PrintVersion(const v1::LabelVersionInfo& info) {
  std::cout << info.version() << ": ";
  if (!info.error().empty()) {
    std::cout << "unusable: " << info.error() << '\n';
  } else if (!info.published()) {
    std::cout << "not published; open ranks: [" << absl::StrJoin(info.open_ranks(), ", ") << "]\n";
  } else {
    std::cout << info.num_scored() << " of " << info.num_records() << " records scored, ";
    for (const auto& [count, what] :
         {std::pair(info.num_corrected(), "corrected"), std::pair(info.num_excluded(), "excluded"),
          std::pair(info.num_changed(), "changed"), std::pair(info.num_removed(), "removed")}) {
      if (count > 0) std::cout << count << ' ' << what << ", ";
    }
    if (!info.base().empty()) std::cout << "base " << info.base() << ", ";
    std::cout << absl::StrFormat(
        "%s, %.1f MB, hash %s%s\n",
        RowFormat{.num_classes = info.num_classes(), .top_k = info.top_k(), .kind = info.kind()}
            .ToText(),
        info.bytes() / 1e6, info.hash(),
        info.needs_upgrade() ? "; needs `ladle labels upgrade`" : "");
  }
}

void AddLabels(CLI::App& app, const CustomOps& custom_ops, absl::Status& status) {
  CLI::App& labels = *app.add_subcommand("labels", "Work with a dataset's label versions");
  labels.require_subcommand(1);
  const auto options = std::make_shared<StoreOptions>();
  const AddLabelsCommand add = [&](const std::string& name, const std::string& help,
                                   const RunOnStore& run) -> CLI::App& {
    CLI::App& command = *labels.add_subcommand(name, help);
    command.add_option("config", options->config_path, "YAML or JSON file")->required();
    command.add_option("dataset", options->dataset, "A dataset with a labels_dir")->required();
    AddStorageFlags(command, options->storage);
    command.callback([options, run, &custom_ops, &status] {
      const absl::StatusOr<OpenedStore> opened = OpenStore(*options, custom_ops);
      status = opened.ok() ? run(*opened) : opened.status();
    });
    return command;
  };

  add("list", "List the versions, published or not", List);
  AddLabelReviews(add);
  AddDelete(add);
  AddTeacherImport(add);
  AddLabelRepairs(add);
  // Last, or the subcommands would inherit it.
  labels.footer("Example:\n  ladle labels list config.yaml pool");
}

}  // namespace ladle
