#include <libdeflate.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>

#include "core/base/parallel.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/data/shard_set.h"
#include "core/formats/tfrecord/framing.h"
#include "core/storage/cache/read_plan.h"
#include "core/storage/gzip/inflated_file.h"
#include "tests/support/files.h"
#include "tests/support/matchers.h"
#include "tests/support/mutate.h"

namespace ladle {
namespace {

namespace fs = std::filesystem;

std::string Compressed(std::string_view data, Compression compression = Compression::kGzip,
                       int level = 6) {
  libdeflate_compressor* compressor = libdeflate_alloc_compressor(level);
  std::string out(libdeflate_gzip_compress_bound(compressor, data.size()), '\0');
  const auto compress =
      compression == Compression::kGzip ? libdeflate_gzip_compress : libdeflate_zlib_compress;
  out.resize(compress(compressor, data.data(), data.size(), out.data(), out.size()));
  libdeflate_free_compressor(compressor);
  return out;
}

// Noise, with copies from as far back as DEFLATE can refer.
std::string Repetitive(size_t bytes, Rng& rng) {
  std::string data;
  while (data.size() < bytes) {
    for (int i = 0; i < 40; ++i) data += static_cast<char>(rng.Below(200));
    const size_t back = 1 + rng.Below(std::min<size_t>(data.size(), 32768));
    data += data.substr(data.size() - back, rng.Below(100));
  }
  return data;
}

class CompressedShard : public testing::Test {
 protected:
  static const std::vector<std::string>& Payloads() {
    static const auto payloads = [] {
      Rng rng(1);
      std::vector<std::string> all(100);
      for (std::string& payload : all) payload = Repetitive(rng.Below(200'000), rng);
      return all;
    }();
    return payloads;
  }

  ShardSet Open(const fs::path& folder, uint64_t max_bytes = Cache::kDefaultBytes) const {
    return Must(OpenShards({path}, {.cache = Cache(folder, max_bytes)}));
  }

  static void ExpectRightRecords(const ShardSet& shards) {
    ASSERT_EQ(shards.manifest().num_records, 100);
    // In stored order, then scattered.
    const auto record_at = [](int64_t turn) { return turn < 100 ? turn : turn * 37 % 100; };
    Lookahead ahead(200, 8, [&](int64_t i) { shards.Prefetch(record_at(i)); });
    Must(InParallel(200, 4, [&](int64_t i) {
      const ReadScope scope = ahead.For(i);
      ReadBuffer buffer;
      EXPECT_TRUE(Must(ReadPayload(shards, record_at(i), buffer)) == Payloads()[record_at(i)]) << i;
      return absl::OkStatus();
    }));
  }

  uint64_t CacheBytes() const {
    uint64_t bytes = 0;
    for (const auto& entry : fs::directory_iterator(cache)) bytes += entry.file_size();
    return bytes;
  }

  TempDir dir;
  const fs::path cache = dir.path() / "cache";
  const std::string path =
      dir.Write("shard", Compressed(Framed(Payloads()), Compression::kGzip, 1));
};

TEST(Inflated, ReadsAnyRangeOfAnyMembers) {
  const TempDir dir;
  Rng rng(2);
  for (const Compression compression : {Compression::kGzip, Compression::kZlib}) {
    std::string data;
    std::string packed;
    for (const int level : {6, 0, 1, 9}) {
      const std::string member = Repetitive(700'000, rng);
      data += member;
      packed += Compressed(member, compression, level) + Compressed("", compression);
    }
    const auto file = Must(File::Open(dir.Write("file", packed), {}));
    InflateIndex index = {.compression = CompressionOf(packed)};
    Must(InflateAll(*file, 1, index, [&](uint64_t offset, std::string_view block) {
      EXPECT_TRUE(block == std::string_view(data).substr(offset, block.size()));
      return absl::OkStatus();
    }));
    EXPECT_EQ(index.size, data.size());
    EXPECT_LT(index.LongestGap(), 700'000);
    const auto inflated = Inflated(file, index);
    for (int trial = 0; trial < 200; ++trial) {
      const size_t offset = rng.Below(data.size());
      std::string read(rng.Below(1 << rng.Below(21)), '\0');
      read.resize(Must(inflated->ReadAt(offset, absl::MakeSpan(read))));
      ASSERT_TRUE(read == data.substr(offset, read.size())) << offset;
    }
  }
}

TEST_F(CompressedShard, HasTheHashOfItsContent) {
  const std::string plain = dir.Write("plain", Framed(Payloads()));
  EXPECT_EQ(Open(cache).manifest().records_hash,
            Must(OpenShards({plain}, {})).manifest().records_hash);
}

TEST_F(CompressedShard, IsReadThroughACacheOfAnySize) {
  for (const uint64_t max_bytes : {64 << 20, 7 << 20, 3 << 20, 1 << 20, 1}) {
    fs::remove_all(cache);
    ExpectRightRecords(Open(cache, max_bytes));
    EXPECT_LE(CacheBytes(), max_bytes);
  }
}

TEST_F(CompressedShard, IsReadWithoutAUsableCache) {
  ExpectRightRecords(Open(""));
  ExpectRightRecords(Open(fs::path(path) / "below-a-file"));
}

TEST_F(CompressedShard, IsReadWhenTheDiskFillsUp) {
  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit full = {1 << 20, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full);
  ExpectRightRecords(Open(cache));
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  for (const fs::path& left : fs::directory_iterator(cache)) EXPECT_NE(left.extension(), ".part");
}

TEST_F(CompressedShard, SurvivesDamageToItsBlocks) {
  const ShardSet shards = Open(cache);
  int blocks = 0;
  for (const fs::path& block : fs::directory_iterator(cache)) {
    if (block.extension() != ".block1") continue;
    if (++blocks % 2 == 0) fs::resize_file(block, 5000);
    std::fstream(block, std::ios::in | std::ios::out).seekp(4000).write("damage", 6);
  }
  EXPECT_GT(blocks, 3);
  ExpectRightRecords(shards);
  fs::remove_all(cache);
  ExpectRightRecords(shards);
}

absl::StatusOr<ShardSet> OpenContent(std::string_view content) {
  const TempDir dir;
  return OpenShards({dir.Write("shard", content)}, {}, OnShardDamage::kKeepStart);
}

TEST(Compression, APlainLengthMayStartLikeGzip) {
  const std::string shard = Framed({std::string(0x088b1f, 'x')});
  ASSERT_EQ(CompressionOf(shard), Compression::kGzip);
  EXPECT_EQ(Must(OpenContent(shard)).manifest().num_records, 1);
}

TEST(Compression, BombsAreRefused) {
  const auto repeated = [](const std::string& member, int times) {
    std::string all;
    for (int i = 0; i < times; ++i) all += member;
    return all;
  };
  EXPECT_THAT(OpenContent(repeated(Compressed(Framed({std::string(8 << 20, 'x')})), 1000)),
              FailsWith("unpacks to over 250 times its size"));
  EXPECT_THAT(OpenContent(repeated(Compressed(repeated(Framed({""}), 100'000)), 100)),
              FailsWith("a record for every 8 of its bytes"));
}

TEST(Compression, FuzzedShardsYieldOnlyWrittenRecords) {
  const std::vector<std::string> payloads = {"a", std::string(200, 'b'), "", "cd"};
  Rng rng(3);
  for (int trial = 0; trial < 100; ++trial) {
    const auto shards = OpenContent(Mutated(Compressed(Framed(payloads)), rng));
    ReadBuffer buffer;
    for (int64_t record = 0; shards.ok() && record < shards->manifest().num_records; ++record) {
      const auto payload = ReadPayload(*shards, record, buffer);
      EXPECT_TRUE(!payload.ok() || std::ranges::count(payloads, *payload) == 1);
    }
  }
}

}  // namespace
}  // namespace ladle
