#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "core/data/reader.h"
#include "core/data/schema.h"
#include "ladle/v1/dataset.pb.h"

namespace ladle {

// What holds for every dataset of one format. The format's row in formats/formats.cc states it.
struct FormatTraits {
  // Whether the reader has numbered the classes by the settings, while it listed the images.
  bool numbers_its_classes = false;
  // What the numbers in `objects/bbox` are, if the format settles that. Hugging Face's datasets use
  // this key for boxes of any convention.
  std::optional<v1::BoxFormat> box_format = {};
  // Whether the reader makes the objects' fields from files of annotations.
  bool has_annotation_files = false;
  // Whether objects are known to have been drawn on photos turned upright.
  bool has_upright_objects = false;
  // Whether a record's other fields cannot be read without its image. Its digest then covers them.
  bool stores_fields_with_image = false;
  // Whether `label_field_key` can choose the label, and what else gives the records one.
  bool has_label_fields = true;
  std::string_view how_to_label = {};
};

// Records, and what their fields mean. Immutable.
struct Dataset {
  int64_t num_records() const { return reader->manifest().num_records; }

  v1::Dataset spec;
  // As stated in `spec`, or as recognised.
  v1::Dataset::FileType file_type;
  std::unique_ptr<const Reader> reader;
  Schema schema;
  FormatTraits traits = {};
  // With `mask_path`, the masks as a dataset of their own: its record N holds the mask of record N,
  // under the first of its `image_keys`.
  std::unique_ptr<const Reader> mask_files = nullptr;
};

}  // namespace ladle
