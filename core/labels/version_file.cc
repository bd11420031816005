#include "core/labels/version_file.h"

#include <algorithm>
#include <cstring>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/data/dataset.h"
#include "core/storage/cache/read_plan.h"

namespace ladle {
namespace {

constexpr int kFormat = 1;
constexpr size_t kDetailBlockBytes = 4096;
constexpr size_t kMaxHeaderBytes = 1 << 16;
// Details up to this size are checked on loading too, so that damage shows before training does.
constexpr size_t kMaxBytesCheckedOnLoading = 256 << 20;
constexpr size_t kBytesCheckedAtATime = 8 << 20;

struct Trailer {
  uint64_t header_bytes = 0;
  uint64_t header_hash = 0;
  std::array<char, 8> magic = {'L', 'A', 'D', 'L', 'E', 'L', 'B', 'L'};
};

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// The sizes of the file's sections, which lie in this order.
struct Sections {
  explicit Sections(const v1::LabelFileHeader& header) {
    const RowFormat format = {header.num_classes(), header.top_k()};
    block_bytes = header.block_records() * format.detail_bytes();
    details = header.num_records() * format.detail_bytes();
    blocks = details == 0 ? 0 : (details + block_bytes - 1) / block_bytes;
    top_labels = header.num_records() * format.pair().bytes();
    checksums = blocks * sizeof(uint64_t);
  }

