// The image files that a folder, a table or a map file names, before any is read.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "core/data/reader.h"
#include "core/formats/files/zip_archive.h"
#include "core/storage/file.h"
#include "core/storage/storage.h"

namespace ladle {

// Where some of the files come from.
struct ImageOrigin {
  // What their names are relative to: a folder, which may be empty, or else an archive.
  std::string folder = {};
  std::optional<ZipArchive> archive = {};
  // The table or map file that lists them, if any.
  std::string map_path = {};
};

struct ImageFile {
  std::string name;
  int origin = 0;
  // In the table or map file, from 1.
  int line = 0;
  std::optional<int32_t> label = {};
  // Of a file outside an archive, only `bytes` and `checksum` are set.
  ZipArchive::Member extent = {};
  // Any write to the file changes it. Empty until it is known, and in an archive.
  std::string version = {};
};

struct ImageList {
  std::string PathOf(const ImageFile& file) const;
  // The path, with the line that names it.
  std::string PlaceOf(const ImageFile& file) const;
  // Of a file outside an archive. In a bucket, this makes no request.
  absl::StatusOr<std::shared_ptr<const File>> Open(const ImageFile& file,
                                                   const Storage& storage) const;

  std::vector<ImageOrigin> origins;
  std::vector<ImageFile> files;
  // As in Declarations.
  std::vector<std::string> class_names;
  std::optional<v1::Dataset::FileType> file_type;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
  std::vector<OpenQuestion> questions;
};

// Only a bucket needs a version back, so of any other a hash is kept, which takes no allocation.
std::string VersionToKeep(std::string_view path, std::string version);

// Finds the size and version of each file that has none yet. Fails if any is missing.
absl::Status StatImages(ImageList& list, int threads);

// Finds each file's checksum, reading only those that are new or changed since it was last cached
// under `key`.
absl::Status ChecksumImages(ImageList& list, const Cache::Key& key, const Storage& storage);

}  // namespace ladle
