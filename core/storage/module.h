// Loads the modules, which hold the code whose libraries would slow every start down.

#pragma once

#include <atomic>
#include <string_view>

#include "absl/status/statusor.h"

namespace ladle {

// A function of libladle_NAME.so, which is found through the program's run path.
absl::StatusOr<void*> FindInModule(std::string_view name, const char* function);

// The one object that a module exports, which its `function` returns for `arguments`. Only the
// first call for each type loads anything. Thread-safe.
template <typename T, typename... Arguments>
absl::StatusOr<T*> LoadModule(std::string_view name, const char* function, Arguments... arguments) {
  // A failure is not kept, since its cause may be a passing shortage of descriptors.
  static std::atomic<T*> loaded = nullptr;
  if (loaded == nullptr) {
    const absl::StatusOr<void*> entry = FindInModule(name, function);
    if (!entry.ok()) return entry.status();
    loaded = reinterpret_cast<T* (*)(Arguments...)>(*entry)(arguments...);
  }
  return loaded.load();
}

}  // namespace ladle
