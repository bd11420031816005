// Image files whose objects are listed in other files, as in COCO, YOLO and VOC. Those formats only
// find and parse their files; the records are all made here.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/data/reader.h"
#include "core/formats/files/image_list.h"

namespace ladle {

struct AnnotatedList {
  struct Annotation {
    // Becomes `source_id`.
    std::string id;
    // An AnnotatedImage.
    std::string serialised = {};
    // For messages, if the image has a file of its own.
    std::string path = {};
  };

  // `name` starts at `folder`, unless it is absolute. It is the record's identity.
  void Add(const std::string& folder, std::string name, Annotation annotation);
  // Keeps a source that reads objects from taking the images for ones that show none.
  void AskAboutMissingObjects(std::string_view cause);

  ImageList images;
  // One for each image.
  std::vector<Annotation> annotations;
  // The name of each category, by its id. That is its class, unless the settings number it anew.
  std::map<int64_t, std::string> categories;
};

// A record is that of the image file, with TFDS's `objects/` fields and the number of the objects,
// and with `image/source_id` and any stated `image/height` and `image/width`.
//
// As for a table's columns, `records_hash` covers only the images, so that a mended box outdates no
// label version. `field_hashes` covers the annotations, and a run with `detection` holds that.
ReaderOrError OpenAnnotated(AnnotatedList list, bool apply_exif_orientation, const Input& input);

}  // namespace ladle
