#include "core/pipeline/plan_check.h"

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/targets/objects/objects.h"
#include "google/protobuf/reflection.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/util/message_differencer.h"

namespace ladle {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::util::MessageDifferencer;
using Path = std::vector<MessageDifferencer::SpecificField>;

constexpr size_t kMaxNamed = 8;

class Differences : public MessageDifferencer::Reporter {
 public:
  explicit Differences(const v1::Plan& actual) : actual_(actual) {}

  std::string Summary() const {
    const size_t named = std::min(lines_.size(), kMaxNamed);
    return absl::StrCat(absl::StrJoin(lines_.begin(), lines_.begin() + named, "; "),
                        named < lines_.size() ? "; and more" : "");
  }

  // For an element that only one side has, the path may point to an unrelated one on the other.
  void ReportAdded(const Message& was, const Message& is, const Path& path) override {
    Path own = path;
    own.back().index = -1;
    own.back().map_entry1 = nullptr;
    Add(was, is, own);
  }
  void ReportDeleted(const Message& was, const Message& is, const Path& path) override {
    Path own = path;
    own.back().new_index = -1;
    own.back().map_entry2 = nullptr;
    Add(was, is, own);
  }
  void ReportModified(const Message& was, const Message& is, const Path& path) override {
    // A changed message is reported again after the fields inside it.
    if (path.back().field == nullptr || path.back().field->message_type() == nullptr) {
      Add(was, is, path);
    }
  }

 private:
  static std::string Value(const Message& message, const Path& path, int index) {
    const auto* field = path.back().field;
    const auto& access = *message.GetReflection();
    if (field == nullptr) return "unknown to this server";
    if (field->is_repeated() ? index < 0 || index >= access.FieldSize(message, field)
                             : field->has_presence() && !access.HasField(message, field)) {
      return "unset";
    }
    if (field->message_type() != nullptr) return "set";
    std::string text;
    google::protobuf::TextFormat::PrintFieldValueToString(message, field,
                                                          field->is_repeated() ? index : -1, &text);
    return text;
  }

  // As the config would write it, with a fingerprint named after its dataset.
  std::string Place(const Path& path) const {
    std::string place;
    for (const auto& step : path) {
      if (step.field == nullptr || step.field->containing_type()->map_key() != nullptr ||
          step.field->full_name() == "ladle.v1.Plan.pipeline") {
        continue;
      }
      if (step.field->full_name() == "ladle.v1.Plan.data" && step.index >= 0 &&
          step.index < actual_.pipeline().sources_size()) {
        place = absl::StrCat("dataset ", Quoted(actual_.pipeline().sources(step.index).dataset()));
        continue;
      }
      absl::StrAppend(&place, place.empty() ? "" : ".", step.field->name());
      if (const Message* entry = step.map_entry1 != nullptr ? step.map_entry1 : step.map_entry2) {
        absl::StrAppend(
            &place, ".",
            entry->GetReflection()->GetString(*entry, entry->GetDescriptor()->map_key()));
      } else if (step.field->is_repeated()) {
        absl::StrAppend(&place, "[", std::max(step.index, step.new_index), "]");
      }
    }
    return place;
  }

  void Add(const Message& was, const Message& is, const Path& path) {
    lines_.push_back(absl::StrCat(Place(path), " was ", Value(was, path, path.back().index),
                                  " and is now ", Value(is, path, path.back().new_index)));
  }

  const v1::Plan& actual_;
  std::vector<std::string> lines_;
};

// In every op, `size: 16` stands for `size: [16, 16]`.
class SameSize : public MessageDifferencer::IgnoreCriteria {
  bool IsIgnored(const Message& was, const Message& is, const FieldDescriptor* field,
                 const Path&) override {
    if (field->name() != "size" || !field->is_repeated() ||
        field->cpp_type() != FieldDescriptor::CPPTYPE_INT32) {
      return false;
    }
    const auto sides = [field](const Message& op) {
      const auto given = op.GetReflection()->GetRepeatedFieldRef<int32_t>(op, field);
      return given.size() == 1 ? std::vector(2, given.Get(0))
                               : std::vector<int32_t>(given.begin(), given.end());
    };
    return sides(was) == sides(is);
  }
};

// Stating the default limit decides whether further objects are an error, but changes no row.
class SameObjectLimit : public MessageDifferencer::IgnoreCriteria {
  bool IsIgnored(const Message& was, const Message& is, const FieldDescriptor* field,
                 const Path&) override {
    if (field->full_name() != "ladle.v1.Detection.max_num_instances") return false;
    using google::protobuf::DownCastMessage;
    return ObjectSlots(DownCastMessage<v1::Detection>(was)) ==
           ObjectSlots(DownCastMessage<v1::Detection>(is));
  }
};

}  // namespace

absl::Status CheckSameBatches(const v1::Plan& expected, const v1::Plan& actual) {
  Differences differences(actual);
  MessageDifferencer differencer;
  differencer.ReportDifferencesTo(&differences);
  for (const char* name : {"num_steps", "num_passes", "on_error", "max_bad_records"}) {
    differencer.IgnoreField(v1::Pipeline::descriptor()->FindFieldByName(name));
  }
  differencer.IgnoreField(v1::Source::descriptor()->FindFieldByName("dataset"));
  // The segment is given to the server, not made by it.
  differencer.IgnoreField(v1::Plan::descriptor()->FindFieldByName("segment"));
  differencer.IgnoreField(v1::DataFingerprint::descriptor()->FindFieldByName("class_numbering"));
  differencer.AddIgnoreCriteria(std::make_unique<SameSize>());
  differencer.AddIgnoreCriteria(std::make_unique<SameObjectLimit>());
  if (differencer.Compare(expected, actual)) return absl::OkStatus();
  return absl::FailedPreconditionError(differences.Summary());
}

}  // namespace ladle
