#include "core/pipeline/open_questions.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/data/image_settings.h"
#include "core/labels/source_labels.h"
#include "core/pipeline/class_numbering.h"

namespace ladle {
namespace {

// Among a fingerprint's settings.
constexpr std::string_view kKey = "open_question";

absl::Status CheckSource(const Pipeline& pipeline, int s) {
  if (pipeline.sources()[s].dataset == nullptr) return absl::OkStatus();
  const v1::Source& source = pipeline.spec().sources(s);
  return At("dataset " + Quoted(source.dataset()),
            CheckNoQuestionIsOpen(*pipeline.sources()[s].dataset, source));
}

}  // namespace

absl::Status CheckNoQuestionIsOpen(const Dataset& dataset, const v1::Source& source) {
  LADLE_RETURN_IF_ERROR(CheckRawOrderIsStated(dataset.spec));
  for (const OpenQuestion& question : dataset.reader->declarations().questions) {
    if (question.is_about_labels && !ReadsStoredClasses(source)) continue;
    if (!source.where().contains(question.settled_by_where)) return Invalid(question.text);
  }
  return absl::OkStatus();
}

absl::Status CheckNoQuestionIsOpen(const Pipeline& pipeline) {
  for (int s = 0; s < pipeline.spec().sources_size(); ++s) {
    LADLE_RETURN_IF_ERROR(CheckSource(pipeline, s));
  }
  return absl::OkStatus();
}

absl::Status CheckNoQuestionIsOpen(const v1::Plan& plan) {
  for (const v1::DataFingerprint& data : plan.data()) {
    if (data.settings().contains(kKey)) return Invalid(data.settings().at(kKey));
  }
  return absl::OkStatus();
}

void NoteOpenQuestions(const Pipeline& pipeline, const v1::Plan& before, v1::Plan& plan) {
  for (int s = 0; s < plan.data_size(); ++s) {
    const absl::Status question = CheckSource(pipeline, s);
    const auto has_read_it = [&](const v1::DataFingerprint& data) {
      return data.records_hash() == plan.data(s).records_hash() && !data.settings().contains(kKey);
    };
    if (question.ok() || std::ranges::any_of(before.data(), has_read_it)) continue;
    (*plan.mutable_data(s)->mutable_settings())[kKey] = AsUtf8(question.message());
  }
}

v1::Plan WithoutOpenQuestions(v1::Plan plan) {
  for (v1::DataFingerprint& data : *plan.mutable_data()) data.mutable_settings()->erase(kKey);
  return plan;
}

}  // namespace ladle
