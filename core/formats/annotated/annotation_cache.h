// Parses annotation files only when they are new or have changed.

#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/formats/files/image_list.h"
#include "core/storage/listing.h"
#include "ladle/v1/object_file.pb.h"

namespace ladle {

// What `parse` gave when it was last asked about this version of the subject, or else gives now.
absl::StatusOr<v1::AnnotationIndex> CachedIndex(
    std::string subject, std::string version, const Cache& cache,
    absl::FunctionRef<absl::StatusOr<v1::AnnotationIndex>()> parse);

// The small files that each annotate one image. A start looks at their versions, and reads them
// only if any has changed.
class AnnotationFiles {
 public:
  // Gives the text of a file.
  using Read = absl::FunctionRef<absl::StatusOr<std::string>(int file)>;
  using Parse = absl::FunctionRef<absl::StatusOr<v1::AnnotatedImage>(int image, Read read)>;

  // Returns the file's number. `entry` is from the listing of `folder`.
  int Add(const std::string& folder, const FolderEntry& entry);
  std::string PathOf(int file) const { return list_.PathOf(list_.files[file]); }

  // A serialised AnnotatedImage for each number below `images`. `parse` is called from several
  // threads, and must depend only on the files and on `settings`.
  absl::StatusOr<std::vector<std::string>> ParseAll(int images, std::string_view settings,
                                                    const Storage& storage, Parse parse);

 private:
  ImageList list_;
};

}  // namespace ladle
