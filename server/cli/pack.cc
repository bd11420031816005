#include <algorithm>
#include <filesystem>
#include <iostream>
#include <optional>

#include "absl/strings/str_format.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/config/checks.h"
#include "core/config/yaml.h"
#include "core/data/class_names.h"
#include "core/images/shrinker.h"
#include "core/scheduling/worker_pool.h"
#include "core/storage/listing.h"
#include "core/tools/pack/dataset_input.h"
#include "core/tools/pack/npy_input.h"
#include "core/tools/pack/packer.h"
#include "core/tools/pack/piped_input.h"
#include "core/tools/pack/staging.h"
#include "server/cli/commands.h"
#include "server/cli/flags.h"
#include "server/cli/progress.h"
#include "server/cli/storage_flags.h"

namespace ladle {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStandardInput = "-";

struct PackCommand {
  std::string input;
  std::string output;
  std::string split;
  std::string settings;
  std::string classes;
  std::optional<int> max_side;
  bool overwrite = false;
  bool keep_formats = false;
  NpyOptions npy = {""};
  PackOptions pack = {.name = "", .threads = 0};
  StorageSettings storage;
};

absl::StatusOr<std::unique_ptr<PackInput>> OpenInput(const PackCommand& command,
                                                     const PackOptions& options,
                                                     const Staging& staging) {
  NpyOptions npy = command.npy;
  const std::string extension = ExtensionOf(command.input);
  if (extension == "npy" || extension == "npz") {
    if (!command.settings.empty()) return Invalid("--settings are not for an array");
    if (!command.split.empty()) return Invalid("an array has no splits; use --name");
    if (command.max_side) {
      return Invalid("--max-side is not for an array; set max_side where the shards are read");
    }
    npy.images_path = command.input;
    npy.classes = options.class_names;
    return OpenNpyInput(npy, options.threads);
  }
  if (!npy.labels_path.empty() || !npy.layout.empty() || !npy.shape.empty()) {
    return Invalid("--labels, --layout and --shape are for a .npy array of images");
  }
  v1::Dataset spec;
  LADLE_RETURN_IF_ERROR(ParseYaml(command.settings, "--settings", spec));
  if (!npy.range.empty()) spec.mutable_value_range()->Assign(npy.range.begin(), npy.range.end());
  if (command.max_side) spec.set_max_side(*command.max_side);
  LADLE_RETURN_IF_ERROR(CheckMaxSide(spec));
  if (command.input == kStandardInput) {
    return ReadPipedInput(std::cin, staging.folder(), spec, options, command.keep_formats);
  }
  spec.clear_input_path();
  spec.add_input_path(command.input);
  if (!command.split.empty()) spec.set_split(command.split);
  return OpenDatasetInput(std::move(spec), {command.classes, options.class_names},
                          Storage::ForWorkers(command.storage, options.threads),
                          command.keep_formats);
}

// A new folder among the class folders would become a class, and renumber the others.
absl::Status CheckOutputIsApart(const PackCommand& command) {
  std::error_code missing;
  const fs::path tree = fs::canonical(fs::path(command.input) / command.split, missing);
  if (missing) return absl::OkStatus();
  const fs::path output = fs::weakly_canonical(fs::absolute(command.output, missing), missing);
  if (std::ranges::mismatch(tree, output).in1 != tree.end()) return absl::OkStatus();
  return Invalid(command.output, ": lies inside the input; choose a folder beside it");
}

// Splits in one folder are used together, so a class must have one number in all of them.
absl::Status CheckClassesMatchOtherSplits(const std::string& output, const PackOptions& options) {
  LADLE_ASSIGN_OR_RETURN(const std::vector<FolderEntry> entries, ListFolder(output));
  for (const FolderEntry& entry : entries) {
    if (!entry.name.ends_with(ClassListName("")) || entry.name == ClassListName(options.name))
      continue;
    const std::string path = JoinPath(output, entry.name);
    const ClassNames theirs = ReadClassNames(path).value_or(ClassNames());
    if (const auto difference = FindRenumberedClass(options.class_names, theirs)) {
      return Invalid("the input and ", path, " number their classes differently: ", *difference,
                     "; give that file as --classes, or pack into another folder");
    }
  }
  return absl::OkStatus();
}

absl::Status RunPack(const PackCommand& command) {
  PackOptions options = command.pack;
  if (options.threads == 0) options.threads = WorkerPool::DefaultThreads();
  if (options.name.empty()) options.name = command.split.empty() ? "train" : command.split;
  LADLE_RETURN_IF_ERROR(At("--name", CheckName(options.name)));
  if (options.name.find('/') != std::string::npos) {
    return Invalid(
        "--name starts the files' names and cannot hold a slash; put folders in the output");
  }
  LADLE_RETURN_IF_ERROR(CheckOutputIsApart(command));
  const Stopwatch stopwatch;
  LADLE_ASSIGN_OR_RETURN(const std::unique_ptr<Staging> staging,
                         Staging::Begin(command.output, options.name, command.overwrite));
  if (!command.classes.empty()) {
    LADLE_ASSIGN_OR_RETURN(options.class_names, At("--classes", ReadClassNames(command.classes)));
  }
  LADLE_ASSIGN_OR_RETURN(std::unique_ptr<PackInput> input, OpenInput(command, options, *staging));
  if (command.classes.empty()) options.class_names = input->class_names();
  LADLE_RETURN_IF_ERROR(CheckClassesMatchOtherSplits(staging->output(), options));
  PackCounts counts;
  {
    Progress progress(options.name, input->num_images());
    LADLE_ASSIGN_OR_RETURN(counts,
                           Pack(*input, options, staging->folder(), [&] { progress.Advance(); }));
  }
  // It may keep a file of its own among the new shards.
  input.reset();
  LADLE_RETURN_IF_ERROR(staging->Publish());
  for (const auto& [image, verdict] : counts.skipped) {
    std::cout << "left out: " << verdict.message() << '\n';
  }
  std::cout << absl::StrFormat("%s-*: %d records in %d shards, %.1f MB, in %.1f s; %d left out\n",
                               JoinPath(command.output, options.name), counts.records,
                               counts.shards, counts.bytes / 1e6, stopwatch.Elapsed(),
                               counts.skipped.size());
  if (counts.converted > 0) {
    std::cout << (command.max_side ? "  shrunk, " : "  ")
              << "turned upright or converted to PNG: " << counts.converted << '\n';
  }
  if (!options.class_names.empty()) {
    std::cout << "  " << options.class_names.size() << " classes, counted from 0, are named in "
              << JoinPath(command.output, ClassListName(options.name)) << '\n';
  }
  return absl::OkStatus();
}

void AddArrayFlags(CLI::App& command, NpyOptions& npy) {
  CLI::App& group = *command.add_option_group("Arrays");
  group.add_option("--labels", npy.labels_path, "A .npy of classes, names or one-hot rows")
      ->type_name("PATH");
  group.add_option("--layout", npy.layout, "Where the channels are, if the shape does not tell")
      ->transform(CLI::IsMember({"hwc", "chw"}, CLI::ignore_case));
  group.add_option("--shape", npy.shape, "Of one image in a flat row, such as 3,32,32")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->default_str("");
  command.add_option("--range", npy.range, "The values of black and white, as in --range=-1,1")
      ->delimiter(',')
      ->expected(2)
      ->allow_extra_args(false)
      ->default_str("");
}

}  // namespace

