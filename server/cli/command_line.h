#pragma once

namespace ladle {

// The `ladle` command. Returns its exit status.
int RunCommandLine(int argc, char** argv);

}  // namespace ladle
