#include <iostream>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/data/shard_reader.h"
#include "core/labels/dataset_labels.h"
#include "core/scheduling/worker_pool.h"
#include "core/storage/cache/block_cache.h"
#include "core/storage/paths.h"
#include "core/tools/check/warm_up.h"
#include "core/tools/import/load_catalog.h"
#include "server/cli/commands.h"
#include "server/cli/flags.h"
#include "server/cli/progress.h"
#include "server/cli/storage_flags.h"

namespace ladle {
namespace {

struct IndexOptions {
  std::string config_path;
  StorageSettings storage;
  // 0 follows the CPU quota.
  int threads = 0;
  bool records_only = false;
  CustomOps custom_ops;
};

absl::Status IndexDataset(const std::string& name, const ImageLoader& images, int threads) {
  const int64_t total = images.dataset().num_records();
  const Stopwatch stopwatch;
  WarmUpCounts counts;
  {
    Progress progress(name, total);
    const auto observer = [&](const absl::Status& verdict) {
      if (!verdict.ok()) progress.Print(absl::StrCat(name, ": bad record: ", verdict.message()));
      progress.Advance();
    };
    LADLE_ASSIGN_OR_RETURN(counts, WarmUp(images, threads, observer));
  }
  std::cout << absl::StrFormat(
                   "%s: %d records, %.1f MB, in %.1f s; %d bad\n"
                   "  seek points: %d built, %d already kept, %d images need none; "
                   "%.1f MB, %.1f%% of the data\n",
                   name, total, counts.record_bytes / 1e6, stopwatch.Elapsed(), counts.bad,
                   counts.built, counts.already_kept, counts.without, counts.seek_point_bytes / 1e6,
                   100.0 * counts.seek_point_bytes / counts.record_bytes)
            << std::flush;
  if (counts.copies_built + counts.copies_already_kept > 0) {
    std::cout << "  copies: " << counts.copies_built << " built, " << counts.copies_already_kept
              << " already kept\n"
              << std::flush;
  }
  if (counts.copies_not_stored > 0) {
    return Invalid("the copies of ", counts.copies_not_stored, " images could not be stored; ",
                   "choose a --cache-dir that is writable, and a --cache-bytes with room for them");
  }
  if (counts.not_stored > 0) {
    return Invalid(
        "the seek points of ", counts.not_stored,
        " images could not be stored; choose a --cache-dir that is writable and has room");
  }
  if (counts.bad > 0) {
    return Invalid(counts.bad, " of ", total,
                   " records are bad; replace them, or set on_error: skip");
  }
  return absl::OkStatus();
}

// Stores what the config's selections need to know of each record, so that no server has to look.
absl::Status ScanForSelections(const Catalog& catalog, const std::string& name,
                               DatasetLabels& labels) {
  for (const std::string& pipeline : catalog.PipelineNames()) {
    LADLE_ASSIGN_OR_RETURN(const v1::Pipeline spec, catalog.FindSpec(pipeline));
    for (const v1::Source& source : spec.sources()) {
      if (source.dataset() != name) continue;
      absl::Status status = HasFilter(source) ? labels.FilterOf(source).status() : absl::OkStatus();
      if (status.ok() && source.has_labels() && source.labels().version().empty()) {
        status = labels.ScanRecords().status();
      }
      LADLE_RETURN_IF_ERROR(At("pipeline " + Quoted(pipeline), status));
    }
  }
  return absl::OkStatus();
}

// Indexing has downloaded such data, and could not keep it. Seek points are not worth a second
// download, but the small copies of `max_side` may well fit.
bool IsTooCostlyToDecode(const Dataset& dataset, const Storage& storage) {
  return ShardReader::Of(*dataset.reader) != nullptr && dataset.spec.max_side() == 0 &&
         IsBucketPath(dataset.reader->manifest().containers.at(0).name) &&
         !storage.cache.blocks()->HoldsEverything();
}

absl::Status Index(const IndexOptions& options) {
  if (options.storage.cache_dir.empty())
    return Invalid("there is no cache to fill; set --cache-dir");
  const int threads = options.threads > 0 ? options.threads : WorkerPool::DefaultThreads();
  const Storage storage = Storage::ForWorkers(options.storage, threads);
  LADLE_ASSIGN_OR_RETURN(const std::unique_ptr<Catalog> catalog,
                         LoadCatalog(options.config_path, storage, options.custom_ops));
  catalog->OpenDatasets();
  std::vector<std::string> faults;
  for (const std::string& name : catalog->DatasetNames()) {
    const auto dataset = catalog->FindOpened(name);
    if (dataset.ok()) {
      const ShardReader* const sharded = ShardReader::Of(*dataset->records->reader);
      absl::Status scanned = sharded != nullptr ? sharded->IndexTheRest() : absl::OkStatus();
      if (scanned.ok()) scanned = ScanForSelections(*catalog, name, *dataset->labels);
      if (!scanned.ok()) faults.emplace_back(At("dataset " + Quoted(name), scanned).message());
    }
    if (dataset.ok() && (options.records_only || IsTooCostlyToDecode(*dataset->records, storage))) {
      std::cout << name << ": " << dataset->records->num_records() << " records\n";
      if (!options.records_only) {
        std::cout << "  not decoded, since the cache cannot hold them; `ladle check` downloads "
                     "them again to do so\n";
      }
      continue;
    }
    const absl::Status status =
        dataset.ok() ? At("dataset " + Quoted(name), IndexDataset(name, *dataset->images, threads))
                     : dataset.status();
    if (!status.ok()) faults.emplace_back(status.message());
  }
  return faults.empty() ? absl::OkStatus() : absl::DataLossError(absl::StrJoin(faults, "\n"));
}

}  // namespace

void AddIndex(CLI::App& app, const CustomOps& custom_ops, absl::Status& status) {
  const auto options = std::make_shared<IndexOptions>();
  options->custom_ops = custom_ops;
  CLI::App& command = *app.add_subcommand(
      "index", "Build a config's indexes, seek points and copies ahead of serving");
  command.add_option("config", options->config_path, "YAML or JSON file")->required();
  command.add_flag("--records-only", options->records_only,
                   "Only build the indexes of records and selections, and decode nothing");
  AddThreads(command, options->threads);
  AddStorageFlags(command, options->storage);
  command.footer("Example:\n  ladle index config.yaml --cache-dir /cache");
  command.callback([options, &status] { status = Index(*options); });
}

}  // namespace ladle
