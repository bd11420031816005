// libFuzzer's entry point for ArrayRecord files, and for the data of one chunk.

#include <cstdint>
#include <cstdlib>
#include <numeric>

#include "core/formats/array_record/chunk_scanner.h"
#include "core/formats/array_record/footer.h"
#include "core/formats/array_record/groups.h"
#include "core/formats/array_record/highway_hash.h"
#include "tests/support/files.h"

namespace ladle {
namespace {

void ReadAsFile(std::string_view bytes) {
  static const TempDir dir;
  static const Storage storage;
  const auto index = [](int, const StoredShard& stored,
                        uint64_t dataset_bytes) -> absl::StatusOr<IndexedShard> {
    const auto listed = ListByFooter(stored);
    if (!listed.ok()) std::abort();
    for (const RecordEntry& entry : listed->entries) {
      if (entry.offset + entry.length > stored.direct->size()) std::abort();
    }
    ChunkScanner scanner;
    const auto by_chunks = IndexByScanning(stored, dataset_bytes, storage, scanner);
    if (!by_chunks.ok()) return by_chunks.status();
    const auto ungrouped = Ungroup(stored, *by_chunks, dataset_bytes, storage);
    if (!ungrouped.ok()) return ungrouped.status();
    return ungrouped->shard;
  };
  const auto shards = ShardSet::Open({dir.Write("shard", bytes)}, {.index = index}, storage,
                                     OnShardDamage::kKeepStart);
  ReadBuffer buffer;
  for (int64_t record = 0; shards.ok() && record < shards->manifest().num_records; ++record) {
    // Whatever was indexed must be found again.
    if (!shards->ReadByCrc32c(record, buffer).ok()) std::abort();
  }
}

// In a file, the hashes keep nearly all changes from reaching the decoder. So here the first two
// bytes are the header's counts, and the hash is made to fit.
void ReadAsChunk(std::string_view bytes) {
  if (bytes.size() < 2) return;
  const std::string_view data = bytes.substr(2);
  const ChunkHeader header = {.data_hash = RiegeliHash(data),
                              .num_records = static_cast<uint8_t>(bytes[0]),
                              .decoded_bytes = static_cast<uint8_t>(bytes[1])};
  ReadBuffer buffer;
  const auto records = DecodeChunk(header, data, buffer);
  if (records.ok() &&
      std::reduce(records->sizes.begin(), records->sizes.end()) != records->values.size()) {
    std::abort();
  }
}

}  // namespace
}  // namespace ladle

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ladle::ReadAsFile({reinterpret_cast<const char*>(data), size});
  ladle::ReadAsChunk({reinterpret_cast<const char*>(data), size});
  return 0;
}
