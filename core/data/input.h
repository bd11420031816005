#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/storage/listing.h"
#include "core/storage/storage.h"
#include "ladle/v1/dataset.pb.h"

namespace ladle {

// What a dataset's settings name, as each format gets it. It lasts while the dataset is opened.
//
// Each format looks at the same folders and at the same first file, and in a bucket each look is a
// request. So the input keeps what it has been told, and its copies share that. Thread-safe.
struct Input {
  static absl::StatusOr<Input> Of(const v1::Dataset& spec, const std::filesystem::path& base,
                                  const Storage& storage);

  // These answer as ladle::IsFolder(), ListFolder() and StartOf() do.
  bool IsFolder(const std::string& path) const;
  absl::StatusOr<std::vector<FolderEntry>> List(const std::string& folder) const;
  absl::StatusOr<std::string> Start(const std::string& path) const;
  // Whether all of `paths` are.
  bool AreFolders() const;
  // List() for a folder's last reader. It keeps nothing, since a tree may have millions of files.
  absl::StatusOr<std::vector<FolderEntry>> TakeList(const std::string& folder) const;

  const v1::Dataset& spec;
  // Where the relative paths in `spec` start.
  const std::filesystem::path& base;
  const Storage& storage;
  // The files and folders that `input_path` matches, sorted. There is at least one.
  std::vector<std::string> paths;

  struct Answers;
  std::shared_ptr<Answers> answers;
};

}  // namespace ladle
