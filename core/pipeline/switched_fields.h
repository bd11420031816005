// Which fields of a pipeline a switch may change, and the marks by which a segment remembers that
// they were. A mark is a field's name.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "ladle/v1/plan.pb.h"

namespace ladle {

using Marks = google::protobuf::RepeatedPtrField<std::string>;

bool IsSwitched(std::string_view name, const Marks& marks);
void MarkSwitched(std::string_view name, Marks& marks);

// The two messages must be of one type.
std::vector<std::string_view> ChangedFields(const google::protobuf::Message& before,
                                            const google::protobuf::Message& after);
// Replaces those of the marked fields that messages of this type have.
void CopyFields(const Marks& marks, const google::protobuf::Message& from,
                google::protobuf::Message& to);
// Likewise, but leaves a source's labels and its share of the batch, which have rules of their own.
void CopySwitchedFields(const Marks& marks, const v1::Source& from, v1::Source& to);

// Marks the fields in which the pipelines and their sources differ, apart from the sources' shares.
// Fails, and names the field, if one of them must stay as it is for a whole run.
absl::Status MarkSwitchedFields(const v1::Pipeline& before, const v1::Pipeline& after,
                                v1::Segment& segment);

}  // namespace ladle
