#include "core/tools/pack/packer.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/synchronization/mutex.h"
#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/codec/formats.h"
#include "core/formats/tfrecord/example_writer.h"
#include "core/formats/tfrecord/framing.h"
#include "core/formats/tfrecord/packed_index.h"
#include "core/sampling/permutation.h"
#include "core/storage/cache/read_plan.h"
#include "core/tools/pack/staging.h"

namespace ladle {
namespace {

constexpr int64_t kShardBytes = 128'000'000;
// Each thread's part of a block: enough to outweigh starting it, and little to hold in memory.
constexpr int64_t kBytesPerThread = 4 << 20;
constexpr int64_t kMaxImagesPerThread = 512;

// The order of the keys is how the TFRecord reader knows packed shards.
absl::StatusOr<std::string> ToRecord(const PackedImage& image,
                                     const std::vector<std::string>& names) {
  ExampleWriter writer;
  writer.AddBytes(packed_keys::kName, image.file_name);
  writer.AddBytes(packed_keys::kFormat, absl::AsciiStrToUpper(FormatOf(image.encoded)));
  writer.AddInteger(packed_keys::kHeight, image.size.height);
  writer.AddInteger(packed_keys::kWidth, image.size.width);
  if (image.labels) writer.AddIntegers(packed_keys::kLabel, *image.labels);
  for (const int64_t label : image.labels.value_or(Record::Integers())) {
    if (names.empty() || label < 0) continue;
    if (label >= std::ssize(names)) {
      return Invalid("image ", Quoted(image.file_name), " has the label ", label,
                     ", but --classes names only 0 to ", names.size() - 1);
    }
    if (image.labels->size() == 1) writer.AddBytes(packed_keys::kClassName, names[label]);
  }
  if (names.empty() && !image.class_name.empty()) {
    writer.AddBytes(packed_keys::kClassName, image.class_name);
  }
  writer.AddAll(image.other_fields);
  std::string payload = writer.FinishBefore(packed_keys::kImage, image.encoded.size());
  if (payload.size() + image.encoded.size() > kMaxRecordBytes) {
    return BadRecord(absl::StrCat("image ", Quoted(image.file_name), " exceeds the limit of ",
                                  kMaxRecordBytes, " bytes for a record"));
  }
  return FrameRecord(payload.append(image.encoded));
}

class Packer {
 public:
  Packer(const PackInput& input, const PackOptions& options, absl::FunctionRef<void()> on_image)
      : input_(input),
        options_(options),
        on_image_(on_image),
        order_(input.num_images(), Rng(options.seed)),
        block_images_(
            options.threads *
            std::clamp<int64_t>(kBytesPerThread / (input.total_bytes() / input.num_images() + 1), 1,
                                kMaxImagesPerThread)) {}

  // Positions count through the shuffled order.
  absl::Status WriteShard(int64_t start, int64_t end, Folder::Append append,
                          std::vector<PackedRecord>& index) {
    const int64_t first = start;
    Lookahead ahead(end - first, block_images_,
                    [&](int64_t i) { input_.Prefetch(order_(first + i)); });
    for (; start < end; start += block_images_) {
      std::vector<std::string> records(std::min(block_images_, end - start));
      LADLE_RETURN_IF_ERROR(InParallel(std::ssize(records), options_.threads, [&](int64_t i) {
        const ReadScope scope = ahead.For(start + i - first);
        return Add(order_(start + i), records[i]);
      }));
      LADLE_RETURN_IF_ERROR(append(absl::StrJoin(records, "")));
      for (const std::string& record : records) {
        if (!record.empty()) index.push_back(PackedRecord::Of(record));
      }
    }
    return absl::OkStatus();
  }

  PackCounts TakeCounts() {
    const absl::MutexLock lock(mu_);
    return std::move(counts_);
  }

 private:
  // Leaves `record` empty for a bad image that is skipped.
  absl::Status Add(int64_t image, std::string& record) {
    const absl::StatusOr<PackedImage> packed = input_.Read(image);
    absl::StatusOr<std::string> framed =
        packed.ok() ? ToRecord(*packed, options_.class_names) : packed.status();
    on_image_();
    const absl::MutexLock lock(mu_);
    if (framed.ok()) {
      record = *std::move(framed);
      ++counts_.records;
      counts_.bytes += std::ssize(record);
      if (packed->is_converted) ++counts_.converted;
      return absl::OkStatus();
    }
    if (!IsBadRecord(framed.status())) return framed.status();
    if (!options_.skip_bad) {
      return BadRecord(absl::StrCat(framed.status().message(),
                                    "; nothing was written; `ladle check` ",
                                    "lists all bad images, and --skip-bad leaves them out"));
    }
    counts_.skipped.emplace(image, framed.status());
    return absl::OkStatus();
  }

  const PackInput& input_;
  const PackOptions& options_;
  const absl::FunctionRef<void()> on_image_;
  const Permutation order_;
  const int64_t block_images_;
  absl::Mutex mu_;
  PackCounts counts_ ABSL_GUARDED_BY(mu_);
};

}  // namespace

absl::StatusOr<PackCounts> Pack(const PackInput& input, const PackOptions& options,
                                const Folder& output, absl::FunctionRef<void()> on_image) {
  const int64_t images = input.num_images();
  if (options.shards > images) {
    return Invalid("--shards is ", options.shards, ", but there are only ", images, " images");
  }
  for (const std::string& name : options.class_names) {
    if (absl::StripAsciiWhitespace(name).empty() || absl::StrContains(name, '\n')) {
      return Invalid("the class name ", Quoted(name), " cannot be one line of the list of classes");
    }
  }
  const int shards =
      options.shards > 0
          ? options.shards
          : static_cast<int>(std::min(input.total_bytes() / kShardBytes + 1, images));
  Packer packer(input, options, on_image);
  std::vector<std::vector<PackedRecord>> index(shards);
  // While one shard waits for the disk or for its slowest image, the other keeps the cores busy.
  LADLE_RETURN_IF_ERROR(InParallel(shards, std::min(options.threads, 2), [&](int64_t shard) {
    return output.Create(ShardName(options.name, shard, shards), [&](Folder::Append append) {
      return packer.WriteShard(images * shard / shards, images * (shard + 1) / shards, append,
                               index[shard]);
    });
  }));
  PackCounts counts = packer.TakeCounts();
  counts.shards = shards;
  if (counts.records == 0) return At("all images are bad", counts.skipped.begin()->second);
  LADLE_RETURN_IF_ERROR(output.Create(PackedIndexName(options.name), [&](Folder::Append append) {
    return append(MakePackedIndex(index));
  }));
  if (!options.class_names.empty()) {
    LADLE_RETURN_IF_ERROR(output.Create(ClassListName(options.name), [&](Folder::Append append) {
      return append(absl::StrJoin(options.class_names, "\n") + "\n");
    }));
  }
  return counts;
}

}  // namespace ladle
