#include "core/pipeline/opened_dataset.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "core/annotations/annotations.h"
#include "core/base/hash.h"
#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/labels/dataset_labels.h"
#include "core/records/listing.h"
#include "core/records/shard_folder.h"
#include "core/storage/glob.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

// A file that cannot be found counts too. Saying so is left to whoever opens it.
uint64_t StampOf(const v1::Dataset& spec, const std::filesystem::path& base, int threads) {
  using Paths = std::vector<std::string>;
  Paths paths =
      ExpandPaths({spec.input_path().begin(), spec.input_path().end()}, base).value_or(Paths());
  // There may be millions, and loose_files_hash() covers them.
  std::erase_if(paths, HasImageExtension);
  if (std::ranges::all_of(paths, IsFolder)) {
    for (const std::string& folder : std::exchange(paths, {})) {
      const Paths shards = ListShardFolder(folder).value_or(Paths());
      paths.insert(paths.end(), shards.begin(), shards.end());
    }
  }
  for (const std::string& path : {spec.classes_from(), spec.decoder().label_map()}) {
    if (!path.empty()) paths.push_back(ResolvePath(base, path));
  }
  std::vector<uint64_t> hashes(paths.size());
  InParallel(std::ssize(paths), threads, [&](int64_t i) {
    hashes[i] = Hash(paths[i] + StatFile(paths[i]).value_or(FileInfo()).version);
    return absl::OkStatus();
  }).IgnoreError();
  return std::reduce(hashes.begin(), hashes.end(), uint64_t{0});
}

}  // namespace

absl::StatusOr<OpenedDataset> OpenedDataset::Open(const v1::Dataset& spec,
                                                  const std::filesystem::path& base,
                                                  const StorageOptions& storage,
                                                  const OpenedDataset* previous) {
  OpenedDataset opened;
  opened.stamp = StampOf(spec, base, storage.index_threads);
  const bool alike =
      previous != nullptr && previous->stamp == opened.stamp &&
      google::protobuf::util::MessageDifferencer::Equals(previous->records->spec(), spec);
  const Dataset* old = alike ? previous->records.get() : nullptr;
  if (old != nullptr && old->source().file_type == v1::Dataset::FILE_TYPE_TFRECORD)
    return *previous;
  LADLE_ASSIGN_OR_RETURN(opened.records, Dataset::Open(spec, base, storage));
  if (old != nullptr && old->source().class_names == opened.records->source().class_names &&
      old->shards().loose_files_hash() == opened.records->shards().loose_files_hash()) {
    return *previous;
  }
  LADLE_ASSIGN_OR_RETURN(opened.labels, DatasetLabels::Open(opened.records, base, storage));
  LADLE_ASSIGN_OR_RETURN(opened.annotations, Annotations::Open(*opened.records, base));
  return opened;
}

}  // namespace ladle
