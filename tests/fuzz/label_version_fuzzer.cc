// libFuzzer's entry point for label versions. The input's first bytes choose a format and the rest
// are rows, so that the file has sound checksums around content that makes no sense. Other first
// bytes damage the file, forge its runs, shards and rows' ends, and decide what has become of the
// records.

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/labels/box_row.h"
#include "core/labels/label_version.h"
#include "core/labels/selection.h"
#include "core/labels/version_layout.h"
#include "core/targets/soft_targets.h"
#include "tests/support/listed_identities.h"

namespace ladle {
namespace {

enum Choice { kClasses, kTopK, kDamageAt, kDamage, kPerClass, kFlags, kGrowth, kForgery, kRows };

void UseAll(const LabelVersion& version, const v1::Labels& rules) {
  const absl::StatusOr<Selection> selection =
      Selection::Make(version.top_labels(), rules, version.num_classes());
  std::vector<float> target(version.num_classes());
  for (int64_t slot = 0; selection.ok() && slot < selection->num_slots(); ++slot) {
    if (version.format().is_variable()) {
      BoxRow::Read(version, selection->RecordAt(slot)).IgnoreError();
    }
    const absl::StatusOr<Prediction> prediction = version.Read(selection->RecordAt(slot));
    if (prediction.ok()) WriteSoftTarget(*prediction, {}, target);
  }
}

// Names, images and shards all repeat, and some are missing.
LabeledData DataOf(int64_t count, uint64_t seed) {
  std::vector<Identity> identities(count);
  for (int64_t i = 0; i < count; ++i) identities[i] = {(i + seed) % 5, (i + seed / 2) % 23};
  std::vector<ShardMark> shards;
  for (int64_t first = 0; first < count; first += 3) {
    shards.push_back({(first + seed) % 7, std::min<int64_t>(3, count - first)});
  }
  return {count, seed, std::make_shared<ListedIdentities>(identities, shards)};
}

// Puts `bytes` at the start of the runs (0), the shards (1) or the checksums, and mends the hashes.
void Forge(std::string_view bytes, int section, v1::LabelFileHeader header, std::string& content) {
  const version_layout::Sections sections(header);
  const auto forge = [&](uint64_t start, uint64_t end) {
    bytes.copy(&content[start], end - start);
    return Hash(std::string_view(content).substr(start, end - start));
  };
  if (section == 0) header.mutable_runs()->set_hash(forge(sections.runs, sections.identities));
  if (section == 1) header.mutable_shards()->set_hash(forge(sections.shards, sections.end));
  if (section == 2) header.set_checksums_hash(forge(sections.checksums, sections.runs));
  const std::string forged = header.SerializeAsString();
  content.resize(sections.end);
  absl::StrAppend(&content, forged,
                  version_layout::BytesOf(version_layout::Trailer{forged.size(), Hash(forged)}));
}

// A row of boxes for each record, with as many of them as the record's number.
absl::Status AddBoxRows(std::string_view bytes, const RowFormat& format, int64_t count,
                        VersionWriter& writer) {
  for (int64_t record = 0; record < count && !bytes.empty(); ++record) {
    const std::string empty = BoxRow{.height = 100, .width = 100}.Encode().bytes;
    const size_t length = std::min(bytes.size(), format.bytes() + record * sizeof(ScoredBox));
    std::string row(bytes.substr(0, length));
    row.resize(std::max(length, format.bytes()));
    LADLE_RETURN_IF_ERROR(writer.AddRow(record, row.insert(format.bytes(), empty)));
    bytes.remove_prefix(length);
  }
  return absl::OkStatus();
}

absl::Status Try(const uint8_t* data, size_t size) {
  RowFormat format = {data[kClasses] % 16 + 1, data[kTopK] % (data[kClasses] % 16 + 2)};
  if ((data[kFlags] & 8) != 0) {
    format = {.num_classes = format.num_classes, .kind = v1::LABEL_KIND_BOXES};
  }
  std::string_view rows(reinterpret_cast<const char*>(data + kRows), size - kRows);
  rows.remove_suffix(rows.size() % format.bytes());
  const auto count = static_cast<int64_t>(rows.size() / format.bytes());
  std::string content;
  const auto keep = [&](std::string_view bytes) {
    content += bytes;
    return absl::OkStatus();
  };
  VersionWriter writer(DataOf(count, 0), format, false, keep);
  writer.header().set_is_corrections((data[kFlags] & 2) != 0);
  LADLE_RETURN_IF_ERROR(format.is_variable() ? AddBoxRows(rows, format, count, writer)
                                             : writer.Add(rows));
  LADLE_RETURN_IF_ERROR(writer.Finish());
  if (data[kForgery] % 4 < 3) {
    Forge(rows.substr(0, data[kForgery] / 4), data[kForgery] % 4, writer.header(), content);
  }
  const size_t damaged = content.size() - 1 - data[kDamageAt] * size_t{3} % content.size();
  content[damaged] ^= data[kDamage];

  const Folder folder(absl::StrCat("ladle-fuzz-", getpid()), std::filesystem::temp_directory_path(),
                      {});
  LADLE_RETURN_IF_ERROR(folder.Create("v", [&](Folder::Append append) { return append(content); }));
  LADLE_ASSIGN_OR_RETURN(const auto stored, folder.Open("v"));
  std::filesystem::remove_all(folder.path());
  LADLE_ASSIGN_OR_RETURN(VersionFile file, VersionFile::Open(stored));
  v1::Labels rules;
  rules.set_per_class(data[kPerClass] % 8 + 1);
  rules.set_balance((data[kFlags] & 1) != 0);
  const std::vector<VersionLayer> layers((data[kFlags] & 4) != 0 ? 2 : 1, {file});
  const auto version = LabelVersion::Load(layers, file.summary(), 0,
                                          DataOf(count + data[kGrowth] % 4, data[kGrowth]));
  if (version.ok()) UseAll(**version, rules);

  // A version reads only the sections that it needs, so here all of them are read.
  LADLE_RETURN_IF_ERROR(file.ReadTopLabels().status());
  LADLE_RETURN_IF_ERROR(file.LoadChecksums());
  LADLE_ASSIGN_OR_RETURN(const PastRecords past, file.ReadPastRecords());
  LADLE_RETURN_IF_ERROR(past.read_identities().status());
  if (data[kDamage] != 0) std::abort();  // The damage went unnoticed.
  return absl::OkStatus();
}

}  // namespace
}  // namespace ladle

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size >= ladle::kRows) ladle::Try(data, size).IgnoreError();
  return 0;
}
