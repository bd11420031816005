#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace ladle {

// A folder of things that can be computed again. Any number of threads and processes may share it.
// It never fails: an entry that is missing, damaged or cannot be written is simply not found.
class Cache {
 public:
  // With an empty path nothing is kept.
  explicit Cache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  struct Key {
    // The kind of entry, with its format's number. Part of the file name.
    std::string_view kind;
    // What the entry describes. A newer entry about the same subject replaces it.
    std::string subject;
    // The state of the subject; an entry stored for another is stale.
    std::string version;
  };

  std::optional<std::string> Load(const Key& key) const;
  void Store(const Key& key, std::string_view content) const;
  void Remove(const Key& key) const;

  // Where the entry lies, for kinds that are too large to load whole. Empty if nothing is kept.
  std::filesystem::path PathOf(const Key& key) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace ladle
