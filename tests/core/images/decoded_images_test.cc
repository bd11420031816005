#include "core/images/decoded_images.h"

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
    for (const int record : {3, 3, 1, 4}) images.Keep(record, {image.view()});
    EXPECT_EQ(PixelsOf(images.Find(3)->pixels), PixelsOf(image.view()));
    EXPECT_NE(images.Find(1), nullptr);
    EXPECT_EQ(images.Find(4), nullptr);
    EXPECT_FALSE(other.HasRoomFor(image.view().size));
  }
  EXPECT_EQ(*budget, 70'000);
  EXPECT_FALSE(DecodedImages(0, budget).HasRoomFor({1, 1}));
}

TEST(DecodedImages, DropsNoMoreThanIsMissingAndNoPixelsThatAreBeingRead) {
  const TestImage image({100, 100}, 1);
  DecodedImages images(3, std::make_shared<DecodedBudget>(100'000));
  for (const int record : {0, 1, 2}) images.Keep(record, {image.view()});
  const auto being_read = images.Find(0);
  EXPECT_FALSE(Rebuildable::DropFromAll(Rebuildable::Demand::kUnused, 40'000));
  EXPECT_TRUE(Rebuildable::DropFromAll(Rebuildable::Demand::kAll, 40'000));
  EXPECT_EQ(images.Find(0), nullptr);
  EXPECT_EQ(images.Find(1), nullptr);
  EXPECT_NE(images.Find(2), nullptr);
  EXPECT_EQ(PixelsOf(being_read->pixels), PixelsOf(image.view()));
  EXPECT_TRUE(images.HasRoomFor(image.view().size));
}

}  // namespace
}  // namespace ladle
