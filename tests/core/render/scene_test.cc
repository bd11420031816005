#include "core/render/scene.h"

#include "tests/support/matchers.h"

namespace ladle {
namespace {

// Only custom ops can choose these, so no validation has seen them.
TEST(Scene, RefusesEditsThatObjectsCannotFollow) {
  const auto after = [](const Edit& edit) {
    Scene scene;
    scene.Reset({10, 10});
    scene.Follow(edit);
    scene.Follow(edit::Mirror{});
    return scene.status();
  };
  EXPECT_THAT(after(edit::Draw{{5, 5}, {}}), FailsWith("changes the size"));
  EXPECT_THAT(after(edit::Warp{{.xx = 0}, {}}), FailsWith("no inverse"));
  EXPECT_THAT(after(edit::Warp{{.x0 = 3}, {Border::kSymmetric}}), FailsWith("a second time"));
  EXPECT_THAT(after(edit::PadAndCrop{{-1, 0, {9, 9}}, {Border::kReflect}}),
              FailsWith("a second time"));
  EXPECT_TRUE(after(edit::PadAndCrop{{1, 0, {9, 9}}, {Border::kReflect}}).ok());
  EXPECT_TRUE(after(edit::Draw{{10, 10}, {}}).ok());
}

TEST(Scene, WhatACropCutOffDoesNotComeBackWithPadding) {
  Scene scene;
  scene.Reset({10, 10});
  scene.Add(0, {0, 0, 4, 3});
  scene.Add(1, {2, 1, 8, 9});
  scene.Follow(edit::Crop{{0, 3, {10, 4}}});
  scene.Follow(edit::PadAndCrop{{0, -3, {10, 10}}, {}});
  ASSERT_EQ(scene.objects().size(), 1);
  const auto& [number, box] = scene.objects()[0];
  EXPECT_EQ(std::tuple(number, box.ymin, box.xmin, box.ymax, box.xmax), std::tuple(1, 2, 3, 8, 7));
}

}  // namespace
}  // namespace ladle
