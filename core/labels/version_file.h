// The file of a published label version. docs/internals/files.md gives its layout.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/labels/numbering_hash.h"
#include "core/labels/row_format.h"
#include "core/labels/top_labels.h"
#include "core/storage/folder.h"
#include "ladle/v1/label_file.pb.h"

namespace ladle {

struct Dataset;

// The records that a version describes.
struct LabeledData {
  int64_t num_records = 0;
  uint64_t records_hash = 0;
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
  // Covers the whole content, since the header holds the hashes of the rest.
  uint64_t hash = 0;

  RowFormat format() const { return {header.num_classes(), header.top_k()}; }
  // Empty if the classes had no names when the version was written.
  v1::ClassNumbering numbering() const;
  absl::Status CheckDescribes(const LabeledData& data) const;
};

// A version with its top labels in memory. The details are read when asked for. Thread-safe.
class LabelVersion {
 public:
  static absl::StatusOr<std::shared_ptr<const LabelVersion>> Load(
      const std::shared_ptr<const File>& file, VersionSummary summary);

  const VersionSummary& summary() const { return summary_; }
  const TopLabels& top_labels() const { return top_labels_; }

  // The record must have been scored.
  absl::StatusOr<Prediction> Read(int64_t record) const;
  void Prefetch(int64_t record) const;

 private:
  LabelVersion(std::shared_ptr<const File> file, VersionSummary summary);

  // The verified details of the blocks from `first` up to `end`.
  absl::StatusOr<std::string> ReadBlocks(int64_t first, int64_t end) const;

  std::shared_ptr<const File> file_;
  VersionSummary summary_;
  TopLabels top_labels_;
  std::string checksums_;
};

// Writes a version's file from its rows, in the order of the records.
class VersionWriter {
 public:
  VersionWriter(const LabeledData& data, const RowFormat& format, bool imported,
                Folder::Append append, const v1::ClassNumbering& numbering = {});

  // The rows of the next records, with zeros for the unscored.
  absl::Status Add(std::string_view rows);
  // Call once every record has been added.
  absl::Status Finish();

 private:
  // Sends on the first `bytes` of the waiting details.
  absl::Status WriteBlocks(size_t bytes);

  const RowFormat format_;
  const Folder::Append append_;
  v1::LabelFileHeader header_;
  std::string details_;
  std::string top_labels_;
  std::string checksums_;
};

// Fails unless the file has all of those bytes. Errors do not name the file.
absl::StatusOr<std::string> ReadExactly(const File& file, uint64_t offset, size_t bytes);

}  // namespace ladle
