#include "core/base/varint.h"

#include <gtest/gtest.h>

namespace ladle {
namespace {

TEST(Varint, IsStoredAsProtobufStoresIt) {
  std::string bytes;
  for (const uint64_t value : {1, 127, 128, 300}) AppendVarint(value, bytes);
  EXPECT_EQ(bytes, "\x01\x7f\x80\x01\xac\x02");
}

TEST(Varint, IsTakenBackWithoutWhatFollows) {
  for (const uint64_t value : {uint64_t{0}, uint64_t{128}, uint64_t{1} << 63, UINT64_MAX}) {
    std::string bytes;
    AppendVarint(value, bytes);
    bytes += "rest";
    std::string_view left = bytes;
    uint64_t taken = 1;
    ASSERT_TRUE(TakeVarint(left, taken));
    EXPECT_EQ(taken, value);
    EXPECT_EQ(left, "rest");
  }
}

TEST(Varint, IsRefusedIfCutOffOrTooLong) {
  for (const std::string& bytes :
       {std::string(), std::string("\x80"), std::string(10, '\x80') + "\x01"}) {
    std::string_view left = bytes;
    uint64_t taken = 0;
    EXPECT_FALSE(TakeVarint(left, taken));
  }
}

}  // namespace
}  // namespace ladle
