#pragma once

#include "core/ops/custom_op.h"

namespace ladle {

// The `ladle` command, with any ops of your own. Returns its exit status.
int RunCommandLine(int argc, char** argv, const CustomOps& custom_ops = {});

}  // namespace ladle
