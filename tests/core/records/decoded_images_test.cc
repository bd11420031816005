#include "core/records/decoded_images.h"

#include <gtest/gtest.h>

#include "tests/support/images.h"

namespace ladle {
namespace {

TEST(DecodedImages, KeepsWhatFitsTheSharedBudgetAndGivesItBack) {
  const TestImage image({100, 100}, 1);
  const auto budget = std::make_shared<DecodedBudget>(70'000);
  DecodedImages other(5, budget);
  {
    DecodedImages images(5, budget);
    for (const int record : {3, 3, 1, 4}) images.Keep(record, image.view());
    EXPECT_EQ(PixelsOf(*images.Find(3)), PixelsOf(image.view()));
    EXPECT_TRUE(images.Find(1).has_value());
    EXPECT_FALSE(images.Find(4).has_value());
    EXPECT_FALSE(other.HasRoomFor(image.view().size));
  }
  EXPECT_EQ(*budget, 70'000);
  EXPECT_FALSE(DecodedImages(0, budget).HasRoomFor({1, 1}));
}

}  // namespace
}  // namespace ladle
