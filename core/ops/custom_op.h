// The extension point: ops that a program adds to its own server binary.

#pragma once

#include <functional>
#include <map>
#include <string>

#include "core/ops/op.h"

namespace ladle {

struct CustomOp {
  // Change it whenever the op's results do. It keeps replicas with different versions from being
  // mixed, and a resumed run from changing unnoticed.
  std::string version;
  // Checks the config's `parameters` and makes the op. Called for each stream.
  std::function<OpOrError(const std::map<std::string, std::string>& parameters)> make;
  // Lets pipelines with `detection` use it. Boxes and masks follow every edit by themselves, except
  // that they stay where they are in an edit::Draw; so set this only if no Draw moves any pixel.
  bool keeps_objects = false;
};

// By the name that configs use.
using CustomOps = std::map<std::string, CustomOp>;

}  // namespace ladle
