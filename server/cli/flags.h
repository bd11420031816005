// Arguments that several commands take.

#pragma once

#include <CLI/CLI.hpp>
#include <cstddef>
#include <string>

namespace ladle {

// How commands that need no server name a pipeline.
struct ConfigPipeline {
  std::string config_path;
  std::string name;
  std::string overrides;
};

void AddConfigPipeline(CLI::App& command, ConfigPipeline& target);

void AddThreads(CLI::App& command, int& threads);

// A number of bytes, written as in 512MiB or 2GB.
void AddSize(CLI::App& command, const std::string& flag, size_t& bytes, const std::string& help);

}  // namespace ladle
