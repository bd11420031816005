#include "core/batch/read_pattern.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/images/image_loader.h"
#include "core/images/shrinker.h"
#include "core/storage/mounts.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

// Two replicas both fetch the block in which one's stretch ends, so a stretch has many.
constexpr double kStretchBytes = 16 * kBlockBytes;
// They likewise both fetch a window.
constexpr double kStretchWindows = 4;
// A replica holds the batches of a stretch while the others take their turns.
constexpr double kMaxStretchSteps = 32;
// A selection that keeps less leaves too little of a block or a run worth fetching.
constexpr double kSparseShare = 0.5;

// One source's way through its data.
struct Reading {
  bool is_stored() const { return !order.shuffle; }
  bool is_windowed() const { return order.window_records > 0; }
  bool is_in_runs() const { return order.run_length > 1; }
  bool is_scattered() const { return !is_stored() && !is_windowed() && !is_in_runs(); }
  bool is_sparse() const { return kept_share < kSparseShare; }
  // How much of the data a record that is served stands for.
  double span_bytes() const { return bytes / records; }
  double reuse_bytes() const {
    // A window is cut from all the shards of its cycle, and takes a block of each.
    const double window = order.window_records * span_bytes() + order.cycle_length * kBlockBytes;
    return is_windowed() ? std::min(window, bytes) : bytes;
  }

  int source = 0;
  OrderOptions order;
  bool in_bucket = false;
  bool is_slow = false;
  bool is_loose_files = false;
  double bytes = 0;
  double records = 0;
  double kept_share = 1;
  double samples_a_step = 0;
};

std::vector<Reading> ReadingsOf(const Pipeline& pipeline) {
  std::vector<Reading> readings;
  const v1::Pipeline& spec = pipeline.spec();
  for (int s = 0; s < spec.sources_size(); ++s) {
    const Dataset* dataset = pipeline.sources()[s].dataset.get();
    if (dataset == nullptr || pipeline.sampler().NumSlots(s) == 0) continue;
    const Manifest& manifest = dataset->reader->manifest();
    Reading& reading = readings.emplace_back();
    reading.source = s;
    reading.order = pipeline.sampler().OrderOf(s);
    // Asking where a record lies might load an index. A name may go on after its first path.
    const std::string& name = manifest.containers.front().name;
    const std::string file = name.substr(0, name.find('\n'));
    reading.in_bucket = IsBucketPath(file);
    reading.is_slow = reading.in_bucket || IsOnSlowMount(file);
    // Each shard is a container, but files that hold one image each are not.
    reading.is_loose_files = manifest.containers.size() < manifest.shard_sizes.size();
    for (const Manifest::Container& container : manifest.containers)
      reading.bytes += container.bytes;
    reading.records = std::min(pipeline.sampler().NumSlots(s), manifest.num_records);
    reading.kept_share = reading.records / manifest.num_records;
    const int rows = spec.is_training() ? spec.sources(s).rows() : spec.global_batch_size();
    reading.samples_a_step =
        1.0 * rows / pipeline.rows_per_sample() / pipeline.sampler().RepeatsOf(s);
  }
  return readings;
}

// The smaller sources have the first claim on the cache, so each counts those too.
uint64_t ReuseBytes(const Reading& reading, const std::vector<Reading>& all) {
  double bytes = 0;
  for (const Reading& other : all) {
    const bool competes = other.in_bucket || &other == &reading;
    if (competes && other.reuse_bytes() <= reading.reuse_bytes()) bytes += other.reuse_bytes();
  }
  return static_cast<uint64_t>(bytes);
}

std::string SizeText(double bytes) {
  if (bytes < 1e6) return absl::StrFormat("%.0f bytes", bytes);
  return bytes < 1e9 ? absl::StrFormat("%.0f MB", bytes / 1e6)
                     : absl::StrFormat("%.1f GB", bytes / 1e9);
}

// For data that does not fit the cache. Empty if it is read as well as it can be.
std::string CostAndRemedy(const Reading& reading) {
  if (reading.is_loose_files) return "each image takes a request; `ladle pack` makes shards of it";
  if (reading.is_scattered())
    return "each record that is not cached takes a request; set run_length: 8";
  if (reading.is_windowed()) {
    return "not even a window stays cached, and each record takes a request; set run_length: 8 "
           "in place of shuffle_buffer_size and cycle_length";
  }
  if (!reading.is_sparse()) return "";
  // A record needs a request of its own unless the one before it is kept and in the same run.
  const double joined = reading.is_in_runs() ? 1 - 1.0 / reading.order.run_length : 1;
  return absl::StrFormat(
      "keeping only %.0f%% of it costs up to %.2f requests an image, where keeping all costs %.2f; "
      "shards of just those records would cost that too",
      100 * reading.kept_share, 1 - joined * reading.kept_share,
      std::min(1.0, reading.is_in_runs()
                        ? 1 - joined
                        : reading.span_bytes() * reading.kept_share / kBlockBytes));
}

