#include "server/cli/flags.h"

namespace ladle {
namespace {

std::string SizeAsText(size_t bytes) {
  if (bytes == 0) return "0";
  const size_t mebibytes = bytes >> 20;
  return mebibytes % 1024 == 0 ? std::to_string(mebibytes / 1024) + "GiB"
                               : std::to_string(mebibytes) + "MiB";
}

}  // namespace

void AddConfigPipeline(CLI::App& command, ConfigPipeline& target) {
  command.add_option("config", target.config_path, "A config file, as YAML or JSON")->required();
  command.add_option("pipeline", target.name, "The name of one of its pipelines")->required();
  command.add_option("--overrides", target.overrides, "Fields to replace, such as '{seed: 3}'");
}

void AddThreads(CLI::App& command, int& threads) {
  command.add_option("--threads", threads, "Workers; 0 takes one for each CPU that may be used")
      ->check(CLI::Range(0, 4096));
}

void AddSize(CLI::App& command, const std::string& flag, size_t& bytes, const std::string& help) {
  command.add_option(flag, bytes, help)
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("SIZE")
      ->default_str(SizeAsText(bytes));
}

}  // namespace ladle
