// The C++ client. It needs only gRPC and Ladle's protos.

#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ladle/batch.h"
#include "ladle/v1/plan.pb.h"

namespace ladle::client {

struct LoaderOptions {
  // YAML or JSON whose fields replace the pipeline's.
  std::string overrides = {};
  int rank = 0;
  int world_size = 1;
  int64_t start_step = 0;
  // The plan() of the run that this one goes on from. Opening fails if the batches would differ.
  std::optional<v1::Plan> resume = {};
  // Floating-point images travel as uint8, and the loader finishes them. Turn this off to do that
  // yourself, on a GPU for instance.
  bool finish = true;
  // Steps that the server may prepare ahead.
  int prefetch = 16;
  // How long to go on trying when no server answers.
  std::chrono::milliseconds timeout = std::chrono::minutes(5);
};

// Reads one rank's batches in order. If the server goes away it carries on, at the same step, with
// the next address that answers. Not thread-safe.
class Loader {
 public:
  static absl::StatusOr<Loader> Open(const std::vector<std::string>& addresses,
                                     const std::string& pipeline,
                                     const LoaderOptions& options = {});

  Loader(Loader&&) noexcept;
  Loader& operator=(Loader&&) noexcept;
  ~Loader();

  // Fills `batch`, reusing its memory. Returns false at the end of a finite stream.
  absl::StatusOr<bool> Next(Batch& batch);

  const v1::PipelineDescription& description() const;
  // To go on later, save these two and pass them as `resume` and `start_step`.
  const v1::Plan& plan() const { return description().plan(); }
  int64_t step() const;

 private:
  class Connection;

  explicit Loader(std::unique_ptr<Connection> connection);

  std::unique_ptr<Connection> connection_;
};

}  // namespace ladle::client
