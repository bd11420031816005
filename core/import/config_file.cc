#include "core/import/config_file.h"

#include "core/config/yaml.h"
#include "core/storage/text_file.h"

namespace ladle {

absl::StatusOr<v1::Config> ReadConfigFile(const std::string& path) {
  constexpr size_t kMaxConfigBytes = 16 << 20;
  LADLE_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path, kMaxConfigBytes));
  v1::Config config;
  LADLE_RETURN_IF_ERROR(ParseYaml(text, path, config));
  return config;
}

}  // namespace ladle
