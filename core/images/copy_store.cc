#include "core/images/copy_store.h"

#include <array>
#include <ctime>

#include "absl/strings/str_join.h"
#include "core/base/hash.h"
#include "core/data/image_settings.h"
#include "core/data/record_entry.h"
#include "core/images/copy_counts.h"
#include "core/images/kept_record.h"
#include "core/images/pieces.h"
#include "core/images/shrinker.h"
#include "core/storage/cache/cache_space.h"
#include "core/storage/listing.h"

namespace ladle {
namespace {

// After a refusal, no copy is made just for the cache's sake for this long.
constexpr int64_t kPauseSeconds = 30;

// The entry for the same record's copy, if that has none of the fields that its format needs.
CopyStore::Entry WithoutFields(CopyStore::Entry entry) {
  entry.key = ~entry.key;
  entry.lacks_fields = true;
  return entry;
}

}  // namespace

CopyStore::CopyStore(const Dataset& dataset, const Storage& storage)
    : dataset_(dataset), keeps_fields_(dataset.traits.stores_fields_with_image) {
  const v1::Dataset& spec = dataset.spec;
  const Schema& schema = dataset.schema;
  for (const std::string& key : {schema.label_key, spec.probabilities_field_key(),
                                 spec.top_classes_field_key(), spec.confidence_field_key()}) {
    if (keeps_fields_ && !key.empty() && !schema.fields.contains(key)) aliases_.push_back(key);
  }
  if (storage.cache.folder().empty()) return;
  // All that an entry depends on besides its record.
  const std::string settings =
      absl::StrCat("\n", schema.image_key, "\n", DescribeDecoding(schema.image_settings), "\n",
                   spec.has_apply_exif_orientation() ? "stated" : "", "\n", spec.max_side(), "\n",
                   kMaxSideVersion, "\n", absl::StrJoin(aliases_, "\n"));
  for (const Manifest::Container& container : dataset.reader->manifest().containers) {
    logs_.emplace_back(container.name + settings, storage);
  }
}

CopyStore::Entry CopyStore::EntryOf(int64_t index) const {
  const Reader::Extent extent = dataset_.reader->ExtentOf(index);
  // Among millions of images, a digest alone could be that of another.
  const Reader::Location at = dataset_.reader->Locate(index);
  return {&logs_[extent.container],
          Hash(absl::StrCat(NameOf(at.file), "\n", at.record_in_file, "\n", extent.digest))};
}

// A windowed order leaves most shards alone for most of a pass. If only those being read counted as
// in use, data that outgrows the cache would drive its own copies out before their turn came.
void CopyStore::MarkNowAndThen() const {
  const int64_t now = std::time(nullptr);
  int64_t last = marked_.load(std::memory_order_relaxed);
  if (now - last < absl::ToInt64Seconds(CacheSpace::kMarkEvery) ||
      !marked_.compare_exchange_strong(last, now)) {
    return;
  }
  for (const EntryLog& log : logs_) log.MarkUsed();
}

std::optional<CopyStore::Entry> CopyStore::Find(int64_t index) const {
  if (logs_.empty()) return std::nullopt;
  Entry entry = EntryOf(index);
  std::optional<EntryLog::Place> place = entry.log->Find(entry.key);
  if (!place && keeps_fields_) {
    entry = WithoutFields(entry);
    place = entry.log->Find(entry.key);
  }
  MarkNowAndThen();
  if (!place) return std::nullopt;
  entry.place = *place;
  return entry;
}

std::optional<ImageCopy> CopyStore::Load(const Entry& entry, std::string& buffer) {
  std::string_view content = entry.log->Load(entry.key, entry.place, buffer);
  std::string_view stored_sides = pieces::Take(content);
  const auto sides = TakeItems<int, absl::InlinedVector<int, 2>>(stored_sides);
  if (sides.size() != 2) {
    ++CopyCounts::OfProcess().lost;
    return std::nullopt;
  }
  ++CopyCounts::OfProcess().used;
  return ImageCopy{
      {sides[0], sides[1]}, pieces::Take(content), pieces::Take(content), pieces::Take(content)};
}

bool CopyStore::Store(int64_t index, const ImageCopy& copy) const {
  bool stored = false;
  if (!logs_.empty()) {
    const std::array sides = {copy.stored_size.height, copy.stored_size.width};
    std::string content;
    for (const std::string_view piece :
         {BytesOfItems(sides), copy.fields, copy.seek_points, copy.jpeg}) {
      pieces::Append(piece, content);
    }
    Entry entry = EntryOf(index);
    if (keeps_fields_ && copy.fields.empty()) entry = WithoutFields(entry);
    stored = entry.log->Add(entry.key, content);
  }
  if (!stored) refused_ = std::time(nullptr);
  ++(stored ? CopyCounts::OfProcess().stored : CopyCounts::OfProcess().not_stored);
  return stored;
}

bool CopyStore::has_room() const {
  return !logs_.empty() && std::time(nullptr) - refused_ >= kPauseSeconds;
}

std::string CopyStore::FieldsOf(const Record& record) const {
  return keeps_fields_ ? KeptRecord::Serialize(record, dataset_.schema.image_key, aliases_) : "";
}

}  // namespace ladle
