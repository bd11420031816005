#include "server/cli/flags.h"

namespace ladle {

void AddConfigPipeline(CLI::App& command, ConfigPipeline& target) {
  command.add_option("config", target.config_path, "YAML or JSON file")->required();
  command.add_option("pipeline", target.name, "A pipeline's name")->required();
  command.add_option("--overrides", target.overrides, "Fields to replace, such as '{seed: 3}'");
}

void AddThreads(CLI::App& command, int& threads) {
  command.add_option("--threads", threads, "Workers; 0 follows the container's CPU quota")
      ->check(CLI::Range(0, 4096));
}

void AddSize(CLI::App& command, const std::string& flag, size_t& bytes, const std::string& help) {
  command.add_option(flag, bytes, help)
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("SIZE")
      ->default_str(std::to_string(bytes >> 20) + "MiB");
}

}  // namespace ladle
