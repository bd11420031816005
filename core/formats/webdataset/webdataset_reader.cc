#include "core/formats/webdataset/webdataset_reader.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/base/choices.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/data/class_names.h"
#include "core/data/file_marks.h"
#include "core/data/shard_reader.h"
#include "core/formats/hub/hub_folder.h"
#include "core/formats/webdataset/sample_record.h"
#include "core/formats/webdataset/samples.h"
#include "core/formats/webdataset/tar_folder.h"
#include "core/formats/webdataset/tar_parser.h"
#include "core/storage/listing.h"

namespace ladle {
namespace {

absl::Status CheckLengths(const TarSplit& split, const Manifest& manifest,
                          const v1::Dataset& spec) {
  for (size_t i = 0; const std::string& path : split.files.shards) {
    const int64_t found = manifest.shard_sizes[i++];
    const auto listed = split.lengths.find(path);
    if (listed == split.lengths.end() || listed->second == found) continue;
    if (found < listed->second && spec.accept_cut_off_shards()) continue;
    return absl::DataLossError(absl::StrCat(path, ": has ", found, " samples, but _info.json says ",
                                            listed->second,
                                            "; restore the tar, or mend that file"));
  }
  return absl::OkStatus();
}

// Samples' keys are not its `identity_key`: nothing keeps them unique, and many writers start
// counting again in each tar.
class WebDatasetReader final : public ShardReader {
 public:
  static ReaderOrError Open(const Input& input, const TarSplit& split) {
    LADLE_ASSIGN_OR_RETURN(ShardSet shards, OpenSplit(input, split.files, TarFormat(input.storage),
                                                      StartsWithTarHeader));
    LADLE_RETURN_IF_ERROR(CheckLengths(split, shards.manifest(), input.spec));
    std::unique_ptr<WebDatasetReader> reader(
        new WebDatasetReader(std::move(shards), input.spec, split.label_key));
    LADLE_ASSIGN_OR_RETURN(reader->declarations_.class_names,
                           JoinClassLists(split.files.class_lists));
    if (!input.spec.has_file_type()) LADLE_RETURN_IF_ERROR(reader->RefuseClassFolders());
    return reader;
  }

  absl::StatusOr<const Record*> Read(int64_t index, Wanted, ReadBuffer& buffer) const override {
    LADLE_ASSIGN_OR_RETURN(const TarSample sample, ReadTarSample(shards_, index, buffer));
    return ToRecord(sample, buffer);
  }

  absl::StatusOr<const Record*> ParseFields(std::string_view fields,
                                            ReadBuffer& buffer) const override {
    return ToRecord(ParseTarFields(fields), buffer);
  }

  bool IsCurrent(const Input& input) const override {
    const absl::StatusOr<TarSplit> split = FindTars(input);
    return split.ok() && split->label_key == listed_label_key_ &&
           HasSameFiles(split->files.shards, split->files.class_lists, input.storage);
  }

 private:
  WebDatasetReader(ShardSet shards, const v1::Dataset& spec, const std::string& listed_label_key)
      : ShardReader(std::move(shards)), settings_(spec), listed_label_key_(listed_label_key) {
    manifest_.records_hash = shards_.HashOfChecksums();
    manifest_.files_hash += Hash(listed_label_key);
    declarations_.image_keys = {settings_.image_key};
    declarations_.label_keys = {"cls", "label"};
    if (!listed_label_key.empty()) declarations_.label_keys = {listed_label_key};
  }

  absl::StatusOr<const Record*> ToRecord(const TarSample& sample, ReadBuffer& buffer) const {
    auto& record = buffer.Reuse<SampleRecord>();
    LADLE_RETURN_IF_ERROR(record.Assign(sample, settings_));
    return &record;
  }

  // A tar of class folders is also a sound WebDataset of unlabeled images, which is rarely meant.
  absl::Status RefuseClassFolders() const {
    constexpr int64_t kProbes = 16;
    const int64_t last = manifest_.num_records - 1;
    const int64_t steps = std::min(kProbes, last);
    std::set<std::string> folders;
    ReadBuffer buffer;
    for (int64_t step = 0; steps > 0 && step <= steps; ++step) {
      const int64_t index = last * step / steps;
      const absl::StatusOr<TarSample> sample = ReadTarSample(shards_, index, buffer);
      if (IsBadRecord(sample.status())) continue;
      if (!sample.ok()) return At(Place(index), sample.status());
      if (sample->members.size() > 1) return absl::OkStatus();
      if (HasImageExtension("." + sample->members[0].field)) folders.emplace(FolderOf(sample->key));
    }
    if (folders.size() < 2) return absl::OkStatus();
    return Invalid(Locate(0).file, ": holds images without labels in folders such as ",
                   QuotedList({*folders.begin(), *folders.rbegin()}),
                   ", so it is no WebDataset; if those are classes, unpack it and name the folder ",
                   "in input_path, or to read the images as unlabeled set file_type: webdataset");
  }

  const SampleSettings settings_;
  const std::string listed_label_key_;
};

}  // namespace

absl::StatusOr<bool> AreWebDatasetTars(const Input& input) {
  const std::string& first = input.paths[0];
  if (std::ranges::any_of(input.paths, HasTarExtension) && !input.IsFolder(first)) return true;
  if (!input.IsFolder(first)) {
    LADLE_ASSIGN_OR_RETURN(const std::string start, input.Start(first));
    return StartsWithTarHeader(start);
  }
  LADLE_ASSIGN_OR_RETURN(const std::vector<FolderEntry> entries, input.List(first));
  const auto has = [&](auto test) { return std::ranges::any_of(entries, test); };
  if (!has([](auto& entry) { return !entry.is_folder && HasTarExtension(entry.name); })) {
    LADLE_ASSIGN_OR_RETURN(const FolderSurvey below, GlanceAtFolder(input, first, HasTarExtension));
    // A repository of Hugging Face's may have pictures for its card, beside a series of tars.
    return !below.files.empty() &&
           (!below.met_images ||
            (below.has_card && below.files.size() > 1 && ListsSubsets(first).value_or(false)));
  }
  // A tree of images often still holds the tar that it came in. img2dataset works in _tmp.
  return has([](auto& entry) { return entry.name == "_info.json"; }) || !has([](auto& entry) {
           return entry.is_folder ? entry.name != "_tmp" : HasImageExtension(entry.name);
         });
}

ReaderOrError OpenWebDataset(const Input& input) {
  LADLE_ASSIGN_OR_RETURN(const TarSplit split, FindTars(input));
  return WebDatasetReader::Open(input, split);
}

}  // namespace ladle
