#include "core/storage/folder.h"

#include "tests/support/files.h"
#include "tests/support/matchers.h"

namespace ladle {
namespace {

TEST(Folder, RemovesTheUnfinishedFilesOfOneNameOnly) {
  const TempDir dir;
  const std::string draft = dir.Write(".v1.123.part", "");
  const std::vector<std::string> others = {dir.Write("v1", ""), dir.Write(".v1.5.123.part", "")};
  Must(Folder("", dir.path(), {}).RemoveUnfinished("v1"));
  EXPECT_FALSE(std::filesystem::exists(draft));
  for (const std::string& other : others) EXPECT_TRUE(std::filesystem::exists(other)) << other;
}

TEST(Folder, ATildeIsTheHomeFolder) {
  const char* home = std::getenv("HOME");  // NOLINT(concurrency-mt-unsafe)
  if (home == nullptr) GTEST_SKIP();
  EXPECT_EQ(Folder("~/labels", "/base", {}).path(), std::string(home) + "/labels");
}

}  // namespace
}  // namespace ladle
