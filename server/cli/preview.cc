#include "server/cli/preview.h"

#include <cerrno>
#include <fstream>
#include <iostream>

#include "core/base/status.h"
#include "core/explain/contact_sheet.h"
#include "core/pipeline/catalog.h"

namespace ladle {

absl::Status Preview(const PreviewOptions& options, const CustomOps& custom_ops) {
  const StorageOptions storage = StorageOptions::ForWorkers(options.cache_dir, 1);
  const auto& [config_path, name, overrides] = options.pipeline;
  LADLE_ASSIGN_OR_RETURN(const auto catalog, Catalog::Load(config_path, storage, custom_ops));
  LADLE_ASSIGN_OR_RETURN(const v1::Pipeline spec, catalog->FindSpec(name, overrides));
  catalog->OpenDatasetsOf(spec);
  LADLE_ASSIGN_OR_RETURN(const auto pipeline, catalog->Build(spec));
  LADLE_ASSIGN_OR_RETURN(const BatchMaker maker,
                         BatchMaker::Create(pipeline, {options.rank, options.world_size}));
  LADLE_ASSIGN_OR_RETURN(const std::string png,
                         DrawContactSheet(maker, options.step, options.rows));
  std::ofstream file(options.output, std::ios::binary);
  file << png;
  file.close();
  if (!file) return absl::ErrnoToStatus(errno, "cannot write " + options.output);
  std::cout << options.output << '\n';
  return absl::OkStatus();
}

}  // namespace ladle
