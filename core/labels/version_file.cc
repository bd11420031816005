#include "core/labels/version_file.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/strip.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/data/record_entry.h"
#include "core/labels/taught_classes.h"
#include "core/labels/version_layout.h"
#include "core/storage/cache/read_plan.h"

namespace ladle {
namespace {

using version_layout::kFormat;
using version_layout::kRowEntryBytes;
using version_layout::kRowHashBytes;
using version_layout::Sections;
using version_layout::Trailer;
using Header = v1::LabelFileHeader;

constexpr size_t kMaxHeaderBytes = 4 << 20;
// Details up to this size are checked on loading too, so that damage shows before training does.
constexpr size_t kMaxBytesCheckedOnLoading = 256 << 20;
constexpr size_t kBytesCheckedAtATime = 8 << 20;

absl::Status Damage(std::string_view what) {
  return absl::DataLossError(absl::StrCat("the file is damaged: ", what));
}

// `room` is what lies before the header.
bool IsPossible(const Header& header, uint64_t room) {
  if (header.num_records() <= 0 || header.num_records() > UINT32_MAX ||
      !RowFormat::Of(header).IsPossible() ||
      std::max<uint64_t>({static_cast<uint64_t>(header.variable_bytes()),
                          static_cast<uint64_t>(header.runs().bytes()),
                          static_cast<uint64_t>(header.identities().bytes()),
                          static_cast<uint64_t>(header.shards().bytes())}) > room) {
    return false;
  }
  const bool is_of_first_format = header.format() < 2 || header.identities_of() != 0;
  if (is_of_first_format && RowFormat::Of(header).is_variable()) return false;
  if (header.format() < 2) return header.block_records() > 0 && header.identities_of() == 0;
  return header.block_bytes() > 0 && header.num_scored() >= 0 &&
         header.num_scored() <= header.num_records() &&
         header.identities().bytes() == header.num_scored() * kStoredIdentityBytes &&
         header.digest_kind() != Header::DIGEST_KIND_UNSPECIFIED &&
         Header::DigestKind_IsValid(header.digest_kind());
}

absl::StatusOr<std::string> ReadHashed(const File& file, uint64_t offset, size_t bytes,
                                       uint64_t hash) {
  LADLE_ASSIGN_OR_RETURN(std::string content, ReadExactly(file, offset, bytes));
  if (Hash(content) == hash) return content;
  return Damage(absl::StrCat("checksum mismatch in bytes ", offset, " to ", offset + bytes));
}

// The blocks that hold a row's details: the first, and the one after the last.
std::pair<uint64_t, uint64_t> BlocksOf(int64_t row, size_t row_bytes, uint64_t block_bytes) {
  return {row * row_bytes / block_bytes, ((row + 1) * row_bytes - 1) / block_bytes + 1};
}

}  // namespace

absl::StatusOr<std::string> ReadExactly(const File& file, uint64_t offset, size_t bytes) {
  std::string content(bytes, '\0');
  const auto read = [&](size_t start, size_t wanted) -> absl::Status {
    LADLE_ASSIGN_OR_RETURN(const size_t count,
                           file.ReadAt(offset + start, {&content[start], wanted}));
    return count < wanted ? Damage("it is cut off") : absl::OkStatus();
  };
  if (bytes <= kBlockBytes) {
    LADLE_RETURN_IF_ERROR(read(0, bytes));
    return content;
  }
  // The top labels of a large pool are gigabytes, for which one request at a time takes minutes.
  constexpr int64_t kBlocksAtOnce = 8;
  const auto bytes_of = [&](int64_t i) { return std::min(kBlockBytes, bytes - i * kBlockBytes); };
  const auto blocks = static_cast<int64_t>((bytes + kBlockBytes - 1) / kBlockBytes);
  Lookahead ahead(blocks, kBlocksAtOnce,
                  [&](int64_t i) { file.Prefetch(offset + i * kBlockBytes, bytes_of(i)); });
  for (int64_t i = 0; i < blocks; ++i) {
    const ReadScope scope = ahead.For(i);
    LADLE_RETURN_IF_ERROR(read(i * kBlockBytes, bytes_of(i)));
  }
  return content;
}

absl::StatusOr<VersionSummary> VersionSummary::Read(const File& file) {
  Trailer trailer;
  if (file.size() < sizeof trailer) return Damage("it is cut off");
  const uint64_t end = file.size() - sizeof trailer;
  LADLE_ASSIGN_OR_RETURN(const std::string last, ReadExactly(file, end, sizeof trailer));
  last.copy(reinterpret_cast<char*>(&trailer), sizeof trailer);
  if (trailer.magic != Trailer().magic || trailer.header_bytes > std::min(end, kMaxHeaderBytes)) {
    return Damage("it is cut off, or is not a label version");
  }
  const uint64_t start = end - trailer.header_bytes;
  LADLE_ASSIGN_OR_RETURN(const std::string header,
                         ReadHashed(file, start, trailer.header_bytes, trailer.header_hash));
  VersionSummary summary = {{}, trailer.header_hash};
  if (!summary.header.ParseFromString(header)) return Damage("its header is malformed");
  if (summary.header.format() > kFormat) {
    return absl::FailedPreconditionError(absl::StrCat("it has format ", summary.header.format(),
                                                      ", which needs a newer release of Ladle"));
  }
  if (!IsPossible(summary.header, start)) return Damage("its header is malformed");
  if (Sections(summary.header).end != start) return Damage("its size is not what its header says");
  return summary;
}

NumberedClasses LabeledData::Classes() const {
  if (dataset == nullptr) return {};
  return NumberInOrder(dataset->schema.class_names, dataset->spec.label_offset());
}

absl::Status CheckKeepNumbers(const NumberedClasses& classes, const v1::ClassNumbering& written) {
  if (classes.empty() || KeepNumbers(classes, written)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("it keeps the numbers of the ", written.num_classes(),
                   " classes that it was written with, and today's ", classes.size(),
                   " do not start with those; keep the old ones first, with their names, order and "
                   "label_offset (classes_from can list them), or write a new version with a "
                   "teacher that has the new numbers"));
}

v1::ClassNumbering VersionSummary::numbering() const {
  v1::ClassNumbering numbering;
  numbering.set_num_classes(header.num_named_classes());
  numbering.set_names_hash(absl::StripPrefix(header.class_names_hash(), kLentMark));
  return numbering;
}

bool VersionSummary::Describes(const LabeledData& data) const {
  if (header.num_records() != data.num_records || header.records_hash() != data.records_hash) {
    return false;
  }
  if (!has_identities() || data.identities->native_kind() != Header::DIGEST_KIND_SIZE_AND_CRC32C) {
    return true;
  }
  // Parquet's hash only samples the images, so it can miss two that have changed places.
  const std::vector<ShardMark> shards = data.identities->shards();
  return shards.empty() || Hash(BytesOfItems(shards)) == header.shards().hash();
}

absl::Status VersionSummary::OtherData(const LabeledData& data) const {
  return absl::FailedPreconditionError(
      absl::StrCat("it was written for other data: ", header.num_records(), " records with hash ",
                   HashAsText(header.records_hash()), ", where the dataset has ", data.num_records,
                   " with hash ", HashAsText(data.records_hash)));
}

absl::StatusOr<VersionFile> VersionFile::Open(const std::shared_ptr<const File>& file) {
  LADLE_ASSIGN_OR_RETURN(VersionSummary summary, At(file->path(), VersionSummary::Read(*file)));
  return VersionFile(file, std::move(summary));
}

absl::Status VersionFile::Damaged(std::string_view what) const {
  return At(file_->path(), Damage(what));
}

absl::StatusOr<std::string> VersionFile::ReadSection(uint64_t start, uint64_t end,
                                                     uint64_t hash) const {
  return At(file_->path(), ReadHashed(*file_, start, end - start, hash));
}

absl::StatusOr<TopLabels> VersionFile::ReadTopLabels() const {
  const Header& header = summary_.header;
  if (header.identities_of() != 0) return Damaged("it has only identities");
  const Sections sections(header);
  TopLabels labels = {summary_.format().pair(), ""};
  LADLE_ASSIGN_OR_RETURN(
      labels.bytes, ReadSection(sections.top_labels, sections.checksums, header.top_labels_hash()));
  for (int64_t row = 0; row < labels.size(); ++row) {
    const auto [label, confidence] = labels[row];
    if (label < -1 || label >= header.num_classes() || !(confidence >= 0 && confidence <= 2)) {
      return Damaged(absl::StrCat("the label of row ", row, " is impossible"));
    }
  }
  return labels;
}

absl::StatusOr<std::vector<RecordRun>> VersionFile::ReadRuns() const {
  const Header& header = summary_.header;
  if (!summary_.has_identities()) return std::vector{RecordRun{0, header.num_records()}};
  const Sections sections(header);
  LADLE_ASSIGN_OR_RETURN(const std::string encoded,
                         ReadSection(sections.runs, sections.identities, header.runs().hash()));
  google::protobuf::io::CodedInputStream numbers(
      reinterpret_cast<const uint8_t*>(encoded.data()),
      static_cast<int>(std::min<size_t>(encoded.size(), INT32_MAX)));
  std::vector<RecordRun> runs;
  int64_t rows = 0;
  for (int64_t end = 0; rows < header.num_scored(); end = runs.back().end()) {
    uint32_t gap = 0;
    uint32_t count = 0;
    if (!numbers.ReadVarint32(&gap) || !numbers.ReadVarint32(&count) || count == 0 ||
        end + gap + count > header.num_records()) {
      break;
    }
    runs.push_back({end + gap, count});
    rows += count;
  }
  if (rows != header.num_scored()) return Damaged("its runs of records are impossible");
  return runs;
}

absl::StatusOr<PastRecords> VersionFile::ReadPastRecords() const {
  const Header& header = summary_.header;
  const Sections sections(header);
  LADLE_ASSIGN_OR_RETURN(std::vector<RecordRun> runs, ReadRuns());
  LADLE_ASSIGN_OR_RETURN(const std::string stored,
                         ReadSection(sections.shards, sections.end, header.shards().hash()));
  std::string_view rest = stored;
  std::vector<ShardMark> shards = TakeItems<ShardMark>(rest);
  for (int64_t left = header.num_records(); const ShardMark& shard : shards) {
    if (shard.records <= 0 || shard.records > left) return Damaged("its shards are impossible");
    left -= shard.records;
  }
  const auto read_identities = [this, sections] {
    return ReadSection(sections.identities, sections.shards, summary_.header.identities().hash());
  };
  return PastRecords{header.digest_kind(), std::move(runs), std::move(shards), read_identities};
}

absl::Status VersionFile::LoadChecksums() {
  const Sections sections(summary_.header);
  LADLE_ASSIGN_OR_RETURN(
      checksums_, ReadSection(sections.checksums, sections.runs, summary_.header.checksums_hash()));
  if (summary_.format().is_variable()) {
    bool is_possible = BlockStart(sections.blocks) == sections.detail_bytes();
    // One that ends before it starts is too long as well, since lengths have no sign.
    for (int64_t row = 0; row < summary_.header.num_scored(); ++row) {
      is_possible &= OpaqueBytes(row) <= kMaxOpaqueRowBytes;
    }
    if (!is_possible) return Damaged("the lengths of its rows are impossible");
  }
  if (sections.blocks == 0 || sections.detail_bytes() > kMaxBytesCheckedOnLoading) {
    return absl::OkStatus();
  }
  const uint64_t stride =
      kBytesCheckedAtATime / (sections.detail_bytes() / sections.blocks + 1) + 1;
  for (uint64_t first = 0; first < sections.blocks; first += stride) {
    LADLE_RETURN_IF_ERROR(ReadBlocks(first, std::min(first + stride, sections.blocks)).status());
  }
  return absl::OkStatus();
}

uint64_t VersionFile::BlockStart(uint64_t block) const {
  if (summary_.header.kind() == v1::LABEL_KIND_CLASSES) {
    const Sections sections(summary_.header);
    return std::min(block * sections.block_bytes, sections.detail_bytes());
  }
  uint64_t start = 0;
  if (block > 0) {
    std::memcpy(&start, &checksums_[(block - 1) * kRowEntryBytes + kRowHashBytes], sizeof start);
  }
  return start;
}

bool VersionFile::HasChecksum(uint64_t block, std::string_view details) const {
  const uint64_t hash = Hash(details);
  const bool is_row = summary_.header.kind() != v1::LABEL_KIND_CLASSES;
  return std::memcmp(&checksums_[block * (is_row ? kRowEntryBytes : sizeof hash)], &hash,
                     is_row ? kRowHashBytes : sizeof hash) == 0;
}

absl::StatusOr<std::string> VersionFile::ReadBlocks(uint64_t first, uint64_t end) const {
  const uint64_t start = BlockStart(first);
  const uint64_t stop = BlockStart(end);
  LADLE_ASSIGN_OR_RETURN(std::string details,
                         At(file_->path(), ReadExactly(*file_, start, stop - start)));
  for (uint64_t block = first; block < end; ++block) {
    const uint64_t offset = BlockStart(block);
    const size_t bytes = BlockStart(block + 1) - offset;
    if (!HasChecksum(block, std::string_view(details).substr(offset - start, bytes))) {
      return Damaged(absl::StrCat("checksum mismatch in the block at byte ", offset));
    }
  }
  return details;
}

absl::StatusOr<Prediction> VersionFile::Read(int64_t row, TopLabel top) const {
  const RowFormat format = summary_.format();
  const size_t row_bytes = format.detail_bytes();
  if (row_bytes == 0) return format.Decode(top, "");
  const uint64_t block_bytes = Sections(summary_.header).block_bytes;
  const auto [first, end] = BlocksOf(row, row_bytes, block_bytes);
  // Whoever reads rows in order wants one block many times, so a thread keeps its last. Blocks are
  // known by their checksums, which makes that safe across files.
  thread_local std::string checksums;
  thread_local std::string details;
  const std::string_view wanted =
      std::string_view(checksums_)
          .substr(first * sizeof(uint64_t), (end - first) * sizeof(uint64_t));
  if (wanted != checksums) {
    LADLE_ASSIGN_OR_RETURN(details, ReadBlocks(first, end));
    checksums = wanted;
  }
  Prediction prediction =
      format.Decode(top, std::string_view(details).substr(row * row_bytes - first * block_bytes));
  if (std::ranges::all_of(prediction.classes,
                          [&](int label) { return label >= 0 && label < format.num_classes; })) {
    return prediction;
  }
  return Damaged(absl::StrCat("a class of row ", row, " is impossible"));
}

void VersionFile::Prefetch(int64_t row) const {
  const Sections sections(summary_.header);
  if (sections.blocks == 0) return;
  const RowFormat format = summary_.format();
  const auto [first, end] = format.is_variable()
                                ? std::pair<uint64_t, uint64_t>(row, row + 1)
                                : BlocksOf(row, format.detail_bytes(), sections.block_bytes);
  PrefetchDetails(0, BlockStart(first), BlockStart(end) - BlockStart(first));
}

absl::StatusOr<std::string> VersionFile::ReadDetails(int64_t row, size_t offset,
                                                     size_t bytes) const {
  return At(file_->path(),
            ReadExactly(*file_, row * summary_.format().detail_bytes() + offset, bytes));
}

void VersionFile::PrefetchDetails(int64_t row, size_t offset, size_t bytes) const {
  ReadPlan::AddWithin(file_->size(), [&] {
    file_->Prefetch(row * summary_.format().detail_bytes() + offset, bytes);
  });
}

}  // namespace ladle
