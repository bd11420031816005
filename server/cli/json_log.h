#pragma once

namespace ladle {

// From now on, each line on standard error is a JSON object: Abseil's log, which gRPC and Protobuf
// use too, and whatever other libraries print there. Call at most once.
void LogAsJson();

}  // namespace ladle
