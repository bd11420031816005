#include "core/images/seek_store.h"

#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "core/base/status.h"
#include "core/formats/formats.h"
#include "core/tools/check/warm_up.h"
#include "tests/support/files.h"
#include "tests/support/images.h"
#include "tests/support/matchers.h"

namespace ladle {
namespace {

namespace fs = std::filesystem;

constexpr int kRecords = 8;
constexpr Size kSize = {120, 160};

std::string Photo(int seed) { return EncodeJpeg(TestImage(kSize, seed)); }

std::string Shard(int records, int first_seed = 0) {
  std::vector<std::string> payloads(records);
  for (int i = 0; i < records; ++i) payloads[i] = ImageExample(Photo(first_seed + i), i);
  return Framed(payloads);
}

class SeekCache : public testing::Test {
 protected:
  // Each call is a restart.
  std::shared_ptr<const ImageLoader> Open() const {
    v1::Dataset spec;
    spec.add_input_path("shard*");
    const Storage storage = {.cache = Cache(cache),
                             .descriptors = std::make_shared<DescriptorBudget>(2)};
    return Must(ImageLoader::Create(Must(OpenDataset(spec, dir.path(), storage)), storage));
  }

  WarmUpCounts Pass() const {
    return Must(WarmUp(*Open(), 3, [](const absl::Status&) {}));
  }

  void ExpectRightPixels(int first_seed = 0) const {
    const Rect region = {30, 50, {70, 90}};
    const auto images = Open();
    Decoder decoder;
    for (int record = 0; record < images->dataset().num_records(); ++record) {
      const std::string jpeg = Photo(first_seed + record);
      Must(decoder.Open(jpeg));
      const std::vector<uint8_t> expected = PixelsOf(Must(decoder.Decode(region, false)));
      Must(decoder.Open(jpeg));
      ASSERT_EQ(PixelsOf(Must(images->Decode(record, decoder, region))), expected);
    }
  }

  fs::path SeekFile() const {
    for (const fs::path& path : fs::directory_iterator(cache)) {
      if (path.extension() == ".seek1") return path;
    }
    return {};
  }

  TempDir dir;
  fs::path cache = dir.path() / "cache";
  const std::string shard = dir.Write("shard0", Shard(kRecords));
};

TEST_F(SeekCache, FirstPassLeavesSeekPointsForTheNextStart) {
  ExpectRightPixels();
  EXPECT_EQ(Pass().already_kept, kRecords);
  ExpectRightPixels();
}

TEST_F(SeekCache, TakesAtMostThreePercentEvenAfterTheShardShrinks) {
  for (const int records : {kRecords, 2}) {
    dir.Write("shard0", Shard(records, 10 * records));
    EXPECT_EQ(Pass().built, records);
    EXPECT_LE(fs::file_size(SeekFile()), fs::file_size(shard) * 3 / 100);
  }
}

// On NFS, asking for a file's size flushes all the writes before it.
TEST_F(SeekCache, DoesNotLookAtTheFilesSizeForEachEntry) {
  const Storage options = {.cache = Cache(cache)};
  const auto images = Open();
  const Reader& reader = *images->dataset().reader;
  const SeekStore store(reader, "image", options);
  store.Store(0, "points");
  fs::resize_file(SeekFile(), fs::file_size(shard));
  store.Store(1, "points");
  EXPECT_EQ(fs::file_size(SeekFile()), fs::file_size(shard));
}

TEST_F(SeekCache, RebuildsOnlyTheDamagedEntry) {
  Pass();
  for (const int offset : {0, 8, 11, 12, 30}) {
    std::fstream(SeekFile(), std::ios::in | std::ios::out).seekp(offset).put('\x5a');
    const WarmUpCounts counts = Pass();
    EXPECT_EQ(counts.built, 1) << offset;
    EXPECT_EQ(counts.already_kept, kRecords - 1);
  }
}

TEST_F(SeekCache, RebuildsWhatWasCutOff) {
  Pass();
  fs::resize_file(SeekFile(), fs::file_size(SeekFile()) / 2);
  ExpectRightPixels();
  EXPECT_EQ(Pass().already_kept, kRecords);
}

TEST_F(SeekCache, IgnoresEntriesOfReplacedRecords) {
  Pass();
  dir.Write("shard0", Shard(kRecords, 100));
  EXPECT_EQ(Pass().built, kRecords);
  ExpectRightPixels(100);
}

TEST_F(SeekCache, KeepsTheImagesOfOneRecordApart) {
  const Storage options = {.cache = Cache(cache)};
  const auto images = Open();
  const Reader& reader = *images->dataset().reader;
  SeekStore(reader, "left", options).Store(1, "points");
  std::string buffer;
  EXPECT_EQ(SeekStore(reader, "left", options).Load(1, buffer).bytes, "points");
  EXPECT_EQ(SeekStore(reader, "right", options).Load(1, buffer).bytes, "");
}

TEST_F(SeekCache, ServersMayBuildAtOnceWithMoreShardsThanDescriptors) {
  for (int i = 1; i < 8; ++i) dir.Write(absl::StrCat("shard", i), Shard(kRecords, i * kRecords));
  {
    const std::jthread other([this] { EXPECT_EQ(Pass().not_stored, 0); });
    EXPECT_EQ(Pass().not_stored, 0);
  }
  EXPECT_EQ(Pass().already_kept, 8 * kRecords);
  ExpectRightPixels();
}

TEST_F(SeekCache, WorksWithoutAUsableFolder) {
  for (const fs::path& folder : {fs::path(), fs::path(shard) / "below-a-file"}) {
    cache = folder;
    ExpectRightPixels();
    EXPECT_EQ(Pass().not_stored, kRecords);
  }
}

TEST_F(SeekCache, WorksWhenTheDiskFillsUp) {
  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit full = {fs::file_size(shard) / SeekStore::kScale / 2, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full);
  const WarmUpCounts counts = Pass();
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_GT(counts.not_stored, 0);
  EXPECT_EQ(counts.built + counts.not_stored, kRecords);
  ExpectRightPixels();
}

TEST_F(SeekCache, ReadsButNeverWritesThroughALink) {
  Pass();
  const fs::path link = SeekFile();
  const fs::path target = dir.path() / "elsewhere";
  fs::rename(link, target);
  fs::create_symlink(target, link);
  EXPECT_EQ(Pass().already_kept, kRecords);
  fs::resize_file(target, 0);
  EXPECT_EQ(Pass().not_stored, kRecords);
  EXPECT_EQ(fs::file_size(target), 0);
}

TEST_F(SeekCache, WarmUpReportsBadRecordsEveryTime) {
  const std::string photo = Photo(0);
  dir.Write("shard0", Framed({ImageExample(photo, 0), ImageExample(photo.substr(0, 4000), 1),
                              ImageExample(EncodeJpeg({kSize, 0}, {.progressive = true}), 2)}));
  for (int pass = 0; pass < 2; ++pass) {
    absl::Status reported;
    const WarmUpCounts counts =
        Must(WarmUp(*Open(), 2, [&](const absl::Status& bad) { reported.Update(bad); }));
    EXPECT_EQ(counts.bad, 1);
    EXPECT_EQ(pass == 0 ? counts.copies_built : counts.copies_already_kept, 1);
    EXPECT_EQ(counts.built + counts.already_kept, 1);
    EXPECT_THAT(reported, FailsWith("shard0, record 1, byte"));
  }
}

}  // namespace
}  // namespace ladle