void AddPack(CLI::App& app, absl::Status& status) {
  const auto options = std::make_shared<PackCommand>();
  CLI::App& command = *app.add_subcommand("pack", "Turn images into shuffled TFRecord shards");
  command
      .add_option("input", options->input,
                  "Data of any format, or a .npy array; ladle.pack() gives -")
      ->required();
  command.add_option("output", options->output, "The folder for the shards")->required();
  command.add_option("--name", options->pack.name,
                     "How the shards' names start; by default the split, or train");
  command.add_option("--split", options->split, "Which split of the input to pack");
  command.add_option("--settings", options->settings,
                     "A dataset's keys, such as '{label_field_key: breed}'");
  command
      .add_option("--classes", options->classes,
                  "The classes in order: a file with one a line, or a tree of class folders")
      ->type_name("PATH");
  command.add_option("--shards", options->pack.shards, "How many; 0 makes each about 128 MB")
      ->check(CLI::Range(0, 99999));
  command.add_option("--seed", options->pack.seed, "Decides the order");
  command.add_option("--max-side", options->max_side,
                     "Write the copies that a dataset's max_side makes of large images");
  command.add_flag("--skip-bad", options->pack.skip_bad, "Leave out bad images instead of failing");
  command.add_flag("--overwrite", options->overwrite, "Replace earlier shards of that name");
  command.add_flag("--keep-formats", options->keep_formats,
                   "Do not turn WebP, TIFF and the like into PNG, which TensorFlow needs");
  AddArrayFlags(command, options->npy);
  AddThreads(command, options->pack.threads);
  AddStorageFlags(command, options->storage);
  command.footer(
      "Examples:\n  ladle pack flowers/train shards\n  ladle pack x_train.npy shards --labels "
      "y_train.npy");
  command.callback([options, &status] { status = RunPack(*options); });
}

}  // namespace ladle
