#include <gtest/gtest.h>

#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/log/globals.h"
#include "absl/strings/escaping.h"
#include "core/base/random.h"
#include "tests/fuzz/request_driver.h"

namespace ladle {
namespace {

constexpr std::string_view kPipeline = R"({
global_batch_size: 6, num_classes: 12, num_steps: 90, shuffle_buffer_size: 5, cycle_length: 2,
sources: [{dataset: photos, rows: 2}, {dataset: photos, rows: 4}],
transforms: [random_resized_crop: {size: 24}, rand_augment: {magnitude: 7, cutout_const: 4},
             random_apply: {transforms: [solarize: {threshold: 99}]}],
batch_transforms: [mixup_and_cutmix: {}, type_cast: {field: image, dtype: float16}]})";

std::vector<std::string> ValidInputs(RequestDriver& driver) {
  v1::PipelineDescription description;
  driver.Describe(kPipeline, description);
  v1::DescribePipelineRequest describe;
  describe.set_pipeline("train");
  describe.set_overrides(kPipeline);
  v1::SwitchPipelineRequest change;
  change.mutable_change()->set_step(3);
  change.mutable_change()->set_source(1);
  change.mutable_change()->set_data_ratio(1);
  v1::StreamBatchesRequest stream;
  stream.set_num_steps(2);
  stream.set_rank(1);
  stream.set_world_size(2);
  v1::RenderRowRequest render;
  render.mutable_of()->set_row(1);
  render.set_after_op(1);
  *describe.mutable_resume() = *change.mutable_plan() = *stream.mutable_plan() =
      *render.mutable_of()->mutable_plan() = description.plan();
  using enum RequestDriver::Kind;
  return {char{kOverrides} + std::string(kPipeline), char{kDescribe} + describe.SerializeAsString(),
          char{kSwitch} + change.SerializeAsString(), char{kStream} + stream.SerializeAsString(),
          char{kRender} + render.SerializeAsString()};
}

TEST(Requests, WithAByteChangedAreServedOrRefusedAndHarmNoOther) {
  // Protobuf logs each string that is no longer UTF-8.
  const absl::Cleanup restore = [level = absl::MinLogLevel()] { absl::SetMinLogLevel(level); };
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  RequestDriver driver;
  Rng rng(7);
  for (const std::string& valid : ValidInputs(driver)) {
    int refused = 0;
    for (int trial = 0; trial < 150; ++trial) {
      std::string input = valid;
      input[1 + rng.Below(input.size() - 1)] ^= 1 << rng.Below(8);
      const grpc::Status status = driver.Send(input);
      ASSERT_FALSE(RequestDriver::IsFault(status))
          << status.error_message() << " for " << absl::CHexEscape(input);
      refused += status.ok() ? 0 : 1;
    }
    EXPECT_GT(refused, 0);
    EXPECT_EQ(driver.Send(valid).error_message(), "");
  }
}

}  // namespace
}  // namespace ladle
