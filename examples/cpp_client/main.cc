// Reads a few batches, stops, and resumes in a new loader.
//
//   read_batches 127.0.0.1:50051 train

#include <cstdint>
#include <iostream>
#include <numeric>
#include <span>
#include <string>

#include "ladle/loader.h"

namespace {

using ladle::client::Batch;
using ladle::client::Loader;
using ladle::client::LoaderOptions;

// Stands in for a training step.
void Print(const Batch& batch) {
  const std::span<const float> pixels = batch.fields.at("image").values<float>();
  const double sum = std::accumulate(pixels.begin(), pixels.end(), 0.0);
  std::cout << "step " << batch.step << ": mean " << sum / static_cast<double>(pixels.size())
            << ", records";
  for (const int64_t index : batch.fields.at("index").values<int64_t>()) std::cout << ' ' << index;
  std::cout << '\n';
}

// Leaves in `options` what a checkpoint would hold of the data's position.
absl::Status Train(const std::string& address, const std::string& pipeline, int steps,
                   LoaderOptions& options) {
  absl::StatusOr<Loader> loader = Loader::Open({address}, pipeline, options);
  if (!loader.ok()) return loader.status();
  Batch batch;
  for (int i = 0; i < steps; ++i) {
    const absl::StatusOr<bool> more = loader->Next(batch);
    if (!more.ok()) return more.status();
    if (!*more) break;
    Print(batch);
  }
  options.resume = loader->plan();
  options.resume_later = loader->later_plans();
  options.start_step = loader->step();
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "Usage: read_batches ADDRESS PIPELINE\n";
    return 2;
  }
  LoaderOptions options;
  options.overrides = "dtype: float32";
  absl::Status status = Train(argv[1], argv[2], 3, options);
  if (status.ok()) status = Train(argv[1], argv[2], 2, options);
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
