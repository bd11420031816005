#include "core/formats/webdataset/samples.h"

#include <crc32c/crc32c.h>

#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "core/base/status.h"
#include "core/data/shard_index.h"
#include "core/formats/webdataset/tar_parser.h"

namespace ladle {
namespace {

// A record looks its fields up one by one.
constexpr size_t kMaxMembers = 4096;

struct MemberName {
  std::string_view key;
  std::string_view field;
};

// Nothing for a file that belongs to no sample: one without a dot, a hidden one such as macOS adds
// for each file, or WebDataset's metadata under __NAME__.
std::optional<MemberName> ParseMemberName(std::string_view path) {
  const size_t name = path.rfind('/') + 1;
  const size_t dot = path.find('.', name);
  const std::string_view top = path.substr(0, path.find('/'));
  if (dot == std::string_view::npos || dot == name ||
      (top.starts_with("__") && top.ends_with("__"))) {
    return std::nullopt;
  }
  return MemberName{path.substr(0, dot), path.substr(dot + 1)};
}

uint32_t Extend(uint32_t crc, std::string_view bytes) {
  return crc32c::Extend(crc, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

// A sample becomes an entry only once another key, or the archive's end, shows that it is whole.
class SampleScanner final : public RecordScanner, private TarParser::Listener {
 public:
  std::string_view format() const override { return "webdataset1"; }
  bool IsStart(std::string_view start) const override { return StartsWithTarHeader(start); }

  absl::Status CheckStart(std::string_view start) const override {
    // A tar without members is all zeros.
    const bool is_empty = start.find_first_not_of('\0') == std::string_view::npos;
    // Too few bytes for a header are a shard that is cut off, if they have a name's padding.
    const bool is_cut =
        start.size() < TarParser::kHeaderBytes &&
        start.find(std::string_view("\0\0\0\0\0\0\0\0", 8)) != std::string_view::npos;
    if (is_empty || is_cut || StartsWithTarHeader(start)) return absl::OkStatus();
    return absl::DataLossError("no tar header, so probably not a WebDataset shard");
  }

  uint64_t wanted_offset() const override { return parser_.position(); }
  size_t wanted_bytes() const override { return 256 << 10; }

  absl::Status Feed(uint64_t offset, std::string_view bytes) override {
    return parser_.Feed(bytes.substr(wanted_offset() - offset));
  }
  absl::Status Finish(uint64_t /*shard_bytes*/) override { return parser_.Finish(); }

 private:
  absl::Status OnFile(const TarParser::File& file) override {
    EndMember();
    const std::optional<MemberName> name = ParseMemberName(file.name);
    if (!name) return absl::OkStatus();
    // ImageNet's download is such a tar, and reading it to its end would take many minutes.
    if (entries.empty() && !sample_ && name->field == "tar") {
      return Invalid("holds other tars, such as ", Quoted(file.name),
                     ", so it is no WebDataset; unpack it, and if those are classes, unpack each ",
                     "into a folder of its name");
    }
    if (name->key != key_) EndSample();
    if (!sample_) {
      sample_ = RecordEntry{.offset = file.start};
      key_ = name->key;
    }
    const uint64_t length = file.offset + file.bytes - sample_->offset;
    if (length > kMaxRecordBytes) {
      return BadRecord(absl::StrCat("with ", Quoted(file.name), " the sample has ", length,
                                    " bytes; the limit is ", kMaxRecordBytes));
    }
    sample_->length = length;
    member_crc_ = Extend(0, file.name);
    return absl::OkStatus();
  }

  void OnContent(std::string_view piece) override {
    if (member_crc_) member_crc_ = Extend(*member_crc_, piece);
  }

  void OnEndOfArchive() override {
    EndMember();
    EndSample();
  }

  void EndMember() {
    if (member_crc_) sample_->checksum += *member_crc_;
    member_crc_.reset();
  }

  void EndSample() {
    if (sample_) entries.push_back(*sample_);
    sample_.reset();
  }

  TarParser parser_{*this};
  // The sample that may still grow.
  std::optional<RecordEntry> sample_;
  std::string key_;
  // Of the file that is arriving, if it belongs to that sample.
  std::optional<uint32_t> member_crc_;
};

// Takes apart the bytes that one entry spans.
class SampleCollector final : public TarParser::Listener {
 public:
  explicit SampleCollector(std::string_view bytes) : bytes_(bytes) {}

  absl::Status OnFile(const TarParser::File& file) override {
    const std::optional<MemberName> name = ParseMemberName(file.name);
    if (!name) return absl::OkStatus();
    const std::string_view content = bytes_.substr(file.offset, file.bytes);
    checksum += Extend(Extend(0, file.name), content);
    if (sample.members.empty()) sample.key = name->key;
    if (sample.members.size() <= kMaxMembers) {
      sample.members.push_back({absl::AsciiStrToLower(name->field), content});
    }
    return absl::OkStatus();
  }

  TarSample sample;
  uint32_t checksum = 0;

 private:
  const std::string_view bytes_;
};

// The key, and then each member's field and content, each after its size.
std::string FieldsOfSample(const RecordEntry& entry, std::string_view bytes) {
  SampleCollector collector(bytes);
  if (!TarParser(collector).Feed(bytes).ok() || collector.checksum != entry.checksum ||
      collector.sample.members.size() > kMaxMembers) {
    return "";
  }
  std::string fields;
  const auto add = [&](std::string_view text) {
    const std::vector<uint32_t> size = {static_cast<uint32_t>(text.size())};
    absl::StrAppend(&fields, BytesOfItems(size), text);
  };
  add(collector.sample.key);
  for (const auto& [field, content] : collector.sample.members) {
    add(field);
    add(WithoutImage(content));
  }
  return fields;
}

}  // namespace

ShardFormat TarFormat(const Storage& storage) {
  const auto index = [storage](int, const StoredShard& shard, uint64_t dataset_bytes) {
    SampleScanner scanner;
    return IndexByScanning(shard, dataset_bytes, storage, scanner);
  };
  return {.name = "webdataset", .index = index, .fields = FieldsOfSample};
}

TarSample ParseTarFields(std::string_view fields) {
  const auto take = [&] {
    const std::vector<uint32_t> size = TakeItems<uint32_t>(fields, 1);
    const std::string_view text = size.empty() ? fields : fields.substr(0, size[0]);
    fields.remove_prefix(text.size());
    return text;
  };
  TarSample sample = {std::string(take()), {}};
  while (!fields.empty()) sample.members.push_back({std::string(take()), take()});
  return sample;
}

absl::StatusOr<TarSample> ReadTarSample(const ShardSet& shards, int64_t index, ReadBuffer& buffer) {
  LADLE_ASSIGN_OR_RETURN(const std::string_view bytes, shards.ReadUnverified(index, buffer));
  SampleCollector collector(bytes);
  if (!TarParser(collector).Feed(bytes).ok() ||
      collector.checksum != shards.EntryOf(index).checksum) {
    return shards.Changed(index);
  }
  if (collector.sample.members.size() > kMaxMembers) {
    return BadRecord(absl::StrCat("sample ", Quoted(collector.sample.key), " has more than ",
                                  kMaxMembers, " files"));
  }
  return std::move(collector.sample);
}

}  // namespace ladle
