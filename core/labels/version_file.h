// The file of a published label version. docs/internals/files.md gives its layout. It counts
// *rows*: the records that it has something for, in the order that they had when it was written.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/labels/numbering_hash.h"
#include "core/labels/record_match.h"
#include "core/labels/row_format.h"
#include "core/labels/top_labels.h"
#include "core/storage/folder.h"
#include "ladle/v1/label_file.pb.h"

namespace ladle {

// The records that a version describes.
struct LabeledData {
  int64_t num_records = 0;
  uint64_t records_hash = 0;
  std::shared_ptr<const RecordIdentities> identities;
  std::shared_ptr<const Dataset> dataset = nullptr;

  // The dataset's own, after `label_offset`. Empty unless it names them.
  NumberedClasses Classes() const;
};

// A version holds bare numbers, so it means other classes once those of its teacher are renumbered.
// Fails with FAILED_PRECONDITION if that may have happened. Without names nothing can be told.
absl::Status CheckKeepNumbers(const NumberedClasses& classes, const v1::ClassNumbering& written);

// What the end of a version's file says, verified.
struct VersionSummary {
  static absl::StatusOr<VersionSummary> Read(const File& file);

  v1::LabelFileHeader header;
  // Covers the whole content, since the header holds the hashes of the rest and of the base.
  uint64_t hash = 0;

  RowFormat format() const { return RowFormat::Of(header); }
  // Empty if the classes had no names when the version was written.
  v1::ClassNumbering numbering() const;
  bool has_identities() const { return header.format() >= 2; }
  // Whether `data` has the very records that it was written for, in their order.
  bool Describes(const LabeledData& data) const;
  // The FAILED_PRECONDITION for a version that cannot be used with `data`.
  absl::Status OtherData(const LabeledData& data) const;
};

// Reads the sections of one file. Errors name it. Thread-safe.
class VersionFile {
 public:
  VersionFile(std::shared_ptr<const File> file, VersionSummary summary)
      : file_(std::move(file)), summary_(std::move(summary)) {}
  static absl::StatusOr<VersionFile> Open(const std::shared_ptr<const File>& file);

  const File& file() const { return *file_; }
  const VersionSummary& summary() const { return summary_; }

  // By row.
  absl::StatusOr<TopLabels> ReadTopLabels() const;
  // The records that are its rows, by the numbers that they had.
  absl::StatusOr<std::vector<RecordRun>> ReadRuns() const;
  // The result reads from this object. It must have identities.
  absl::StatusOr<PastRecords> ReadPastRecords() const;

  // Call before Read(), and before the object is shared. Verifies the details too if they are
  // small.
  absl::Status LoadChecksums();
  absl::StatusOr<Prediction> Read(int64_t row, TopLabel top) const;
  // These two take the place of that for variable rows.
  absl::StatusOr<std::string> ReadOpaque(int64_t row) const { return ReadBlocks(row, row + 1); }
  size_t OpaqueBytes(int64_t row) const { return BlockStart(row + 1) - BlockStart(row); }
  void Prefetch(int64_t row) const;
  // Some of a row's details, unverified.
  absl::StatusOr<std::string> ReadDetails(int64_t row, size_t offset, size_t bytes) const;
  void PrefetchDetails(int64_t row, size_t offset, size_t bytes) const;

 private:
  absl::StatusOr<std::string> ReadSection(uint64_t start, uint64_t end, uint64_t hash) const;
  // The one after the last starts where the details end.
  uint64_t BlockStart(uint64_t block) const;
  bool HasChecksum(uint64_t block, std::string_view details) const;
  // The verified details of the blocks from `first` up to `end`.
  absl::StatusOr<std::string> ReadBlocks(uint64_t first, uint64_t end) const;
  absl::Status Damaged(std::string_view what) const;

  std::shared_ptr<const File> file_;
  VersionSummary summary_;
  std::string checksums_;
};

// Writes a version's file from its rows, in the order of the records.
class VersionWriter {
 public:
  VersionWriter(LabeledData data, const RowFormat& format, bool imported, Folder::Append append,
                const v1::ClassNumbering& numbering = {});

  // Writes the file that gives a version of format 1 the identities of `data`, which it describes.
  static absl::Status WriteIdentities(const LabeledData& data, const VersionSummary& version,
                                      Folder::Append append);

  // For what the version says about itself besides its format, such as its base.
  v1::LabelFileHeader& header() { return header_; }

  // The rows of the next records. Those without a top label are unscored, and take no room. It
  // is not for variable rows.
  absl::Status Add(std::string_view rows);
  // Keeps this row whatever it holds. The record must come after all that were added.
  absl::Status AddRow(int64_t record, std::string_view row);
  // Finds the identities of the records that have rows, for which it may have to read them.
  absl::Status Finish();

 private:
  void Keep(int64_t record, std::string_view row);
  // Sends on the whole blocks among the waiting details, and at the end the rest too.
  absl::Status WriteBlocks(bool is_end);
  absl::Status WriteSection(std::string_view content, v1::LabelFileHeader::Section& section);

  const LabeledData data_;
  const RowFormat format_;
  const Folder::Append append_;
  v1::LabelFileHeader header_;
  int64_t next_record_ = 0;
  std::vector<RecordRun> runs_;
  std::string details_;
  std::string top_labels_;
  std::string checksums_;
};

// Fails unless the file has all of those bytes. Errors do not name the file.
absl::StatusOr<std::string> ReadExactly(const File& file, uint64_t offset, size_t bytes);

}  // namespace ladle
