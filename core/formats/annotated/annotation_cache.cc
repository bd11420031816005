#include "core/formats/annotated/annotation_cache.h"

#include <climits>

#include "core/base/hash.h"
#include "core/base/parallel.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/storage/paths.h"
#include "core/storage/text_file.h"

namespace ladle {
namespace {

// Of one image's file.
constexpr size_t kMaxFileBytes = 64 << 20;

}  // namespace

absl::StatusOr<v1::AnnotationIndex> CachedIndex(
    std::string subject, std::string version, const Cache& cache,
    absl::FunctionRef<absl::StatusOr<v1::AnnotationIndex>()> parse) {
  const Cache::Key key = {"objects1", std::move(subject), std::move(version)};
  if (const std::optional<std::string> cached = cache.Load(key)) {
    if (v1::AnnotationIndex index; index.ParseFromString(*cached)) return index;
  }
  LADLE_ASSIGN_OR_RETURN(v1::AnnotationIndex index, parse());
  // Protobuf serialises nothing larger.
  if (index.ByteSizeLong() < INT_MAX) cache.Store(key, index.SerializeAsString());
  return index;
}

int AnnotationFiles::Add(const std::string& folder, const FolderEntry& entry) {
  if (list_.origins.empty() || list_.origins.back().folder != folder) {
    list_.origins.push_back({.folder = folder});
  }
  list_.files.push_back({.name = entry.name,
                         .origin = static_cast<int>(list_.origins.size()) - 1,
                         .extent = {.bytes = entry.size},
                         .version = entry.version});
  return static_cast<int>(list_.files.size()) - 1;
}

absl::StatusOr<std::vector<std::string>> AnnotationFiles::ParseAll(int images,
                                                                   std::string_view settings,
                                                                   const Storage& storage,
                                                                   Parse parse) {
  if (list_.files.empty()) return std::vector<std::string>(images);
  LADLE_RETURN_IF_ERROR(StatImages(list_, storage.index_threads));
  uint64_t version = Hash(settings);
  for (const ImageFile& file : list_.files) {
    version = Scramble(Scramble(version + Hash(file.name)) + Hash(file.version));
  }
  const auto read = [&](int file) { return ReadTextFile(PathOf(file), kMaxFileBytes); };
  const auto parse_all = [&]() -> absl::StatusOr<v1::AnnotationIndex> {
    v1::AnnotationIndex index;
    for (int i = 0; i < images; ++i) index.add_images();
    LADLE_RETURN_IF_ERROR(InParallel(images, storage.index_threads, [&](int64_t i) -> absl::Status {
      const int image = static_cast<int>(i);
      LADLE_ASSIGN_OR_RETURN(const v1::AnnotatedImage parsed, parse(image, read));
      index.mutable_images(image)->set_annotation(parsed.SerializeAsString());
      return absl::OkStatus();
    }));
    return index;
  };
  const int last = static_cast<int>(list_.files.size()) - 1;
  LADLE_ASSIGN_OR_RETURN(
      v1::AnnotationIndex index,
      CachedIndex(absl::StrCat(AbsolutePath(PathOf(0)), "\n", AbsolutePath(PathOf(last))),
                  absl::StrCat(images, "/", version), storage.cache, parse_all));
  std::vector<std::string> serialised;
  serialised.reserve(images);
  for (auto& image : *index.mutable_images()) {
    serialised.push_back(std::move(*image.mutable_annotation()));
  }
  return serialised;
}

}  // namespace ladle
