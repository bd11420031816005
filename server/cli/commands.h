// Each of these adds one subcommand, which leaves its outcome in `status`.

#pragma once

#include <CLI/CLI.hpp>

#include "absl/status/status.h"
#include "core/ops/custom_op.h"

namespace ladle {

void AddServe(CLI::App& app, const CustomOps& custom_ops, absl::Status& status);
void AddIndex(CLI::App& app, const CustomOps& custom_ops, absl::Status& status);
void AddCheck(CLI::App& app, const CustomOps& custom_ops, absl::Status& status);
void AddPack(CLI::App& app, absl::Status& status);
void AddPreview(CLI::App& app, const CustomOps& custom_ops, absl::Status& status);
void AddDump(CLI::App& app, const CustomOps& custom_ops, absl::Status& status);
void AddLabels(CLI::App& app, const CustomOps& custom_ops, absl::Status& status);
void AddImport(CLI::App& app, const CustomOps& custom_ops, absl::Status& status);
void AddBench(CLI::App& app, absl::Status& status);

}  // namespace ladle
