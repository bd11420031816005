#include "server/cli/command_line.h"

#include <openssl/crypto.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>
#include <regex>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "core/base/status.h"
#include "server/cli/commands.h"

namespace ladle {
namespace {

class HelpFormatter : public CLI::Formatter {
 public:
  HelpFormatter() {
    enable_default_flag_values(false);
    // Footers hold commands, which must not be wrapped.
    enable_footer_formatting(false);
  }

  // Without the range of a number, which its error gives, or the default of an empty list.
  std::string make_option_opts(const CLI::Option* option) const override {
    const std::regex clutter(R"(:\w+ in \[.*?\]|:POSITIVE|:NONNEGATIVE| \[\{\}\] )");
    return std::regex_replace(Formatter::make_option_opts(option), clutter, "");
  }

  std::string make_footer(const CLI::App* app) const override {
    return app->get_footer().empty() ? "" : "\n" + app->get_footer() + "\n";
  }
};

// CLI11 would say no more of a missing or misspelt subcommand than that one is required.
std::string DescribeMistake(const CLI::App* app, const CLI::Error& error) {
  if (std::string_view(error.what()) != CLI::RequiredError::Subcommand(1).what()) {
    return CLI::FailureMessage::simple(app, error);
  }
  const std::vector<std::string> unknown = app->remaining(/*recurse=*/true);
  if (unknown.empty()) return app->help();
  return absl::StrCat(app->help(), "\nladle: unknown subcommand ", Quoted(unknown.front()), "\n");
}

}  // namespace

int RunCommandLine(int argc, char** argv, const CustomOps& custom_ops) {
  // gRPC's threads may still be using OpenSSL when the process exits.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverity::kInfo);

  CLI::App app("Ladle streams mixed, augmented image batches to remote trainers.", "ladle");
  app.set_version_flag("--version", "ladle " LADLE_VERSION);
  app.formatter(std::make_shared<HelpFormatter>());
  app.failure_message(DescribeMistake);
  app.option_defaults()->always_capture_default();
  app.require_subcommand(1);
  absl::Status status;
  AddServe(app, custom_ops, status);
  AddIndex(app, custom_ops, status);
  AddCheck(app, custom_ops, status);
  AddPack(app, status);
  AddPreview(app, custom_ops, status);
  AddDump(app, custom_ops, status);
  AddLabels(app, custom_ops, status);
  AddImport(app, custom_ops, status);
  AddBench(app, status);
  // Last, or the subcommands would inherit it.
  app.footer("`ladle SUBCOMMAND --help` lists a subcommand's options.");
  CLI11_PARSE(app, argc, argv);
  if (!std::cout.flush()) status.Update(absl::DataLossError("cannot write to standard output"));
  if (status.ok()) return 0;
  std::cerr << "ladle: " << status.message() << '\n';
  return 1;
}

}  // namespace ladle
