#pragma once

#include <grpcpp/server_context.h>

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "server/metrics.h"
#include "server/options.h"
#include "server/tokens.h"

namespace ladle {

enum class Right : uint8_t { kRead, kWriteLabels };

// Empty if the call carries no bearer token.
std::optional<TokenHash> TokenOf(const grpc::ServerContextBase& context);

// Who may do what. Client certificates have been verified before any call gets here. Thread-safe.
class Access {
 public:
  Access(SecurityOptions files, Metrics& metrics) : files_(std::move(files)), metrics_(metrics) {}

  // Reads the token files. One that cannot be read keeps its tokens, and one that has become empty
  // lets nobody in; at the start, that is an error.
  absl::Status LoadTokens(bool starting);

  // Counts its refusals.
  absl::Status Check(const std::optional<TokenHash>& token, Right right) const;

 private:
  const SecurityOptions files_;
  Metrics& metrics_;
  mutable absl::Mutex mu_;
  Tokens readers_ ABSL_GUARDED_BY(mu_);
  Tokens writers_ ABSL_GUARDED_BY(mu_);
};

}  // namespace ladle
