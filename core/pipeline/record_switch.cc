#include "core/pipeline/record_switch.h"

#include <limits>
#include <set>

#include "absl/strings/str_join.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/labels/dataset_labels.h"
#include "core/labels/source_labels.h"
#include "core/pipeline/class_guards.h"
#include "core/pipeline/record_history.h"
#include "core/pipeline/resolve.h"

namespace ladle {
namespace {

// A dataset's records at some time.
struct State {
  // As plans have it.
  std::string hash;
  // Orders the states of one dataset.
  int64_t time = std::numeric_limits<int64_t>::min();
  bool is_known = false;
};

// `hash` is as in a plan, or as in a label version.
absl::StatusOr<State> StateOf(const OpenedDataset& data, const std::string& hash) {
  std::optional<RecordList> list;
  if (data.history != nullptr) {
    LADLE_ASSIGN_OR_RETURN(list, data.history->lists().Find(hash));
  }
  if (list) return State{list->HashForPlans(), list->header.kept_at_unix_micros(), true};
  const Reader& present = *data.records->reader;
  if (hash != present.HashForPlans() && hash != HashAsText(present.manifest().records_hash)) {
    return State{hash};
  }
  // Nothing has used the present records yet, so they came after all that have a list.
  return State{present.HashForPlans(), std::numeric_limits<int64_t>::max(), true};
}

absl::Status NoSuchRecords(const OpenedDataset& data, const std::string& wanted) {
  return absl::FailedPreconditionError(absl::StrCat(
      "the switch is to ", wanted, ", but this server has ", data.records->num_records(),
      " records, whose hash is ", data.records->reader->HashForPlans(),
      "; after adding or removing files, have the servers reload"));
}

absl::StatusOr<std::string> ChooseByHash(const OpenedDataset& data, const std::string& hash) {
  LADLE_ASSIGN_OR_RETURN(const State state, StateOf(data, hash));
  if (!state.is_known) return NoSuchRecords(data, "records with the hash " + Quoted(hash));
  return state.hash;
}

// `own` is what the run reads.
absl::StatusOr<std::string> ChooseByCount(const OpenedDataset& data, int64_t count,
                                          const v1::DataFingerprint& own) {
  std::set<std::string> hashes;
  if (count == data.records->num_records()) hashes.insert(data.records->reader->HashForPlans());
  if (count == own.num_records() && count > 0) hashes.insert(own.records_hash());
  if (data.history != nullptr) {
    LADLE_ASSIGN_OR_RETURN(const auto lists, data.history->lists().FindAllWith(count));
    for (const RecordList& list : lists) hashes.insert(list.HashForPlans());
  }
  if (hashes.empty()) return NoSuchRecords(data, absl::StrCat(count, " records"));
  if (hashes.size() == 1) return *hashes.begin();
  return Invalid("it has had different records that number ", count, ", so give `records` one of ",
                 "their hashes: ", absl::StrJoin(hashes, ", "), "; this server has ",
                 data.records->reader->HashForPlans(), " now");
}

// Empty unless the version was written for records that came after the run's, whose hash is `own`.
absl::StatusOr<std::string> ChooseByVersion(const OpenedDataset& data, const std::string& name,
                                            const std::string& own) {
  LADLE_ASSIGN_OR_RETURN(const auto store, data.labels->versions());
  const auto version = store->Open(name);
  // It does not fit the present records, but may well fit the run's.
  if (absl::IsFailedPrecondition(version.status())) return "";
  LADLE_RETURN_IF_ERROR(version.status());
  const std::string written = HashAsText((*version)->summary().header.records_hash());
  if (written == own) return "";
  LADLE_ASSIGN_OR_RETURN(const State theirs, StateOf(data, written));
  LADLE_ASSIGN_OR_RETURN(const State ours, StateOf(data, own));
  return theirs.time > ours.time ? theirs.hash : "";
}

std::string OutgrownAdvice(const Pipeline& pipeline, const Dataset& read, const Dataset& present) {
  return absl::StrCat(
      "has changed, and has ", present.num_records(), " records now. This loader goes on with the ",
      read.num_records(), " that it had; ",
      pipeline.spec().is_training()
          ? absl::StrCat("switch(records=", present.num_records(), ") takes up the others")
          : "a new one reads the others");
}

}  // namespace

std::vector<std::string> KeepRecordsOf(const Catalog& catalog, const Pipeline& pipeline) {
  std::set<std::string> advice;
  for (int s = 0; s < pipeline.spec().sources_size(); ++s) {
    const std::string& name = pipeline.spec().sources(s).dataset();
    const std::shared_ptr<const Dataset>& read = pipeline.sources()[s].dataset;
    const absl::StatusOr<OpenedDataset> present = catalog.FindOpened(name);
    if (read == nullptr || !present.ok() || present->history == nullptr) continue;
    const std::string subject = absl::StrCat("dataset ", Quoted(name), " ");
    if (read != present->records) {
      advice.insert(subject + OutgrownAdvice(pipeline, *read, *present->records));
    } else if (const absl::Status kept = present->history->lists().KeepPresent(); !kept.ok()) {
      advice.insert(absl::StrCat(subject, "must not change during this run, since the list of its ",
                                 "records cannot be stored: ", AsUtf8(kept.message())));
    }
  }
  return {advice.begin(), advice.end()};
}

void KeepRecordsOf(const Catalog& catalog, const std::string& dataset) {
  const absl::StatusOr<OpenedDataset> present = catalog.FindOpened(dataset);
  if (present.ok() && present->history != nullptr) {
    present->history->lists().KeepPresent().IgnoreError();
  }
}

absl::StatusOr<v1::Switch> WithRecordsChosen(const Catalog& catalog, const v1::Plan& plan,
                                             const SegmentSpec& next) {
  v1::Switch change = next.segment.cause();
  if (!change.has_source()) return change;
  const int s = change.source();
  LADLE_ASSIGN_OR_RETURN(const v1::Pipeline after, Resolve(next.spec));
  const v1::Source& source = after.sources(s);
  const bool is_stated = change.records_case() != v1::Switch::RECORDS_NOT_SET;
  if (!IsActive(source)) {
    if (!is_stated) return change;
    return Invalid("records is for a source that is on; give it in the switch that turns it on");
  }
  const std::string& version = source.labels().version();
  const v1::DataFingerprint& own = LastData(plan, s);
  // A source that has never been on begins with the present records.
  if (!is_stated && (version.empty() || own.records_hash().empty() ||
                     version == plan.pipeline().sources(s).labels().version())) {
    return change;
  }
  LADLE_ASSIGN_OR_RETURN(const OpenedDataset data, catalog.FindOpened(source.dataset()));
  const auto choose = [&] {
    if (change.has_records_hash()) return ChooseByHash(data, change.records_hash());
    if (change.has_num_records()) return ChooseByCount(data, change.num_records(), own);
    return ChooseByVersion(data, version, own.records_hash());
  };
  LADLE_ASSIGN_OR_RETURN(const std::string hash,
                         At("dataset " + Quoted(source.dataset()), choose()));
  if (!hash.empty()) change.set_records_hash(hash);
  return change;
}

absl::Status CheckClassesOutlastSwitch(const v1::Plan& previous, const Pipeline& next) {
  for (int s = 0; s < next.spec().sources_size(); ++s) {
    const v1::Source& source = next.spec().sources(s);
    const v1::DataFingerprint& last = LastData(previous, s);
    if (!IsActive(source) || !ReadsStoredClasses(source) || last.num_records() == 0 ||
        last.records_hash() == next.plan().data(s).records_hash()) {
      continue;
    }
    LADLE_RETURN_IF_ERROR(
        At("dataset " + Quoted(source.dataset()),
           CheckClassesKeepNumbers(last, next.plan().data(s), next.numbering().sources[s])));
  }
  return absl::OkStatus();
}

}  // namespace ladle
