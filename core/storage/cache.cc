#include "core/storage/cache.h"

#include <cerrno>
#include <fstream>
#include <limits>
#include <random>

#include "absl/log/log.h"
#include "core/base/hash.h"
#include "core/storage/file.h"

namespace ladle {
namespace {

namespace fs = std::filesystem;

// An entry is its content followed by this seal, which vouches for both the key and the content.
std::string Seal(const Cache::Key& key, std::string_view content) {
  return HashAsText(Hash(absl::StrCat(key.subject, "\n", key.version, "\n", Hash(content))));
}
constexpr size_t kSealBytes = 16;

}  // namespace

fs::path Cache::PathOf(const Key& key) const {
  if (folder_.empty()) return {};
  return folder_ / absl::StrCat(HashAsText(Hash(key.subject)), ".", key.kind);
}

std::optional<std::string> Cache::Load(const Key& key) const {
  if (folder_.empty()) return std::nullopt;
  auto entry = ReadWholeFile(PathOf(key), std::numeric_limits<size_t>::max() / 2);
  if (!entry.ok() || entry->size() < kSealBytes) return std::nullopt;
  const std::string seal = entry->substr(entry->size() - kSealBytes);
  entry->resize(entry->size() - kSealBytes);
  if (seal != Seal(key, *entry)) return std::nullopt;
  return *std::move(entry);
}

void Cache::Store(const Key& key, std::string_view content) const {
  if (folder_.empty()) return;
  std::error_code error;
  fs::create_directories(folder_, error);
  const fs::path path = PathOf(key);
  // Process ids repeat across containers that share a volume, so the name is random.
  const fs::path draft = absl::StrCat(path.string(), ".", std::random_device()(), ".part");
  if (!error) {
    std::ofstream out(draft, std::ios::binary);
    out << content << Seal(key, content);
    out.close();
    if (!out) error.assign(errno, std::generic_category());
  }
  if (!error) fs::rename(draft, path, error);
  if (error) {
    LOG_EVERY_N_SEC(WARNING, 60) << "cannot write to the cache in " << folder_.string() << ": "
                                 << error.message() << "; the next start will index again";
    fs::remove(draft, error);
  }
}

void Cache::Remove(const Key& key) const {
  std::error_code ignored;
  if (!folder_.empty()) fs::remove(PathOf(key), ignored);
}

}  // namespace ladle
