// libFuzzer's entry point for the request path, from the wire to the batch.

#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "absl/log/globals.h"
#include "tests/fuzz/request_driver.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  static ladle::RequestDriver driver;
  const grpc::Status status = driver.Send({reinterpret_cast<const char*>(data), size});
  if (!ladle::RequestDriver::IsFault(status)) return 0;
  std::cerr << status.error_message() << '\n';
  std::abort();
}
