#include "server/cli/command_line.h"

#include <openssl/crypto.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "server/cli/commands.h"

namespace ladle {

int RunCommandLine(int argc, char** argv, const CustomOps& custom_ops) {
  // gRPC's threads may still be using OpenSSL when the process exits.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverity::kInfo);

  CLI::App app("Ladle streams mixed, augmented image batches to remote trainers.", "ladle");
  app.set_version_flag("--version", "ladle " LADLE_VERSION);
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
  CLI11_PARSE(app, argc, argv);
  if (status.ok()) return 0;
  std::cerr << "ladle: " << status.message() << '\n';
  return 1;
}

}  // namespace ladle
