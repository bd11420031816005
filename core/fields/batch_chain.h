#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "core/fields/batch_op.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

// A pipeline's `batch_transforms`, ready to run. Thread-safe.
class BatchChain {
 public:
  struct Link {
    std::function<absl::Status(Fields&, Rng, RowNotes*)> run;
    // Turns each set of fields without elements into all the sets that it may become.
    std::function<absl::Status(std::vector<Fields>&)> foresee;
  };

  // `pipeline` must be resolved.
  static absl::StatusOr<BatchChain> Create(const v1::Pipeline& pipeline);

  // Checks the ops against fields without elements, and returns each form that the batch may take.
  absl::StatusOr<std::vector<Fields>> Outcomes(const Fields& fields) const;

  absl::Status Run(Fields& fields, Rng rng, RowNotes* notes) const {
    return all_.run(fields, rng, notes);
  }

  bool Uses(const std::string& field) const { return inputs_.contains(field); }

 private:
  Link all_;
  std::set<std::string> inputs_;
};

}  // namespace ladle
