#include "server/cli/bench.h"

#include <algorithm>
#include <iostream>

#include "absl/strings/str_format.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"

namespace ladle {

absl::Status Bench(const BenchOptions& options) {
  const Stopwatch stopwatch;
  LADLE_ASSIGN_OR_RETURN(client::Loader loader,
                         client::Loader::Open(options.addresses, options.pipeline, options.loader));
  client::Batch batch;
  int64_t batches = 0;
  int64_t images = 0;
  double first_batch_seconds = 0;
  while (options.steps > 0 ? batches < options.steps : stopwatch.Elapsed() < options.seconds) {
    LADLE_ASSIGN_OR_RETURN(const bool more, loader.Next(batch));
    if (!more) break;
    if (batches++ == 0) first_batch_seconds = stopwatch.Elapsed();
    images += std::ranges::count(batch.fields.at("valid").values<uint8_t>(), 1);
  }
  const double seconds = stopwatch.Elapsed();
  if (batches == 0) return Invalid("the pipeline has no step ", loader.step());
  std::cout << absl::StrFormat(
      "%d images in %d batches, %.2f s\n%.0f images/s\n%.1f batches/s\n%.1f MB/s on the wire\n"
      "%.1f ms to the first batch\n",
      images, batches, seconds, images / seconds, batches / seconds,
      batches * (loader.description().compact_batch_bytes() / 1e6) / seconds,
      first_batch_seconds * 1e3);
  return absl::OkStatus();
}

}  // namespace ladle
