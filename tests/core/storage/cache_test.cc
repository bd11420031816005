#include "core/storage/cache/cache.h"

#include <unistd.h>

#include <atomic>

#include "absl/strings/str_cat.h"
#include "core/storage/cache/cached_file.h"
#include "core/storage/cache/read_plan.h"
#include "core/storage/cache/slot_file.h"
#include "tests/support/files.h"
#include "tests/support/matchers.h"

namespace ladle {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMiB = 1 << 20;

Cache::Key KeyOf(int number) { return {"index1", absl::StrCat(number), ""}; }

void Age(const fs::path& path, int days) {
  fs::last_write_time(path, fs::last_write_time(path) - std::chrono::days(days));
}

// A file of zeros that counts what is read from it.
class Counted final : public File {
 public:
  explicit Counted(uint64_t size) : File({.path = "counted", .size = size}) {}
  absl::StatusOr<size_t> ReadAt(uint64_t /*offset*/, absl::Span<char> buffer) const override {
    const absl::MutexLock lock(gate);
    std::ranges::fill(buffer, 0);
    ++requests;
    bytes += buffer.size();
    return buffer.size();
  }
  absl::Status CheckUnchanged() const override { return absl::OkStatus(); }

  // Reads wait while it is held.
  mutable absl::Mutex gate;
  mutable std::atomic<uint64_t> requests = 0;
  mutable std::atomic<uint64_t> bytes = 0;
};

TEST(CacheBound, RemovesWhatWasUsedLongestAgoAndNoFileOfOthers) {
  const TempDir dir;
  const std::string theirs = dir.Write("0123456789abcdef.sha1", std::string(2 * kMiB, 'x'));
  const std::string abandoned = dir.Write("0123456789abcdef.block1.7.part", "x");
  Age(theirs, 99);
  Age(abandoned, 1);
  const Cache cache(dir.path(), kMiB);
  const std::string content(220'000, 'x');
  for (int i = 0; i < 4; ++i) {
    cache.Store(KeyOf(i), content);
    Age(cache.PathOf(KeyOf(i)), 9 - i);
  }
  ASSERT_TRUE(cache.Load(KeyOf(0)));
  cache.Store(KeyOf(4), content);
  for (const int kept : {0, 3, 4}) EXPECT_TRUE(cache.Load(KeyOf(kept))) << kept;
  EXPECT_FALSE(cache.Load(KeyOf(1)));
  EXPECT_TRUE(fs::exists(theirs));
  EXPECT_FALSE(fs::exists(abandoned));
}

TEST(CacheBound, BlocksDoNotDriveOutIndexes) {
  const TempDir dir;
  const Cache cache(dir.path(), 4 * kMiB);
  cache.Store(KeyOf(0), "index");
  Age(cache.PathOf(KeyOf(0)), 2);
  for (uint64_t id = 0; id < 20; ++id) {
    EXPECT_TRUE(cache.blocks()->Store({id, kMiB}, std::string(kMiB, 'x')));
  }
  EXPECT_TRUE(cache.Load(KeyOf(0)));
}

TEST(CacheBound, CoversSeekPointsAndFreesThoseOfDeletedShards) {
  const TempDir dir;
  const auto fill = [&](const std::string& name) {
    const SlotFile file(dir.path() / name, 2 * kMiB, {.cache = Cache(dir.path(), kMiB)});
    for (uint64_t at = 0; at < 2 * kMiB; at += 4096) file.Store({at, 4096}, std::string(4000, 'x'));
    return fs::file_size(dir.path() / name);
  };
  EXPECT_NEAR(fill("0000000000000000.seek1"), kMiB - 50'000, 50'000);
  Age(dir.path() / "0000000000000000.seek1", 1);
  EXPECT_NEAR(fill("1111111111111111.seek1"), kMiB - 50'000, 50'000);
  EXPECT_FALSE(fs::exists(dir.path() / "0000000000000000.seek1"));
}

constexpr size_t kRecordBytes = 128 << 10;

TEST(Scans, FetchWholeBlocksOnlyIfTheyAreToldToGoInOrder) {
  constexpr uint64_t kRecords = 1024;
  for (const auto mode : {ReadScope::Mode::kInOrder, ReadScope::Mode::kWaiting}) {
    const TempDir dir;
    const auto slow = std::make_shared<Counted>(kRecords * kRecordBytes);
    const auto file = Cached(slow, {.cache = Cache(dir.path(), 24 * kMiB)});
    std::string record(kRecordBytes, 'x');
    const ReadScope scope(mode);
    for (uint64_t i = 0; i < kRecords; ++i)
      Must(file->ReadAt(i * kRecordBytes, absl::MakeSpan(record)));
    EXPECT_EQ(slow->bytes, slow->size());
    EXPECT_EQ(slow->requests,
              mode == ReadScope::Mode::kInOrder ? slow->size() / kBlockBytes : kRecords);
  }
}

TEST(Plans, JoinNeighboursAndLeaveOtherReadsToBeTriedAgain) {
  const auto slow = std::make_shared<Counted>(64 * kMiB);
  const auto file = Cached(slow, {});
  const auto plan = std::make_shared<ReadPlan>();
  const std::vector<uint64_t> records = {17, 15, 16, 40, 15};
  plan->Collect({}, [&] {
    for (const uint64_t i : records) file->Prefetch(i * kRecordBytes, kRecordBytes);
  });
  ASSERT_EQ(plan->Coalesce(), 4 * kRecordBytes);
  plan->Start(SIZE_MAX, IoThreads::Turn::kNow, [] {});
  std::string record(kRecordBytes, 'x');
  {
    const ReadScope scope(ReadScope::Mode::kWaiting, plan);
    for (const uint64_t i : records) Must(file->ReadAt(i * kRecordBytes, absl::MakeSpan(record)));
  }
  EXPECT_EQ(slow->requests, 2);

  ReadScope scope(ReadScope::Mode::kNeverWaiting, plan);
  EXPECT_TRUE(file->ReadAt(16 * kRecordBytes, absl::MakeSpan(record)).ok());
  slow->gate.lock();
  EXPECT_FALSE(file->ReadAt(0, absl::MakeSpan(record)).ok());
  slow->gate.unlock();
  EXPECT_TRUE(scope.awaited());
  std::vector<PlannedRead> extras = scope.TakeExtras();
  extras.back().fetcher->Wait(extras.back().fetch);
  const ReadScope again(ReadScope::Mode::kNeverWaiting, plan, std::move(extras));
  EXPECT_TRUE(file->ReadAt(0, absl::MakeSpan(record)).ok());
  EXPECT_EQ(slow->requests, 3);
}

TEST(CacheFaults, AReadOnlyFolderIsUsedAsItIs) {
  const TempDir dir;
  const auto slow = std::make_shared<Counted>(4 * kMiB);
  std::string record(1000, 'x');
  Must(Cached(slow, {.cache = Cache(dir.path())})->ReadAt(0, absl::MakeSpan(record)));
  for (const fs::path& block : fs::directory_iterator(dir.path())) {
    fs::permissions(block, fs::perms(0444));
  }
  fs::permissions(dir.path(), fs::perms(0555));
  // Permissions do not bind root.
  const bool is_root = getuid() == 0;
  ASSERT_TRUE(!is_root || setresuid(65534, 65534, 0) == 0);
  const auto file = Cached(slow, {.cache = Cache(dir.path())});
  slow->bytes = 0;
  EXPECT_TRUE(file->ReadAt(5000, absl::MakeSpan(record)).ok());
  EXPECT_EQ(slow->bytes, 0);
  EXPECT_TRUE(file->ReadAt(3 * kMiB, absl::MakeSpan(record)).ok());
  EXPECT_EQ(slow->bytes, record.size());
  ASSERT_TRUE(!is_root || setresuid(0, 0, 0) == 0);
  fs::permissions(dir.path(), fs::perms::owner_all);
}

}  // namespace
}  // namespace ladle
