#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "core/pipeline/catalog.h"
#include "core/scheduling/memory_budget.h"
#include "core/scheduling/task_threads.h"
#include "ladle/v1/service.pb.h"

namespace ladle {

// Turns one request into its pipeline. A small request can take hundreds of times its size, so that
// memory is reserved first, for as long as this lives. May wait for storage. Not thread-safe.
class RequestReader {
 public:
  RequestReader(Catalog& catalog, MemoryBudget& budget) : catalog_(catalog), budget_(budget) {}

  Catalog::Built Build(const v1::DescribePipelineRequest& request);
  Catalog::Built Build(const v1::SwitchPipelineRequest& request);
  Catalog::Built Build(const v1::StreamBatchesRequest& request);
  // Ignores its `stream`.
  Catalog::Built Build(const v1::ExplainRowRequest& request);
  Catalog::Built BuildPlan(const v1::Plan& plan);

  // Requests whose Build() may wait for the same labels or datasets have the same topic, in the
  // sense of TaskThreads. These do not wait for storage, and the last does not wait at all.
  absl::StatusOr<TaskThreads::Topic> TopicOf(const v1::DescribePipelineRequest& request);
  absl::StatusOr<TaskThreads::Topic> TopicOf(const v1::SwitchPipelineRequest& request);
  TaskThreads::Topic TopicOf(const v1::StreamBatchesRequest& request) const;

  // Replaces what was reserved so far. Waits a few seconds if it must.
  absl::Status Reserve(size_t bytes);

 private:
  absl::StatusOr<v1::Pipeline> FindSpec(const std::string& name, const std::string& overrides);
  absl::Status Prepare(const v1::Pipeline& spec);
  Catalog::Built BuildNamed(const std::string& name, const std::string& overrides);

  Catalog& catalog_;
  MemoryBudget& budget_;
  MemoryBudget::Reservation reservation_;
};

}  // namespace ladle
