#include <google/protobuf/io/coded_stream.h>

#include <algorithm>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/data/record_entry.h"
#include "core/labels/version_file.h"
#include "core/labels/version_layout.h"

namespace ladle {
namespace {

using version_layout::BytesOf;

constexpr size_t kDetailBlockBytes = 4096;

// For each run, the records between it and the one before, and then its own, as varints.
std::string EncodeRuns(const std::vector<RecordRun>& runs) {
  std::string encoded;
  for (int64_t end = 0; const RecordRun& run : runs) {
    for (const int64_t number : {run.first - std::exchange(end, run.end()), run.count}) {
      std::array<uint8_t, 5> varint = {};
      encoded.append(varint.data(), google::protobuf::io::CodedOutputStream::WriteVarint32ToArray(
                                        number, varint.data()));
    }
  }
  return encoded;
}

}  // namespace

VersionWriter::VersionWriter(LabeledData data, const RowFormat& format, bool imported,
                             Folder::Append append, const v1::ClassNumbering& numbering)
    : data_(std::move(data)), format_(format), append_(append) {
  header_.set_format(version_layout::kFormat);
  header_.set_num_records(data_.num_records);
  header_.set_records_hash(data_.records_hash);
  format.StoreIn(header_);
  // With whole rows in each block, reading one row costs one block.
  const size_t row_bytes = std::max<size_t>(format.detail_bytes(), 1);
  header_.set_block_bytes(std::max<size_t>(kDetailBlockBytes / row_bytes, 1) * row_bytes);
  header_.set_imported(imported);
  header_.set_num_named_classes(numbering.num_classes());
  header_.set_class_names_hash(numbering.names_hash());
  header_.set_digest_kind(format.num_augmentations > 0 ? v1::LabelFileHeader::DIGEST_KIND_INDEXED
                                                       : data_.identities->native_kind());
}

absl::Status VersionWriter::WriteIdentities(const LabeledData& data, const VersionSummary& version,
                                            Folder::Append append) {
  VersionWriter writer(data, version.format(), /*imported=*/false, append);
  writer.header_.set_identities_of(version.hash);
  writer.header_.set_num_scored(data.num_records);
  writer.runs_ = {{0, data.num_records}};
  return writer.Finish();
}

void VersionWriter::Keep(int64_t record, std::string_view row) {
  if (runs_.empty() || runs_.back().end() != record) runs_.push_back({record, 0});
  ++runs_.back().count;
  header_.set_num_scored(header_.num_scored() + 1);
  top_labels_ += row.substr(0, format_.pair().bytes());
  const std::string_view details = row.substr(format_.pair().bytes());
  details_ += details;
  if (!format_.is_variable()) return;
  header_.set_variable_bytes(header_.variable_bytes() + std::ssize(details));
  checksums_ += BytesOf(static_cast<uint32_t>(Hash(details)));
  checksums_ += BytesOf(header_.variable_bytes());
}

absl::Status VersionWriter::Add(std::string_view rows) {
  const PairFormat pair = format_.pair();
  const size_t row_bytes = format_.bytes();
  for (; !rows.empty(); rows.remove_prefix(row_bytes), ++next_record_) {
    if (pair.Load(&rows.front()).label >= 0) Keep(next_record_, rows.substr(0, row_bytes));
  }
  return WriteBlocks(/*is_end=*/false);
}

absl::Status VersionWriter::AddRow(int64_t record, std::string_view row) {
  Keep(record, row);
  next_record_ = record + 1;
  return WriteBlocks(/*is_end=*/false);
}

absl::Status VersionWriter::WriteBlocks(bool is_end) {
  if (format_.is_variable()) {
    constexpr size_t kBytesAtATime = 1 << 20;
    if (details_.size() < (is_end ? 1 : kBytesAtATime)) return absl::OkStatus();
    return append_(std::exchange(details_, {}));
  }
  const size_t block_bytes = header_.block_bytes();
  const size_t bytes = details_.size() - (is_end ? 0 : details_.size() % block_bytes);
  if (bytes == 0) return absl::OkStatus();
  const std::string_view blocks = std::string_view(details_).substr(0, bytes);
  for (size_t start = 0; start < bytes; start += block_bytes) {
    checksums_ += BytesOf(Hash(blocks.substr(start, block_bytes)));
  }
  LADLE_RETURN_IF_ERROR(append_(blocks));
  details_.erase(0, bytes);
  return absl::OkStatus();
}

absl::Status VersionWriter::WriteSection(std::string_view content,
                                         v1::LabelFileHeader::Section& section) {
  section.set_bytes(std::ssize(content));
  section.set_hash(Hash(content));
  return append_(content);
}

absl::Status VersionWriter::Finish() {
  LADLE_RETURN_IF_ERROR(WriteBlocks(/*is_end=*/true));
  header_.set_top_labels_hash(Hash(top_labels_));
  header_.set_checksums_hash(Hash(checksums_));
  LADLE_RETURN_IF_ERROR(append_(std::exchange(top_labels_, {})));
  LADLE_RETURN_IF_ERROR(append_(checksums_));
  LADLE_RETURN_IF_ERROR(WriteSection(EncodeRuns(runs_), *header_.mutable_runs()));

  std::string identities;
  identities.reserve(header_.num_scored() * kStoredIdentityBytes);
  const auto store = [&](int64_t, const Identity& identity) { AppendStored(identity, identities); };
  LADLE_RETURN_IF_ERROR(data_.identities->Visit(header_.digest_kind(), runs_, store));
  LADLE_RETURN_IF_ERROR(WriteSection(identities, *header_.mutable_identities()));
  LADLE_RETURN_IF_ERROR(
      WriteSection(BytesOfItems(data_.identities->shards()), *header_.mutable_shards()));

  const std::string header = header_.SerializeAsString();
  return append_(
      absl::StrCat(header, BytesOf(version_layout::Trailer{header.size(), Hash(header)})));
}

}  // namespace ladle
