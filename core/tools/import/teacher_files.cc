#include "core/tools/import/teacher_files.h"

#include <cstring>
#include <map>
#include <numeric>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/formats/tfrecord/example.h"
#include "core/formats/tfrecord/framing.h"
#include "core/labels/record_labels.h"

namespace ladle {
namespace {

constexpr size_t kProbabilitiesAPiece = 1 << 20;

// Which of the dataset's records one file is about.
struct Part {
  std::string path;
  int shard = 0;
  int worker = 0;
  int64_t first_record = 0;
  int64_t stride = 0;
};

absl::StatusOr<Part> ParseName(const std::string& path, int num_shards) {
  const std::vector<std::string_view> words = absl::StrSplit(path, '-');
  const size_t n = words.size();
  Part part = {path};
  int of = 0;
  if (n < 5 || !absl::SimpleAtoi(words[n - 4], &part.shard) || words[n - 3] != "of" ||
      !absl::SimpleAtoi(words[n - 2], &of) || !absl::SimpleAtoi(words[n - 1], &part.worker) ||
      part.shard >= of) {
    return Invalid("the name is not like train-info-00003-of-00128-00000, so it does not tell ",
                   "which images the file is about");
  }
  if (of != num_shards) {
    return Invalid("it is about one of ", of, " shards, but the dataset has ", num_shards);
  }
  return part;
}

// Shards sort as text, where 10 comes before 2. The teacher counted them by their numbers.
absl::Status CheckShardsAreInNumberedOrder(const Reader& reader) {
  std::string previous;
  for (int64_t first = 0; const int64_t size : reader.manifest().shard_sizes) {
    if (size == 0) continue;
    std::string path = reader.Locate(std::exchange(first, first + size)).file;
    if (strverscmp(previous.c_str(), path.c_str()) > 0) {
      return Invalid("the dataset has ", previous, " before ", path,
                     ", so a teacher's shard numbers ",
                     "would name other shards; pad the numbers in their names with zeros");
    }
    previous = std::move(path);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Part>> MatchToShards(const std::vector<std::string>& paths,
                                                const std::vector<int64_t>& shard_sizes,
                                                const Storage& storage) {
  std::map<int, std::map<int, Part>> by_shard;
  for (const std::string& path : paths) {
    LADLE_ASSIGN_OR_RETURN(const Part part, At(path, ParseName(path, std::ssize(shard_sizes))));
    const auto [other, is_new] = by_shard[part.shard].emplace(part.worker, part);
    if (!is_new) return Invalid(path, ": it is about the same images as ", other->second.path);
  }
  std::vector<Part> parts;
  for (auto& [shard, by_worker] : by_shard) {
    const int64_t start = std::reduce(shard_sizes.begin(), shard_sizes.begin() + shard);
    for (auto& [worker, part] : by_worker) {
      if (worker >= std::ssize(by_worker)) {
        return Invalid(part.path, ": the file of an earlier worker on this shard is missing");
      }
      part.first_record = start + worker;
      part.stride = std::ssize(by_worker);
      parts.push_back(part);
    }
  }
  LADLE_RETURN_IF_ERROR(
      InParallel(std::ssize(parts), storage.index_threads, [&](int64_t i) -> absl::Status {
        const Part& part = parts[i];
        LADLE_ASSIGN_OR_RETURN(const ShardSet file,
                               ShardSet::Open({part.path}, TfRecordFormat(storage), storage));
        const int64_t images =
            (shard_sizes[part.shard] - part.worker + part.stride - 1) / part.stride;
        if (file.manifest().num_records == images) return absl::OkStatus();
        return Invalid(part.path, ": it has ", file.manifest().num_records,
                       " predictions, but worker ", part.worker, " of ", part.stride, " had ",
                       images, " images of shard ", part.shard,
                       "; a file is missing or cut off, or these are about other images");
      }));
  return parts;
}

absl::StatusOr<Prediction> ReadPrediction(const ShardSet& file, int64_t record, int offset,
                                          int num_classes, ReadBuffer& buffer) {
  LADLE_ASSIGN_OR_RETURN(const std::string_view payload, ReadPayload(file, record, buffer));
  LADLE_ASSIGN_OR_RETURN(const Example example, Example::Parse(payload));
  LADLE_ASSIGN_OR_RETURN(const std::vector<float> stored, example.Floats("probabilities"));
  return Prediction::CheckedDense(stored, offset, num_classes);
}

absl::Status ImportPart(const Part& part, int offset, int num_classes, LabelWriter& writer,
                        const Storage& storage) {
  LADLE_ASSIGN_OR_RETURN(const ShardSet file,
                         ShardSet::Open({part.path}, TfRecordFormat(storage), storage));
  ReadBuffer buffer;
  std::vector<int64_t> index;
  std::vector<float> probabilities;
  for (int64_t record = 0; record < file.manifest().num_records; ++record) {
    const absl::StatusOr<Prediction> prediction =
        ReadPrediction(file, record, offset, num_classes, buffer);
    if (!prediction.ok()) return At(PlaceOf(file.Locate(record)), prediction.status());
    const std::vector<float>& row = prediction->probabilities;
    num_classes = std::ssize(row);
    index.push_back(part.first_record + record * part.stride);
    probabilities.insert(probabilities.end(), row.begin(), row.end());
    if (probabilities.size() < kProbabilitiesAPiece && record + 1 < file.manifest().num_records)
      continue;
    LADLE_RETURN_IF_ERROR(At(part.path, writer.Add({index, probabilities, {}})));
    index.clear();
    probabilities.clear();
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::LabelVersionInfo> ImportTeacherFiles(const TeacherFiles& files,
                                                        const Reader& reader,
                                                        const std::shared_ptr<VersionStore>& store,
                                                        LabelWriterOptions options,
                                                        const Storage& storage) {
  LADLE_RETURN_IF_ERROR(CheckShardsAreInNumberedOrder(reader));
  LADLE_ASSIGN_OR_RETURN(const std::vector<Part> parts,
                         MatchToShards(files.paths, reader.manifest().shard_sizes, storage));
  options.imported = true;
  LADLE_ASSIGN_OR_RETURN(LabelWriter first, LabelWriter::Open(store, options));
  LADLE_RETURN_IF_ERROR(InParallel(std::ssize(parts), storage.index_threads, [&](int64_t i) {
    LabelWriter writer = first;
    absl::Status added =
        ImportPart(parts[i], files.label_offset, options.num_classes, writer, storage);
    return added.ok() ? writer.Flush() : added;
  }));
  return first.Close();
}

}  // namespace ladle
