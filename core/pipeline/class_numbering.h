// Which number each class has in one pipeline's batches.
//
// A dataset numbers its own classes. Where several in one pipeline name theirs and have the same
// `label_offset`, they are matched by name: the one that has all the classes, or else the first,
// keeps its numbers, and each class that it lacks takes the next free one. A dataset with
// `classes_from` counts as the first, and is never renumbered.
//
// The exception keeps older runs alive. Before there was matching, trees and TFRecords could be
// mixed as long as no name had two numbers and the offsets were stated. Those keep their numbers,
// even where that gives one number two names.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/labels/numbering_hash.h"
#include "core/pipeline/opened_dataset.h"
#include "ladle/v1/plan.pb.h"

namespace ladle {

using DatasetFinder = absl::FunctionRef<absl::StatusOr<OpenedDataset>(const std::string& name)>;

struct Numbering {
  struct Source {
    NumberedClasses Classes() const;

    std::string name;
    // Null unless the source's classes come from its dataset, and it is or has been turned on.
    std::shared_ptr<const Dataset> dataset = {};
    // The feature that they come from; empty if there is none.
    std::string key = {};
    // Whether they are those of objects, which the label map names.
    bool has_objects = false;
    // What each of the dataset's classes becomes, before `label_offset`. Empty if none changes.
    std::vector<int> numbers = {};
  };

  // `segment` may be empty, for a run's start.
  static absl::StatusOr<Numbering> Create(const v1::Pipeline& resolved, const v1::Segment& segment,
                                          DatasetFinder find_dataset);

  // 0 if there are no names.
  int count() const { return names == nullptr ? 0 : static_cast<int>(names->size()); }
  bool renumbers() const;

  // One for each of the pipeline's.
  std::vector<Source> sources;
  // By number: "" for one that no class has, and "a / b" for one that two names share. Null if
  // some source has classes that these may not cover.
  std::shared_ptr<const std::vector<std::string>> names;
};

// Whether the dataset is of a kind that could be read before classes were matched by name.
bool PredatesMatching(const Dataset& dataset);

// Refuses sources that may count classes differently, unless the config says how each counts.
// `imported` names a dataset whose labels are those of a teacher trained elsewhere, or is empty.
absl::Status CheckOffsetsAreStated(const std::vector<const Numbering::Source*>& sources,
                                   const std::string& imported);

}  // namespace ladle