  uint64_t details, top_labels, checksums;
  uint64_t block_bytes, blocks;
};

absl::Status Damaged(std::string_view what) {
  return absl::DataLossError(absl::StrCat("the file is damaged: ", what));
}

bool IsPossible(const v1::LabelFileHeader& header) {
  return header.num_records() > 0 && header.num_records() <= UINT32_MAX &&
         header.num_classes() > 0 && header.num_classes() <= kMaxClasses && header.top_k() >= 0 &&
         header.top_k() <= header.num_classes() && header.block_records() > 0;
}

absl::StatusOr<std::string> ReadHashed(const File& file, uint64_t offset, size_t bytes,
                                       uint64_t hash) {
  LADLE_ASSIGN_OR_RETURN(std::string content, ReadExactly(file, offset, bytes));
  if (Hash(content) == hash) return content;
  return Damaged(absl::StrCat("checksum mismatch in bytes ", offset, " to ", offset + bytes));
}

}  // namespace

absl::StatusOr<std::string> ReadExactly(const File& file, uint64_t offset, size_t bytes) {
  std::string content(bytes, '\0');
  const auto read = [&](size_t start, size_t wanted) -> absl::Status {
    LADLE_ASSIGN_OR_RETURN(const size_t count,
                           file.ReadAt(offset + start, {&content[start], wanted}));
    return count < wanted ? Damaged("it is cut off") : absl::OkStatus();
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
  if (file.size() < sizeof trailer) return Damaged("it is cut off");
  const uint64_t end = file.size() - sizeof trailer;
  LADLE_ASSIGN_OR_RETURN(const std::string last, ReadExactly(file, end, sizeof trailer));
  last.copy(reinterpret_cast<char*>(&trailer), sizeof trailer);
  if (trailer.magic != Trailer().magic || trailer.header_bytes > std::min(end, kMaxHeaderBytes)) {
    return Damaged("it is cut off, or is not a label version");
  }
  const uint64_t start = end - trailer.header_bytes;
  LADLE_ASSIGN_OR_RETURN(const std::string header,
                         ReadHashed(file, start, trailer.header_bytes, trailer.header_hash));
  VersionSummary summary = {{}, trailer.header_hash};
  if (!summary.header.ParseFromString(header)) return Damaged("its header is malformed");
  if (summary.header.format() > kFormat) {
    return absl::FailedPreconditionError(absl::StrCat("it has format ", summary.header.format(),
                                                      ", which needs a newer release of Ladle"));
  }
  if (!IsPossible(summary.header)) return Damaged("its header is malformed");
  const Sections sections(summary.header);
  if (sections.details + sections.top_labels + sections.checksums != start) {
    return Damaged("its size is not what its header says");
  }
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
  numbering.set_names_hash(header.class_names_hash());
  return numbering;
}

absl::Status VersionSummary::CheckDescribes(const LabeledData& data) const {
  // This comes first, since renumbering a tree's classes also changes the hash of its records.
  if (header.num_records() == data.num_records) {
    LADLE_RETURN_IF_ERROR(CheckKeepNumbers(data.Classes(), numbering()));
  }
  if (header.num_records() == data.num_records && header.records_hash() == data.records_hash) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      absl::StrCat("it was written for other data: ", header.num_records(), " records with hash ",
                   HashAsText(header.records_hash()), ", where the dataset has ", data.num_records,
                   " with hash ", HashAsText(data.records_hash)));
}

LabelVersion::LabelVersion(std::shared_ptr<const File> file, VersionSummary summary)
    : file_(std::move(file)),
      summary_(std::move(summary)),
      top_labels_{summary_.format().pair(), ""} {}

absl::StatusOr<std::shared_ptr<const LabelVersion>> LabelVersion::Load(
    const std::shared_ptr<const File>& file, VersionSummary summary) {
  std::shared_ptr<LabelVersion> version(new LabelVersion(file, std::move(summary)));
  const v1::LabelFileHeader& header = version->summary_.header;
  const Sections sections(header);
  LADLE_ASSIGN_OR_RETURN(
      version->top_labels_.bytes,
      ReadHashed(*file, sections.details, sections.top_labels, header.top_labels_hash()));
  LADLE_ASSIGN_OR_RETURN(version->checksums_,
                         ReadHashed(*file, sections.details + sections.top_labels,
                                    sections.checksums, header.checksums_hash()));
  for (int64_t record = 0; record < header.num_records(); ++record) {
    const auto [label, confidence] = version->top_labels_[record];
    if (label < -1 || label >= header.num_classes() || !(confidence >= 0 && confidence <= 2)) {
      return Damaged(absl::StrCat("the label of record ", record, " is impossible"));
    }
  }
  if (sections.details == 0 || sections.details > kMaxBytesCheckedOnLoading) return version;
  const uint64_t stride = kBytesCheckedAtATime / sections.block_bytes + 1;
  for (uint64_t first = 0; first < sections.blocks; first += stride) {
    LADLE_RETURN_IF_ERROR(
        version->ReadBlocks(first, std::min(first + stride, sections.blocks)).status());
  }
  return version;
}

absl::StatusOr<std::string> LabelVersion::ReadBlocks(int64_t first, int64_t end) const {
  const Sections sections(summary_.header);
  const uint64_t start = first * sections.block_bytes;
  const uint64_t stop = std::min(end * sections.block_bytes, sections.details);
  LADLE_ASSIGN_OR_RETURN(std::string details, ReadExactly(*file_, start, stop - start));
  for (int64_t block = first; block < end; ++block) {
    const uint64_t offset = block * sections.block_bytes;
    const uint64_t hash =
        Hash(std::string_view(details).substr(offset - start, sections.block_bytes));
    if (checksums_.compare(block * sizeof hash, sizeof hash, BytesOf(hash)) != 0) {
      return Damaged(absl::StrCat("checksum mismatch in the block at byte ", offset));
    }
  }
  return details;
}

absl::StatusOr<Prediction> LabelVersion::Read(int64_t record) const {
  const RowFormat format = summary_.format();
  if (format.detail_bytes() == 0) return format.Decode(top_labels_[record], "");
  const auto [block, place] = std::div(record, int64_t{summary_.header.block_records()});
  LADLE_ASSIGN_OR_RETURN(const std::string details,
                         At(file_->path(), ReadBlocks(block, block + 1)));
  Prediction prediction = format.Decode(
      top_labels_[record], std::string_view(details).substr(place * format.detail_bytes()));
  if (std::ranges::all_of(prediction.classes,
                          [&](int label) { return label >= 0 && label < format.num_classes; })) {
    return prediction;
  }
  return At(file_->path(), Damaged(absl::StrCat("a class of record ", record, " is impossible")));
}

void LabelVersion::Prefetch(int64_t record) const {
  const Sections sections(summary_.header);
  if (sections.details == 0) return;
  const uint64_t start = record / summary_.header.block_records() * sections.block_bytes;
  ReadPlan::AddWithin(file_->size(), [&] {
    file_->Prefetch(start, std::min(sections.block_bytes, sections.details - start));
  });
}

VersionWriter::VersionWriter(const LabeledData& data, const RowFormat& format, bool imported,
                             Folder::Append append, const v1::ClassNumbering& numbering)
    : format_(format), append_(append) {
  header_.set_format(kFormat);
  header_.set_num_records(data.num_records);
  header_.set_records_hash(data.records_hash);
  header_.set_num_classes(format.num_classes);
  header_.set_top_k(format.top_k);
  header_.set_block_records(kDetailBlockBytes /
                            std::clamp<size_t>(format.detail_bytes(), 1, kDetailBlockBytes));
  header_.set_imported(imported);
  header_.set_num_named_classes(numbering.num_classes());
  header_.set_class_names_hash(numbering.names_hash());
  top_labels_.reserve(Sections(header_).top_labels);
}

absl::Status VersionWriter::Add(std::string_view rows) {
  const PairFormat pair = format_.pair();
  for (; !rows.empty(); rows.remove_prefix(format_.bytes())) {
    if (pair.Load(&rows.front()).label >= 0) header_.set_num_scored(header_.num_scored() + 1);
    top_labels_ += rows.substr(0, pair.bytes());
    details_ += rows.substr(pair.bytes(), format_.detail_bytes());
  }
  if (details_.empty()) return absl::OkStatus();
  return WriteBlocks(details_.size() - details_.size() % Sections(header_).block_bytes);
}

absl::Status VersionWriter::WriteBlocks(size_t bytes) {
  const std::string_view blocks = std::string_view(details_).substr(0, bytes);
  const size_t block_bytes = Sections(header_).block_bytes;
  for (size_t start = 0; start < bytes; start += block_bytes) {
    checksums_ += BytesOf(Hash(blocks.substr(start, block_bytes)));
  }
  LADLE_RETURN_IF_ERROR(append_(blocks));
  details_.erase(0, bytes);
  return absl::OkStatus();
}

absl::Status VersionWriter::Finish() {
  LADLE_RETURN_IF_ERROR(WriteBlocks(details_.size()));
  header_.set_top_labels_hash(Hash(top_labels_));
  header_.set_checksums_hash(Hash(checksums_));
  const std::string header = header_.SerializeAsString();
  LADLE_RETURN_IF_ERROR(append_(top_labels_));
  LADLE_RETURN_IF_ERROR(append_(checksums_));
  return append_(absl::StrCat(header, BytesOf(Trailer{header.size(), Hash(header)})));
}

}  // namespace ladle
