// The index beside a packed shard may be anything. At worst, the shard's reads fail.

#include <cstdint>
#include <string_view>

#include "core/formats/tfrecord/framing.h"
#include "tests/support/files.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const ladle::TempDir dir;
  static const std::string path = dir.Write("train-00000-of-00001", ladle::Framed({"a", "bc"}));
  dir.Write(".train.index", {reinterpret_cast<const char*>(data), size});
  const auto shards = ladle::OpenShards({path}, {});
  ladle::ReadBuffer buffer;
  for (int64_t record = 0; shards.ok() && record < shards->manifest().num_records; ++record) {
    ladle::ReadPayload(*shards, record, buffer).IgnoreError();
  }
  return 0;
}
