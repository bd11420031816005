#include "core/storage/glob.h"

#include "tests/support/files.h"
#include "tests/support/matchers.h"

namespace ladle {
namespace {

using testing::ElementsAre;

TEST(ExpandPaths, SortsGlobsListsAndCommaListsTogether) {
  const TempDir dir;
  const std::string a = dir.Write("a-0", ""), b = dir.Write("b-0", ""), c = dir.Write("b-1", "");
  EXPECT_THAT(Must(ExpandPaths({"b-?", "a-0"}, dir.path())), ElementsAre(a, b, c));
  EXPECT_THAT(Must(ExpandPaths({" b-[1-9] ,, a*, " + b}, dir.path())), ElementsAre(a, b, c));
}

TEST(ExpandPaths, TakesTheBaseAndExistingNamesLiterally) {
  const TempDir dir;
  const std::string path = dir.Write("run [1], é*/shard [a],b", "");
  const auto base = std::filesystem::path(path).parent_path();
  EXPECT_THAT(Must(ExpandPaths({"shard*"}, base)), ElementsAre(path));
  EXPECT_THAT(Must(ExpandPaths({"shard [a],b"}, base)), ElementsAre(path));
}

TEST(ExpandPaths, EveryItemMustMatch) {
  const TempDir dir;
  dir.Write("a", "");
  EXPECT_THAT(ExpandPaths({"a,b*"}, dir.path()), FailsWith("/b*: matches no file"));
  EXPECT_THAT(ExpandPaths({"a", "b"}, dir.path()), FailsWith("/b: no such file"));
  EXPECT_THAT(ExpandPaths({" , "}, dir.path()), FailsWith("names no file"));
}

}  // namespace
}  // namespace ladle
