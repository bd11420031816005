#include <algorithm>
#include <cmath>
#include <iostream>
#include <thread>

#include "absl/crc/crc32c.h"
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
  double step_seconds = 0;
  bool checksums = false;
};

// The CRC-32C of the fields' bytes, in the order of their names.
uint32_t Checksum(const client::Batch& batch) {
  absl::crc32c_t crc{0};
  for (const auto& [name, array] : batch.fields) {
    const std::span<const char> bytes = array.values<char>();
    crc = absl::ExtendCrc32c(crc, {bytes.data(), bytes.size()});
  }
  return static_cast<uint32_t>(crc);
}

absl::Status Bench(const BenchOptions& options) {
  const Stopwatch stopwatch;
  LADLE_ASSIGN_OR_RETURN(client::Loader loader,
                         client::Loader::Open(options.addresses, options.pipeline, options.loader));
  client::Batch batch;
  int64_t batches = 0;
  int64_t images = 0;
  double first_batch_seconds = 0;
  do {
    const double waited_before = loader.wait_seconds();
    LADLE_ASSIGN_OR_RETURN(const bool more, loader.Next(batch));
    if (!more) break;
    if (batches++ == 0) first_batch_seconds = stopwatch.Elapsed();
    images += std::ranges::count(batch.fields.at("valid").values<uint8_t>(), 1);
    if (options.checksums) {
      std::cout << absl::StrFormat("step %d crc32c %08x waited %.4f\n", batch.step, Checksum(batch),
                                   loader.wait_seconds() - waited_before)
                << std::flush;
    }
    std::this_thread::sleep_for(std::chrono::duration<double>(options.step_seconds));
  } while (options.steps > 0 ? batches < options.steps : stopwatch.Elapsed() < options.seconds);
  const double seconds = stopwatch.Elapsed();
  if (batches == 0) return Invalid("the pipeline has no step ", loader.step());
  std::cout << absl::StrFormat(
      "%d images in %d batches, %.2f s\n%.0f images/s\n%.1f batches/s\n%.1f MB/s on the wire\n"
      "%.1f ms to the first batch\n%.2f s waiting for data\n",
      images, batches, seconds, images / seconds, batches / seconds,
      batches * (loader.description().compact_batch_bytes() / 1e6) / seconds,
      first_batch_seconds * 1e3, loader.wait_seconds());
  return absl::OkStatus();
}

void AddSeconds(CLI::App& command, const char* flag, std::chrono::milliseconds& time,
                const char* help) {
  const auto set = [&time](double seconds) {
    time = std::chrono::milliseconds(std::llround(seconds * 1e3));
  };
  command.add_option_function<double>(flag, set, help)
      ->check(CLI::Range(0.0, 86400.0))
      ->default_str(absl::StrCat(time.count() / 1e3));
}

void AddCredentialFlags(CLI::App& command, client::Credentials& credentials) {
  // An empty value overrides the environment, where CLI11 would leave the field unset.
  const auto add = [&](const char* flag, std::optional<std::string>& field, const char* help) {
    command.add_option_function<std::string>(
        flag, [&field](const std::string& value) { field = value; }, help);
  };
  add("--ca-file", credentials.ca_file, "The CA of the server's certificate (LADLE_CA_FILE)");
  add("--cert-file", credentials.cert_file, "This client's certificate (LADLE_CERT_FILE)");
  add("--key-file", credentials.key_file, "Its private key (LADLE_KEY_FILE)");
  add("--token-file", credentials.token_file,
      "A file whose first token is sent (LADLE_TOKEN_FILE)");
  add("--server-name", credentials.server_name,
      "The name that the server's certificate must have (LADLE_SERVER_NAME)");
  command.add_flag_function(
      "--tls,!--no-tls", [&credentials](int64_t count) { credentials.tls = count > 0; },
      "Use TLS, or send even the token in plaintext (LADLE_TLS)");
}

}  // namespace

void AddBench(CLI::App& app, absl::Status& status) {
  const auto options = std::make_shared<BenchOptions>();
  options->loader.timeout = std::chrono::seconds(5);
  CLI::App& command =
      *app.add_subcommand("bench", "Read a pipeline from running servers and report its speed");
  command.footer("Example:\n  ladle bench 127.0.0.1:50051 train --seconds 30");
  const CLI::Option* addresses =
      command.add_option("address", "The server's HOST:PORT; commas separate several")
          ->delimiter(',')
          ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
          ->required();
  command.add_option("pipeline", options->pipeline, "A pipeline's name")->required();
  command.add_option("--seconds", options->seconds, "How long to read")->check(CLI::PositiveNumber);
  command.add_option("--steps", options->steps, "If above 0, read this many batches instead")
      ->check(CLI::NonNegativeNumber);
  command.add_option("--start-step", options->loader.start_step, "The first step");
  command.add_option("--rank", options->loader.rank.emplace(0), "The rank whose slice is read");
  command.add_option("--world-size", options->loader.world_size.emplace(1), "The number of ranks");
  command.add_option("--overrides", options->loader.overrides,
                     "Fields to replace, such as '{global_batch_size: 256}'");
  command
      .add_option("--step-seconds", options->step_seconds,
                  "Pause after each batch, as a trainer would")
      ->check(CLI::Range(0.0, 86400.0));
  command.add_option("--prefetch", options->loader.prefetch, "The most batches received ahead");
  command.add_flag("!--no-shared-memory", options->loader.shared_memory,
                   "Receive by gRPC even from a server on this machine");
  command.add_flag("--checksums", options->checksums, "Print each batch's checksum and wait");
  AddSeconds(command, "--timeout", options->loader.timeout,
             "Seconds to go on trying when no replica can serve");
  AddSeconds(command, "--stall-timeout", options->loader.stall_timeout,
             "Seconds to wait for one batch from replicas that answer pings");
  AddCredentialFlags(command, options->loader.credentials);
  command.callback([options, addresses, &status] {
    options->addresses = addresses->results();
    status = Bench(*options);
  });
}

}  // namespace ladle
