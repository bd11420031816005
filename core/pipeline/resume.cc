#include "core/pipeline/resume.h"

#include <algorithm>
#include <optional>

#include "core/base/status.h"
#include "core/labels/source_labels.h"
#include "core/labels/version_store.h"
#include "core/pipeline/class_guards.h"
#include "core/pipeline/fingerprint.h"
#include "core/pipeline/plan_check.h"
#include "core/pipeline/resolve.h"

namespace ladle {
namespace {

// Empty unless the source's label version is for other records or classes than there are now.
// Building the pipeline reports any other fault.
std::optional<std::string> WhyOutdated(Catalog& catalog, const v1::Source& source,
                                       int num_classes) {
  const auto store = catalog.FindVersions(source.dataset());
  if (!store.ok() || !CheckVersionName(source.labels().version()).ok()) return std::nullopt;
  const auto version = (*store)->Open(source.labels().version());
  if (absl::IsFailedPrecondition(version.status()))
    return "that was written for other records or class numbers";
  if (!version.ok() || num_classes == 0) return std::nullopt;
  const int stored = (*version)->num_classes();
  if (stored == num_classes) return std::nullopt;
  return absl::StrCat("that has ", stored, " classes, and num_classes is ", num_classes);
}

// A version that the run switched to cannot follow it to other data, so the config's version takes
// its place. Without one, the run would lose its pseudo-labels unnoticed, so that is an error.
absl::Status LeaveOutdatedVersions(Catalog& catalog, const v1::Pipeline& spec, v1::Plan& saved) {
  const SegmentSpec wanted = Resumed(spec, saved);
  for (int s = 0; s < wanted.segment.sources_size(); ++s) {
    const v1::Source& source = wanted.spec.sources(s);
    const std::string& version = source.labels().version();
    const std::string& configured = spec.sources(s).labels().version();
    if (version == configured) continue;
    const int num_classes = LacksNumClasses(spec)
                                ? catalog.NumberClasses(wanted).value_or(Numbering()).count()
                                : spec.num_classes();
    const std::optional<std::string> why = WhyOutdated(catalog, source, num_classes);
    if (!why) continue;
    if (configured.empty()) {
      return absl::FailedPreconditionError(absl::StrCat(
          "dataset ", Quoted(source.dataset()), ": the run switched to label version ",
          Quoted(version), ", but ", *why, "; delete that version and write it again, or name ",
          "one that fits in the `labels` of sources[", s, "]"));
    }
    auto& switched = *saved.mutable_segment()->mutable_sources(s)->mutable_switched();
    switched.erase(std::ranges::remove(switched, "version").begin(), switched.end());
  }
  return absl::OkStatus();
}

// Whether source `now` of `spec` goes on from source `before` of `saved`. Sources may have moved,
// and datasets may have been renamed or replaced.
bool TakesOver(const v1::Pipeline& saved, int before, const v1::Pipeline& spec, int now) {
  const auto reads = [](const v1::Pipeline& pipeline, const std::string& dataset) {
    return std::ranges::count(pipeline.sources(), dataset, &v1::Source::dataset) > 0;
  };
  const std::string& was = saved.sources(before).dataset();
  const std::string& is = spec.sources(now).dataset();
  return reads(spec, was) ? was == is : before == now && !reads(saved, is);
}

absl::Status Explained(const v1::Source& source, const absl::Status& renumbered) {
  if (renumbered.ok()) return renumbered;
  return WithMessage(renumbered,
                     absl::StrCat("dataset ", Quoted(source.dataset()), ": ", renumbered.message(),
                                  "; or if the model is ready for that, ",
                                  "pass allow_changes=True and allow_renumbered_classes=True"));
}

absl::Status CheckClasses(const v1::Plan& saved, const v1::Pipeline& spec, int s,
                          const OpenedDataset& data, const Numbering& numbering) {
  if (!ReadsStoredClasses(spec.sources(s))) return absl::OkStatus();
  // A source that is off is checked too, since a switch may turn it on.
  Numbering::Source source = numbering.sources[s];
  source.dataset = data.records;
  v1::DataFingerprint present = Fingerprint(*data.records, SourceLabels(), spec, spec.sources(s));
  NoteClassNumbering(source, present);
  for (int before = 0; before < saved.pipeline().sources_size(); ++before) {
    if (!TakesOver(saved.pipeline(), before, spec, s) ||
        LastData(saved, before).num_records() == 0 ||
        !ReadsStoredClasses(saved.pipeline().sources(before))) {
      continue;
    }
    LADLE_RETURN_IF_ERROR(Explained(
        spec.sources(s), CheckClassesKeepNumbers(LastData(saved, before), present, source)));
  }
  return absl::OkStatus();
}

}  // namespace

Catalog::Built Resume(Catalog& catalog, const v1::Pipeline& spec, v1::Plan saved, Consent consent) {
  if (!consent.changes) {
    SegmentSpec wanted = Resumed(spec, saved);
    if (consent.earlier_records) wanted.records = RecordsOf(saved, spec);
    // A plan keeps the count that it took from the data, once a switch has removed what needed it.
    if (!saved.segment().switched().empty() && wanted.spec.num_classes() == 0 &&
        !LacksNumClasses(wanted.spec)) {
      wanted.spec.set_num_classes(saved.pipeline().num_classes());
    }
    LADLE_ASSIGN_OR_RETURN(auto pipeline, catalog.Build(wanted));
    LADLE_RETURN_IF_ERROR(
        At("the saved state is for other batches", CheckSameBatches(saved, pipeline->plan())));
    // The same batches may now mean other classes.
    for (int s = 0; s < pipeline->spec().sources_size(); ++s) {
      LADLE_RETURN_IF_ERROR(
          Explained(pipeline->spec().sources(s),
                    CheckClassesKeepNumbers(saved.data(s), pipeline->plan().data(s),
                                            pipeline->numbering().sources[s])));
    }
    return pipeline;
  }
  LADLE_RETURN_IF_ERROR(LeaveOutdatedVersions(catalog, spec, saved));
  SegmentSpec wanted = Resumed(spec, saved);
  // The consent covers a source that is off now, so the switch that turns it on must not refuse.
  for (v1::Segment::Source& state : *wanted.segment.mutable_sources()) state.clear_data_when_on();
  if (consent.renumbered_classes) return catalog.Build(wanted);
  LADLE_ASSIGN_OR_RETURN(const Numbering numbering, catalog.NumberClasses(wanted));
  for (int s = 0; s < wanted.spec.sources_size(); ++s) {
    const auto data = catalog.FindOpened(wanted.spec.sources(s).dataset());
    if (data.ok()) LADLE_RETURN_IF_ERROR(CheckClasses(saved, wanted.spec, s, *data, numbering));
  }
  return catalog.Build(wanted);
}

}  // namespace ladle
