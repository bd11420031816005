#include "core/pipeline/switched_fields.h"

#include <algorithm>
#include <array>
#include <memory>

#include "core/base/status.h"
#include "core/pipeline/resolve.h"
#include "google/protobuf/util/field_mask_util.h"
#include "google/protobuf/util/message_differencer.h"

namespace ladle {
namespace {

using google::protobuf::Message;

// These leave each source's order and records alone. A new field is refused until it is listed.
constexpr auto kPipelineFields = std::to_array<std::string_view>(
    {"global_batch_size", "num_classes",   "drop_remainder", "dtype",     "layout",
     "channels",          "is_multilabel", "soft_targets",   "detection", "segmentation",
     "features",          "transforms",    "views",          "pad_batch", "batch_transforms",
     "repeats",           "num_steps",     "num_passes",     "on_error",  "max_bad_records"});
constexpr auto kSourceFields =
    std::to_array<std::string_view>({"transforms", "views", "min_score", "repeats"});

void CopyField(std::string_view name, const Message& from, Message& to) {
  using google::protobuf::util::FieldMaskUtil;
  google::protobuf::FieldMask mask;
  mask.add_paths(name);
  FieldMaskUtil::MergeOptions options;
  options.set_replace_message_fields(true);
  options.set_replace_repeated_fields(true);
  FieldMaskUtil::MergeMessageTo(from, mask, options, &to);
}

absl::Status Fixed(std::string_view name) {
  return Invalid(name, " cannot be switched: it decides which records come or in what order, so ",
                 "a pass under way would repeat or miss some; open a new loader for that");
}

absl::Status MarkSource(const v1::Source& before, const v1::Source& after, Marks& marks) {
  for (const std::string_view name : ChangedFields(before, after)) {
    if (name == "data_ratio" || name == "rows") continue;
    // Otherwise `sources` as the config has them would undo a switch of labels unnoticed.
    if (name == "labels" || name == "unlabeled") {
      return Invalid(name, " must be as the run has it at that step; the switch's own `labels` ",
                     "changes a source's labels");
    }
    if (std::ranges::count(kSourceFields, name) == 0) return Fixed(name);
    MarkSwitched(name, marks);
  }
  return absl::OkStatus();
}

}  // namespace

bool IsSwitched(std::string_view name, const Marks& marks) {
  return std::ranges::count(marks, name) > 0;
}

void MarkSwitched(std::string_view name, Marks& marks) {
  if (!IsSwitched(name, marks)) marks.Add(std::string(name));
}

std::vector<std::string_view> ChangedFields(const Message& before, const Message& after) {
  std::vector<std::string_view> names;
  for (int i = 0; i < before.GetDescriptor()->field_count(); ++i) {
    const std::string_view name = before.GetDescriptor()->field(i)->name();
    const std::unique_ptr<Message> was(before.New());
    const std::unique_ptr<Message> is(before.New());
    CopyField(name, before, *was);
    CopyField(name, after, *is);
    if (!google::protobuf::util::MessageDifferencer::Equals(*was, *is)) names.push_back(name);
  }
  return names;
}

void CopyFields(const Marks& marks, const Message& from, Message& to) {
  for (int i = 0; i < from.GetDescriptor()->field_count(); ++i) {
    const std::string_view name = from.GetDescriptor()->field(i)->name();
    if (IsSwitched(name, marks)) CopyField(name, from, to);
  }
}

void CopySwitchedFields(const Marks& marks, const v1::Source& from, v1::Source& to) {
  for (const std::string_view name : kSourceFields) {
    if (IsSwitched(name, marks)) CopyField(name, from, to);
  }
}

absl::Status MarkSwitchedFields(const v1::Pipeline& before, const v1::Pipeline& after,
                                v1::Segment& segment) {
  if (before.has_detection() != after.has_detection() ||
      before.has_segmentation() != after.has_segmentation()) {
    return Invalid("a switch can change the settings of detection or segmentation, but not turn ",
                   "it on or off");
  }
  if (before.sources_size() != after.sources_size()) {
    return Invalid("sources: a switch cannot change their number; list all from the start, and ",
                   "turn each on or off with its data_ratio");
  }
  const auto inherits = [](const v1::Source& source) { return source.transforms().empty(); };
  for (const std::string_view name : ChangedFields(before, after)) {
    if (name == "sources") continue;
    if (std::ranges::count(kPipelineFields, name) == 0) return Fixed(name);
    if (name == "transforms" && std::ranges::none_of(after.sources(), inherits)) {
      return Invalid("transforms would change nothing, as every source has its own; give those ",
                     "in `sources`");
    }
    MarkSwitched(name, *segment.mutable_switched());
  }
  // Sources that are given again lack the defaults that the run's have.
  LADLE_ASSIGN_OR_RETURN(const v1::Pipeline resolved, Resolve(after));
  for (int s = 0; s < before.sources_size(); ++s) {
    LADLE_RETURN_IF_ERROR(At(absl::StrCat("sources[", s, "]"),
                             MarkSource(before.sources(s), resolved.sources(s),
                                        *segment.mutable_sources(s)->mutable_switched())));
  }
  return absl::OkStatus();
}

}  // namespace ladle
