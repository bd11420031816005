// The C++ client. It needs only gRPC and Ladle's protos.

#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ladle/addresses.h"
#include "ladle/batch.h"
#include "ladle/credentials.h"
#include "ladle/v1/plan.pb.h"

namespace ladle::client {

// As a rank, takes the rank and the world size from the launcher's variables, such as those of
// torchrun, srun or mpirun.
inline constexpr int kAutoRank = std::numeric_limits<int>::min();

struct LoaderOptions {
  // YAML or JSON whose fields replace the pipeline's.
  std::string overrides = {};
  // With neither, this is the only rank, and opening fails if a launcher started several.
  std::optional<int> rank = {};
  std::optional<int> world_size = {};
  int64_t start_step = 0;
  // The plan() of the run that this one goes on from. Opening fails if the batches would differ.
  std::optional<v1::Plan> resume = {};
  // Its later_plans(), if it had switches still to come.
  std::vector<v1::Plan> resume_later = {};
  // Goes on with the pipeline as it is now, keeping the run's switches. Records may then be
  // repeated or missed.
  bool allow_changes = false;
  // With `allow_changes`, also goes on if classes have other numbers than they had.
  bool allow_renumbered_classes = false;
  // Floating-point images travel as uint8, and the loader finishes them. Turn this off to do that
  // yourself, on a GPU for instance.
  bool finish = true;
  // The most batches received ahead. Beyond 3, they must also fit in `prefetch_bytes`.
  int prefetch = 64;
  int64_t prefetch_bytes = 128 << 20;
  // How long to go on trying when no replica can serve.
  std::chrono::milliseconds timeout = std::chrono::minutes(5);
  Credentials credentials = {};
  // Replaces the system's look-up of names.
  Resolver resolve = {};
  // Told, within the loader's methods, of replicas that are left out and of long waits. By default
  // they go to standard error.
  std::function<void(const std::string&)> warn = {};
  // How long to wait for one batch or answer from replicas that answer pings.
  std::chrono::milliseconds stall_timeout = std::chrono::hours(1);
  // Takes batches from a server on this machine through shared memory. False, or
  // LADLE_SHARED_MEMORY=0 in the environment, has them all sent by gRPC.
  bool shared_memory = true;
};

// Reads one rank's batches in order, from all replicas at once. An address is HOST:PORT, which
// stands for every server that HOST resolves to, or unix:PATH. Not thread-safe.
//
// The fork of a process that has opened a loader may destroy it, but can neither read nor open one.
class Loader {
 public:
  static absl::StatusOr<Loader> Open(const std::vector<std::string>& addresses,
                                     const std::string& pipeline,
                                     const LoaderOptions& options = {});

  Loader(Loader&&) noexcept;
  Loader& operator=(Loader&&) noexcept;
  ~Loader();

  // Replaces `batch`, and reuses its memory for a later one. Returns false at the end of a finite
  // stream.
  absl::StatusOr<bool> Next(Batch& batch);

  // Changes the pipeline from `change.step()` on; for the next batch, set that to step(). Batches
  // may have other shapes from then on. Every rank must make the same call. Until its first batch,
  // a loader with a `start_step` and no `resume` takes earlier steps too, in order.
  absl::Status Switch(const v1::Switch& change);

  // Describes the plan that the next batch comes from.
  const v1::PipelineDescription& description() const;
  // The name of each class by its number, or none if the data does not name them or they take more
  // than 4 MiB. description().num_classes() counts them even then.
  const google::protobuf::RepeatedPtrField<std::string>& classes() const {
    return description().classes();
  }
  // What slows the pipeline on these servers, and what to set. Worth showing to the user.
  const google::protobuf::RepeatedPtrField<std::string>& advice() const {
    return description().advice();
  }
  // To go on later, save these three and pass them as `resume`, `resume_later` and `start_step`.
  const v1::Plan& plan() const { return description().plan(); }
  std::vector<v1::Plan> later_plans() const;
  int64_t step() const;
  // The time spent in Next() so far.
  double wait_seconds() const;

 private:
  class Run;

  struct DeleteUnlessForked {
    void operator()(Run* run) const;
  };

  explicit Loader(std::unique_ptr<Run> run);

  std::unique_ptr<Run, DeleteUnlessForked> run_;
};

}  // namespace ladle::client
