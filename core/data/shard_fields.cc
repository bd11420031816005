#include "core/data/shard_fields.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/base/hash.h"

namespace ladle {
namespace {

// Many shards are gathered at once. A record that is past either limit is left out of the copy.
constexpr size_t kMaxWindowBytes = 32 << 20;
constexpr size_t kMaxCopyBytes = 32 << 20;

// What is left of a value is its first bytes, this mark, and its digest.
constexpr size_t kKeptBytes = 16;
constexpr std::string_view kCutMark = "\xff<ladle>";

}  // namespace

std::string WithoutImage(std::string_view value) {
  // Every image's header has a zero byte early on, and text has none.
  constexpr size_t kHeaderBytes = 128;
  const bool is_binary =
      value.size() > kHeaderBytes && absl::StrContains(value.substr(0, kHeaderBytes), '\0');
  if (!is_binary) return std::string(value);
  return absl::StrCat(value.substr(0, kKeptBytes), kCutMark,
                      BytesOfItems(std::vector{DigestOfValue(value)}));
}

uint64_t DigestOfValue(std::string_view value) {
  if (value.size() == kKeptBytes + kCutMark.size() + sizeof(uint64_t) &&
      value.substr(kKeptBytes).starts_with(kCutMark)) {
    value.remove_prefix(kKeptBytes + kCutMark.size());
    return TakeItems<uint64_t>(value)[0];
  }
  // `ladle pack` may name a record by its image's plain hash. The seed makes this a second one.
  return XXH3_64bits_withSeed(value.data(), value.size(), /*seed=*/1);
}

void FieldGatherer::Feed(uint64_t offset, std::string_view bytes,
                         std::span<const RecordEntry> entries) {
  if (offset != end()) return;
  window_ += bytes;
  uint64_t needed_from = start_;
  for (const RecordEntry& entry : entries.subspan(std::min(sizes_.size(), entries.size()))) {
    const size_t length = entry.length + framing_bytes_;
    if (entry.offset + length > end()) break;
    std::string part;
    if (entry.offset >= needed_from && parts_.size() < kMaxCopyBytes) {
      part = fields_of_(entry, std::string_view(window_).substr(entry.offset - start_, length));
    }
    sizes_.push_back(part.size());
    parts_ += part;
    needed_from = std::max(needed_from, entry.offset + length);
  }
  if (end() - needed_from > kMaxWindowBytes) needed_from = end();
  window_.erase(0, needed_from - start_);
  start_ = needed_from;
}

std::string FieldGatherer::Finish(std::span<const RecordEntry> entries) {
  Feed(end(), "", entries);
  sizes_.resize(entries.size());
  return absl::StrCat(BytesOfItems(sizes_), parts_);
}

std::optional<std::vector<std::string_view>> SplitFields(std::string_view fields, size_t count) {
  std::vector<std::string_view> parts;
  for (const uint32_t size : TakeItems<uint32_t>(fields, count)) {
    if (size > fields.size()) return std::nullopt;
    parts.push_back(fields.substr(0, size));
    fields.remove_prefix(size);
  }
  if (parts.size() != count || !fields.empty()) return std::nullopt;
  return parts;
}

}  // namespace ladle
