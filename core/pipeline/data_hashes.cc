#include "core/pipeline/data_hashes.h"

#include <vector>

#include "core/base/status.h"

namespace ladle {
namespace {

// What the plan says that source `s` reads, and what it read when it was last on.
std::vector<v1::DataFingerprint*> FingerprintsOf(v1::Plan& plan, int s) {
  std::vector<v1::DataFingerprint*> found;
  if (s < plan.data_size()) found.push_back(plan.mutable_data(s));
  if (s < plan.segment().sources_size() && plan.segment().sources(s).has_data_when_on()) {
    found.push_back(plan.mutable_segment()->mutable_sources(s)->mutable_data_when_on());
  }
  return found;
}

absl::StatusOr<bool> IsOf(const Dataset& dataset, const v1::DataFingerprint& data) {
  if (data.num_records() != dataset.num_records()) return false;
  return dataset.reader->HasHash(data.records_hash());
}

}  // namespace

absl::StatusOr<v1::Plan> WithOwnHashes(const Catalog& catalog, const v1::Pipeline& spec,
                                       v1::Plan plan) {
  for (int s = 0; s < spec.sources_size(); ++s) {
    const std::string& name = spec.sources(s).dataset();
    // Building the pipeline reports a dataset that is missing.
    const auto dataset = catalog.FindDataset(name);
    if (!dataset.ok()) continue;
    for (v1::DataFingerprint* data : FingerprintsOf(plan, s)) {
      LADLE_ASSIGN_OR_RETURN(const bool is_same,
                             At("dataset " + Quoted(name), IsOf(**dataset, *data)));
      if (is_same) data->set_records_hash((*dataset)->reader->HashForPlans());
    }
  }
  return plan;
}

void RestoreHashes(const Catalog& catalog, const v1::Plan& before, v1::Plan& plan) {
  v1::Plan earlier = before;
  for (int s = 0; s < plan.pipeline().sources_size(); ++s) {
    const auto dataset = catalog.FindDataset(plan.pipeline().sources(s).dataset());
    if (!dataset.ok()) continue;
    const std::string own = (*dataset)->reader->HashForPlans();
    for (const v1::DataFingerprint* was : FingerprintsOf(earlier, s)) {
      // The reader still knows the answer from WithOwnHashes().
      if (!IsOf(**dataset, *was).value_or(false)) continue;
      for (v1::DataFingerprint* data : FingerprintsOf(plan, s)) {
        if (data->records_hash() == own) data->set_records_hash(was->records_hash());
      }
    }
  }
}

}  // namespace ladle
