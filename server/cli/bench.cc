#include <algorithm>
#include <iostream>

#include "absl/strings/str_format.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "ladle/loader.h"
#include "server/cli/commands.h"

namespace ladle {
namespace {

struct BenchOptions {
  std::vector<std::string> addresses;
  std::string pipeline;
  client::LoaderOptions loader;
  double seconds = 10;
  // If above 0, reads this many batches however long that takes.
  int64_t steps = 0;
};

absl::Status Bench(const BenchOptions& options) {
  const Stopwatch stopwatch;
  LADLE_ASSIGN_OR_RETURN(client::Loader loader,
                         client::Loader::Open(options.addresses, options.pipeline, options.loader));
  client::Batch batch;
  int64_t batches = 0;
  int64_t images = 0;
  double first_batch_seconds = 0;
  while (options.steps > 0 ? batches < options.steps : stopwatch.Elapsed() < options.seconds) {
    LADLE_ASSIGN_OR_RETURN(const bool more, loader.Next(batch));
    if (!more) break;
    if (batches++ == 0) first_batch_seconds = stopwatch.Elapsed();
    images += std::ranges::count(batch.fields.at("valid").values<uint8_t>(), 1);
  }
  const double seconds = stopwatch.Elapsed();
  if (batches == 0) return Invalid("the pipeline has no step ", loader.step());
  std::cout << absl::StrFormat(
      "%d images in %d batches, %.2f s\n%.0f images/s\n%.1f batches/s\n%.1f MB/s on the wire\n"
      "%.1f ms to the first batch\n",
      images, batches, seconds, images / seconds, batches / seconds,
      batches * (loader.description().compact_batch_bytes() / 1e6) / seconds,
      first_batch_seconds * 1e3);
  return absl::OkStatus();
}

}  // namespace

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

}  // namespace ladle
