#include "server/cli/storage_flags.h"

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "core/storage/paths.h"
#include "server/cli/flags.h"

namespace ladle {
namespace {

// Under $XDG_CACHE_HOME or ~/.cache; empty if there is neither.
std::string DefaultCacheDir() {
  // NOLINTBEGIN(concurrency-mt-unsafe): nothing changes the environment.
  const char* cache_home = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  // NOLINTEND(concurrency-mt-unsafe)
  if (cache_home != nullptr && *cache_home != '\0') return absl::StrCat(cache_home, "/ladle");
  return home != nullptr ? absl::StrCat(home, "/.cache/ladle") : "";
}

}  // namespace

void AddStorageFlags(CLI::App& command, StorageSettings& settings) {
  settings.cache_dir = DefaultCacheDir();
  command
      .add_option("--cache-dir", settings.cache_dir,
                  "Where indexes, seek points and blocks of slow files are kept")
      ->type_name("DIR")
      ->check([](const std::string& path) {
        return IsBucketPath(path) ? "must be local; share indexes in a bucket with --index-dir"
                                  : "";
      });
  AddSize(command, "--cache-bytes", settings.cache_bytes, "The most that the cache folder holds");
  command
      .add_option("--index-dir", settings.index_dir,
                  "A folder or bucket through which servers share their indexes")
      ->type_name("DIR");
}

}  // namespace ladle
