#include "server/cli/command_line.h"

#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "core/kernels/instruction_set.h"
#include "server/cli/bench.h"
#include "server/cli/dump.h"
#include "server/cli/index.h"
#include "server/cli/preview.h"
#include "server/cli/serve.h"

namespace ladle {
namespace {

void AddSize(CLI::App& command, const std::string& flag, size_t& bytes, const std::string& help) {
  command.add_option(flag, bytes, help)
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("SIZE")
      ->default_str(std::to_string(bytes >> 20) + "MiB");
}

void AddServe(CLI::App& app, const CustomOps& custom_ops, absl::Status& status) {
  const auto options = std::make_shared<ServerOptions>();
  options->custom_ops = custom_ops;
  options->cache_dir = DefaultCacheDir();
  CLI::App& command = *app.add_subcommand("serve", "Serve the pipelines of a config file");
  command.add_option("config", options->config_path, "YAML or JSON file")->required();
  command.add_option("--listen", options->listen,
                     "HOST:PORT or unix:PATH; port 0 takes a free one");
  command.add_option("--metrics-listen", options->metrics_listen,
                     "HOST:PORT for Prometheus, or `off`");
  command.add_option("--threads", options->threads, "Workers; 0 follows the container's CPU quota")
      ->check(CLI::Range(0, 4096));
  command.add_option("--cache-dir", options->cache_dir, "Where indexes and seek points are kept");
  AddSize(command, "--prefetch-bytes", options->prefetch_bytes, "Batch memory for each stream");
  AddSize(command, "--decoded-cache-bytes", options->decoded_cache_bytes,
          "Memory shared by the datasets with cache_decoded");
  command.add_flag("--insecure", options->insecure,
                   "Allow an address beyond loopback, open to anyone who can reach it");
  const std::vector<std::string> sets = InstructionSets();
  command
      .add_option_function<std::string>(
          "--instruction-set",
          [sets](const std::string& name) {
            LimitInstructionSet(std::ranges::find(sets, name) - sets.begin());
          },
          "The best vector instructions to use; changes only the speed")
      ->transform(CLI::IsMember(sets, CLI::ignore_case))
      ->envname("LADLE_INSTRUCTION_SET");
  const CLI::Option* with_stdin =
      command.add_flag("--exit-with-stdin", "Stop when standard input is closed");
  command.callback([options, with_stdin, &status] {
    if (options->metrics_listen == "off") options->metrics_listen.clear();
    status = Serve(*options, with_stdin->count() > 0);
  });
}

void AddIndex(CLI::App& app, const CustomOps& custom_ops, absl::Status& status) {
  const auto options = std::make_shared<IndexOptions>();
  options->custom_ops = custom_ops;
  options->cache_dir = DefaultCacheDir();
  CLI::App& command = *app.add_subcommand("index", "Check all images and fill the cache ahead");
  command.add_option("config", options->config_path, "YAML or JSON file")->required();
  command.add_option("--threads", options->threads, "Workers; 0 follows the container's CPU quota")
      ->check(CLI::Range(0, 4096));
  command.add_option("--cache-dir", options->cache_dir, "The folder that the servers will use");
  command.callback([options, &status] { status = Index(*options); });
}

void AddBench(CLI::App& app, absl::Status& status) {
  const auto options = std::make_shared<BenchOptions>();
  options->loader.timeout = std::chrono::seconds(5);
  CLI::App& command = *app.add_subcommand("bench", "Read a pipeline and report its speed");
  const CLI::Option* addresses =
      command.add_option("address", "The server's HOST:PORT; commas separate several")
          ->delimiter(',')
          ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
          ->required();
  command.add_option("pipeline", options->pipeline, "A pipeline's name")->required();
  command.add_option("--seconds", options->seconds, "How long to read")->check(CLI::PositiveNumber);
  command.add_option("--steps", options->steps, "Read this many batches instead");
  command.add_option("--start-step", options->loader.start_step, "The first step");
  command.add_option("--rank", options->loader.rank, "The rank whose slice is read");
  command.add_option("--world-size", options->loader.world_size, "The number of ranks");
  command.add_option("--overrides", options->loader.overrides,
                     "Fields to replace, such as '{global_batch_size: 256}'");
  command.callback([options, addresses, &status] {
    options->addresses = addresses->results();
    status = Bench(*options);
  });
}

void AddConfigPipeline(CLI::App& command, ConfigPipeline& target) {
  command.add_option("config", target.config_path, "YAML or JSON file")->required();
  command.add_option("pipeline", target.name, "A pipeline's name")->required();
  command.add_option("--overrides", target.overrides, "Fields to replace, such as '{seed: 3}'");
}

void AddPreview(CLI::App& app, const CustomOps& custom_ops, absl::Status& status) {
  const auto options = std::make_shared<PreviewOptions>();
  options->cache_dir = DefaultCacheDir();
  CLI::App& command = *app.add_subcommand(
      "preview", "Draw a batch with each row's source, label and applied ops; needs no server");
  AddConfigPipeline(command, options->pipeline);
  command.add_option("-o,--output", options->output, "The PNG file to write");
  command.add_option("--step", options->step, "The step to draw");
  command.add_option("--rank", options->rank, "The rank whose slice is drawn");
  command.add_option("--world-size", options->world_size, "The number of ranks");
  command.add_option("--rows", options->rows, "Most rows to draw, spread evenly over the batch")
      ->check(CLI::Range(1, 1024));
  command.add_option("--cache-dir", options->cache_dir, "Where record indexes are kept");
  command.callback([options, &custom_ops, &status] { status = Preview(*options, custom_ops); });
}

void AddDump(CLI::App& app, const CustomOps& custom_ops, absl::Status& status) {
  const auto pipeline = std::make_shared<ConfigPipeline>();
  CLI::App& command =
      *app.add_subcommand("dump", "Print a resolved pipeline as a JSON config that loads anywhere");
  AddConfigPipeline(command, *pipeline);
  command.callback([pipeline, &custom_ops, &status] { status = Dump(*pipeline, custom_ops); });
}

}  // namespace

int RunCommandLine(int argc, char** argv, const CustomOps& custom_ops) {
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverity::kInfo);

  CLI::App app("Ladle streams mixed, augmented image batches to remote trainers.", "ladle");
  app.set_version_flag("--version", "ladle " LADLE_VERSION);
  app.option_defaults()->always_capture_default();
  app.require_subcommand(1);
  absl::Status status;
  AddServe(app, custom_ops, status);
  AddIndex(app, custom_ops, status);
  AddPreview(app, custom_ops, status);
  AddDump(app, custom_ops, status);
  AddBench(app, status);
  CLI11_PARSE(app, argc, argv);
  if (status.ok()) return 0;
  std::cerr << "ladle: " << status.message() << '\n';
  return 1;
}

}  // namespace ladle
