// What only a caller of FileSystem can see. The rest is in tests/e2e/data/test_buckets.py.

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "absl/log/check.h"
#include "absl/strings/numbers.h"
#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/storage/bucket/cancel.h"
#include "core/storage/folder.h"
#include "tests/support/files.h"
#include "tests/support/matchers.h"

namespace ladle {
namespace {

using testing::ElementsAre;

// More than one part of an upload.
constexpr size_t kLargeBytes = 17 << 20;

// The parameter is the scheme.
class Bucket : public testing::TestWithParam<std::string> {
 protected:
  ~Bucket() override {
    if (stand_in_ == nullptr) return;
    kill(process_, SIGKILL);
    pclose(stand_in_);
  }

  // Starts devtools/buckets. A bucket keeps its first endpoint, so each test has a new one.
  Folder Start(std::string_view flags = "") {
    static int buckets = 0;
    const std::string name = absl::StrCat("bucket-", ++buckets);
    std::filesystem::create_directory(std::filesystem::path(dir_.path()) / name);
    const std::string command = absl::StrCat("echo $$; exec python -m devtools.buckets '",
                                             std::string(dir_.path()), "' ", flags);
    stand_in_ = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor)
    const auto next_number = [this] {
      std::array<char, 32> line = {};
      int number = 0;
      CHECK(fgets(line.data(), line.size(), stand_in_) && absl::SimpleAtoi(line.data(), &number))
          << "the stand-in did not start; run this test through ./dev";
      return number;
    };
    process_ = next_number();
    const std::string address = absl::StrCat("127.0.0.1:", next_number());
    const std::vector<std::pair<const char*, std::string>> variables = {
        {"AWS_ENDPOINT_URL_S3", "http://" + address},
        {"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "false"},
        {"AWS_ACCESS_KEY_ID", "dummy-access-key"},
        {"AWS_SECRET_ACCESS_KEY", "dummy-secret-key"},
        {"AWS_EC2_METADATA_DISABLED", "true"},
        {"AWS_CONFIG_FILE", "/dev/null"},
        {"AWS_SHARED_CREDENTIALS_FILE", "/dev/null"},
        {"AWS_S3_ADDRESSING_STYLE", "path"},
        {"CLOUD_STORAGE_EMULATOR_ENDPOINT", "http://" + address},
        {"GCE_METADATA_ROOT", address},
        {"GOOGLE_GCLOUD_ADC_PATH_OVERRIDE", "/dev/null/absent"},
        {"no_proxy", "127.0.0.1"}};
    for (const auto& [variable, value] : variables) {
      setenv(variable, value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): no request runs yet.
    }
    for (const char* variable : {"AWS_SESSION_TOKEN", "GOOGLE_APPLICATION_CREDENTIALS"}) {
      unsetenv(variable);  // NOLINT(concurrency-mt-unsafe)
    }
    return {absl::StrCat(GetParam(), "://", name, "/folder"), "", {}};
  }

  static absl::Status Create(const Folder& folder, std::string_view name, std::string_view bytes) {
    return folder.Create(name, [&](Folder::Append append) { return append(bytes); });
  }
  static std::string Content(const Folder& folder, std::string_view name) {
    return Must(ReadWholeFile(folder.PathOf(name), 2 * kLargeBytes));
  }

 private:
  TempDir dir_;
  FILE* stand_in_ = nullptr;
  pid_t process_ = 0;
};

INSTANTIATE_TEST_SUITE_P(BothClouds, Bucket, testing::Values("s3", "gs"));

TEST_P(Bucket, OneOfTheWritersThatRaceSucceeds) {
  const Folder folder = Start();
  for (const size_t bytes : {size_t{1}, kLargeBytes}) {
    const std::string name = absl::StrCat("a b+é-", bytes);
    std::array<absl::Status, 4> results;
    Must(InParallel(4, 4, [&](int64_t i) {
      results[i] = Create(folder, name, std::string(bytes, static_cast<char>(i)));
      return absl::OkStatus();
    }));
    EXPECT_EQ(std::ranges::count_if(results, absl::IsAlreadyExists), 3);
    const auto winner = std::ranges::find(results, absl::OkStatus()) - results.begin();
    EXPECT_TRUE(Content(folder, name) == std::string(bytes, static_cast<char>(winner)));
  }
}

TEST_P(Bucket, AWriterThatHeardNoAnswerKnowsItsOwnFile) {
  const Folder folder = Start("--answers-to-lose=2");
  for (const size_t bytes : {size_t{0}, kLargeBytes}) {
    Must(Create(folder, absl::StrCat(bytes), std::string(bytes, 'x')));
    EXPECT_TRUE(absl::IsAlreadyExists(Create(folder, absl::StrCat(bytes), "")));
  }
}

TEST_P(Bucket, AWriterThatFailsLeavesNoFile) {
  const Folder folder = Start();
  const absl::Status status = folder.Create("file", [](Folder::Append append) {
    LADLE_RETURN_IF_ERROR(append(std::string(kLargeBytes, 'x')));
    return absl::FailedPreconditionError("its own");
  });
  EXPECT_TRUE(absl::IsFailedPrecondition(status)) << status;
  EXPECT_TRUE(Must(folder.List()).empty());
}

TEST_P(Bucket, RemovingANameLeavesThoseThatStartLikeIt) {
  const Folder folder = Start();
  for (const char* name : {"v1/a", "v1/b/c", "v1.labels", "v10/a"}) Must(Create(folder, name, ""));
  Must(folder.Remove("v1"));
  EXPECT_THAT(Must(folder.List()), ElementsAre("v1.labels", "v10"));
  Must(folder.Remove("v1.labels"));
  Must(folder.Remove("absent"));
  EXPECT_THAT(Must(folder.List()), ElementsAre("v10"));
}

TEST_P(Bucket, AListingGivesTheSameVersionAsAskingForTheObject) {
  const Folder folder = Start();
  Must(Create(folder, "file", "content"));
  EXPECT_EQ(Must(ListFolder(folder.path())).at(0).version,
            Must(StatFile(folder.PathOf("file"))).version);
  EXPECT_FALSE(ReadWholeFile(folder.PathOf("file"), 6).ok());
  EXPECT_EQ(Must(ReadWholeFile(folder.PathOf("file"), 7)), "content");
}

TEST_P(Bucket, ARequestThatGetsNoAnswerCanBeCancelled) {
  const Folder folder = Start("--delay-ms=3600000");
  int polls = 0;
  const CancelRequestsWhen cancel([&] { return ++polls > 3; });
  EXPECT_EQ(StatFile(folder.PathOf("file")).status(),
            absl::UnavailableError("the request was cancelled"));
}

}  // namespace
}  // namespace ladle