// Empty unless the copies that `max_side` makes would outgrow the cache.
std::string AdviceOnCopies(const Pipeline& pipeline, const std::vector<Reading>& readings,
                           CacheSpace& space) {
  struct Use {
    const ImageLoader* images = nullptr;
    double records = 0;
  };
  // By dataset, since its sources share their copies.
  std::map<std::string, Use> uses;
  for (const Reading& reading : readings) {
    const ImageLoader& images = *pipeline.sources()[reading.source].images;
    const Size size = ShrunkSize(images.dataset().schema.first.image_size, images.max_side());
    if (images.max_side() == 0 || images.decoded().HasRoomForAll(size)) continue;
    Use& use = uses[pipeline.spec().sources(reading.source).dataset()];
    use = {&images,
           std::min<double>(use.records + reading.records, images.dataset().num_records())};
  }
  if (uses.empty()) return "";
  const auto limit = static_cast<double>(space.Limit());
  // No image is read for this if even the largest copies would fit.
  double most = 0;
  for (const auto& [name, use] : uses)
    most += use.records * LikelyCopyBytes({use.images->max_side(), use.images->max_side()});
  if (most <= limit) return "";
  double bytes = 0;
  std::vector<std::string> names;
  for (const auto& [name, use] : uses) {
    bytes += use.records * use.images->MeanCopyBytes();
    if (use.images->MeanCopyBytes() > 0) names.push_back(Quoted(name));
  }
  if (bytes <= limit) return "";
  return absl::StrCat(
      "the copies that max_side makes of ", absl::StrJoin(names, " and "), " take about ",
      SizeText(bytes), ", but the server's cache holds ", SizeText(limit),
      ". An image whose copy is not kept is shrunk again in every pass, which is slower than "
      "without max_side. Raise --cache-bytes, with --cache-dir on a disk that has the room, or "
      "write the copies out with `ladle pack --max-side`");
}

int64_t StretchSteps(const std::vector<Reading>& readings) {
  int64_t run = 0;
  double steps = 0;
  for (const Reading& reading : readings) {
    if (reading.is_in_runs()) run = std::max(run, reading.order.run_length);
    if (!reading.is_slow || reading.is_loose_files || reading.is_in_runs() ||
        reading.is_scattered())
      continue;
    const double window_steps = reading.order.window_records / reading.samples_a_step;
    // Every replica would fetch most of so long a window anyway.
    if (window_steps > kMaxStretchSteps) continue;
    steps =
        std::max({steps, kStretchWindows * window_steps,
                  kStretchBytes / std::max(reading.samples_a_step * reading.span_bytes(), 1.0)});
  }
  const auto stretch = static_cast<int64_t>(std::ceil(std::min(steps, kMaxStretchSteps)));
  return run > 0 ? std::max<int64_t>(stretch / run, 1) * run : stretch;
}

}  // namespace

ReadPattern ReadPatternOf(const Pipeline& pipeline, const Slice& slice) {
  std::vector<ReadOrder> by_source(pipeline.sources().size());
  const std::vector<Reading> readings = ReadingsOf(pipeline);
  for (const Reading& reading : readings) {
    // A lane belongs to one rank, so only in the stored order do ranks share their neighbours.
    const bool shared = reading.is_stored() && !reading.is_sparse();
    by_source[reading.source] = {.reuse_bytes = ReuseBytes(reading, readings),
                                 .is_scattered = reading.is_scattered(),
                                 .ranks = shared ? slice.world_size : 1,
                                 .rank = slice.rank};
  }
  return {std::move(by_source), std::ranges::any_of(readings, &Reading::is_slow),
          StretchSteps(readings)};
}

std::vector<std::string> ReadingAdvice(const Pipeline& pipeline, const Cache& cache) {
  std::vector<std::string> advice;
  BlockCache& blocks = *cache.blocks();
  const std::vector<Reading> readings = ReadingsOf(pipeline);
  for (const Reading& reading : readings) {
    if (!reading.in_bucket || blocks.HoldsEverything() ||
        ReuseBytes(reading, readings) < blocks.Room() / 2) {
      continue;
    }
    const std::string cost = CostAndRemedy(reading);
    if (cost.empty()) continue;
    advice.push_back(
        absl::StrCat("dataset ", Quoted(pipeline.spec().sources(reading.source).dataset()), " has ",
                     SizeText(reading.bytes), " in a bucket, which the server's cache of ",
                     SizeText(blocks.Room()), " does not hold with its other data. So ", cost,
                     ". Or raise --cache-bytes"));
  }
  if (std::string copies = AdviceOnCopies(pipeline, readings, *cache.space()); !copies.empty())
    advice.push_back(std::move(copies));
  return advice;
}

}  // namespace ladle
