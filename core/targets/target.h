#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/fields/field.h"
#include "core/labels/source_labels.h"
#include "core/render/scene.h"
#include "core/targets/objects/objects.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

// One record on its way into a batch. Each stage fills in more of it.
struct Sample {
  // Its place in the pipeline's `sources`, and its number in that source's dataset.
  int source = 0;
  int64_t index = 0;
  const Record* record = nullptr;
  // Which of the record's fixed augmentations it shows; -1 if its source has none.
  int augmentation = -1;

  // The record's own, or what the source's label version lays over that. There is a prediction only
  // with `soft_targets`.
  SampleLabel label = {};
  Prediction prediction = {};

  // The image as it is stored, before any op.
  Size image_size = {};
  std::vector<StoredObject> objects = {};
};

// Where the ops have taken the sample's objects in one view.
struct ViewScene {
  const std::string& name;
  const Scene& scene;
};

// What a target is made from.
struct TargetContext {
  struct Source {
    // Null for a source that is turned off.
    std::shared_ptr<const Dataset> dataset;
    const SourceLabels& labels;
  };

  // With its defaults filled in.
  const v1::Pipeline& spec;
  std::vector<Source> sources;
  // The size of each image field.
  std::map<std::string, Size> views;
};

// Something that a batch holds for each row besides its pixels, such as classes or boxes.
// Thread-safe.
class Target {
 public:
  struct Column {
    std::string name;
    // One row, without the elements.
    Field row;
    // If set, the column has only the rows of this image field.
    std::string view = {};
    // Set if the last two axes are that view's pixels. Write() then packs a row at the size of the
    // view's scene, which under `pad_batch` is less than `row` has room for; this value pads it.
    std::optional<int> pixel_padding = {};
  };
  // Where the row that is being made lies in each of columns().
  using RowWriter = absl::FunctionRef<uint8_t*(int column)>;

  virtual ~Target() = default;

  const std::vector<Column>& columns() const { return columns_; }

  // Whether it has to follow the ops through a Scene.
  virtual bool follows_edits() const { return false; }
  // Starts fetching what it will read for a record besides the record itself.
  virtual void Prefetch(int /*source*/, int64_t /*index*/) const {}
  // Runs before the ops choose, once the image's size is known. Puts into `scene` what is to follow
  // them.
  virtual absl::Status Prepare(Sample& /*sample*/, Scene& /*scene*/) const { return {}; }
  // The working memory that Write() takes, where that grows with the image.
  virtual size_t ScratchBytes(const Sample& /*sample*/) const { return 0; }

  // Fills the row's part of each column. `views` is empty unless a target follows the edits. It is
  // also empty when a record is only being checked; Write() must then still find all its faults.
  virtual absl::Status Write(const Sample& sample, std::span<const ViewScene> views,
                             RowWriter row) const = 0;
  virtual absl::Status WritePadding(RowWriter row) const = 0;

 protected:
  std::vector<Column> columns_;
};

// Null where the pipeline does not ask for the target.
using TargetOrError = absl::StatusOr<std::unique_ptr<const Target>>;

}  // namespace ladle
