// A run is a series of segments, with a plan for each. The first starts at step 0, and each switch
// starts another. Within a segment each source gives the same rows a step.
//
// A segment holds its first step and each source's position there, so any later position follows
// by arithmetic, without the data or the earlier segments. It also marks what was switched: on
// resuming, those settings come from the saved plan, and all others from the config.

#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "ladle/v1/plan.pb.h"

namespace ladle {

// What a segment is built from: a pipeline, not yet resolved, and where in a run it takes over.
struct SegmentSpec {
  v1::Pipeline spec;
  // Empty for a run's start.
  v1::Segment segment;
  // By dataset: the hash of the records that the run reads, which the dataset may have outgrown.
  // Any other dataset is read as it is now.
  std::map<std::string, std::string> records = {};
};

// What source `s` read when it was last on. It has no records if it never was.
const v1::DataFingerprint& LastData(const v1::Plan& plan, int s);
// The records that the plan's sources read, by the datasets that those have in `spec`.
std::map<std::string, std::string> RecordsOf(const v1::Plan& plan, const v1::Pipeline& spec);

// Checks a segment that a client sent, or fills in an empty one. `resolved` is that of `spec`.
absl::StatusOr<v1::Segment> CompleteSegment(const SegmentSpec& wanted,
                                            const v1::Pipeline& resolved);

// The config's pipeline `spec`, with what the saved run has switched and its sources' positions.
SegmentSpec Resumed(v1::Pipeline spec, const v1::Plan& saved);

// It takes up other records only by their hash; see WithRecordsChosen().
absl::StatusOr<SegmentSpec> Switched(const v1::Plan& plan, const v1::Switch& change);

// Fails unless `next`, which was built from Switched(previous), differs only in what was switched.
absl::Status CheckOnlySwitched(const v1::Plan& previous, const v1::Plan& next);

}  // namespace ladle
