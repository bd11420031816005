#pragma once

#include "absl/status/statusor.h"
#include "ladle/replicas.h"
#include "ladle/v1/service.pb.h"

namespace ladle::client {

// Asks all replicas at once. Fails if every one refuses, if the timeout passes with none at work
// on the request, or if one that answers pings has been at work for the stall timeout.
//
// It also fails if they disagree: ranks that each took one replica's word could then train on
// different plans. A request that names the plan to resume leaves no such choice.
absl::StatusOr<v1::PipelineDescription> Describe(Replicas& replicas,
                                                 const v1::DescribePipelineRequest& request);

// Asks in the same way for the description after a switch. `opening` is the request that the loader
// began with. Replicas may have the same records under other hashes or names, so those whose plans
// differ are asked whether they would resume each other's.
absl::StatusOr<v1::PipelineDescription> DescribeSwitch(Replicas& replicas,
                                                       const v1::SwitchPipelineRequest& request,
                                                       const v1::DescribePipelineRequest& opening);

}  // namespace ladle::client
