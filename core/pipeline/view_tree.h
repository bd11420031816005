#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/transforms/chain.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

// How one source's decoded image becomes its views. The first node is the source's `transforms`;
// every other is a named view, and comes after the node that it starts from.
struct ViewTree {
  static constexpr int kNone = -1;

  struct Node {
    std::shared_ptr<const OpChain> chain;
    int parent = kNone;
    uint64_t rng_key = 0;
    // The batch's field that this node fills; empty if it only feeds other views.
    std::string field = {};
    bool has_children = false;
  };
  std::vector<Node> nodes;

  // One size for each node.
  absl::StatusOr<std::vector<StaticSize>> OutputSizes(StaticSize decoded) const;
};

// One tree for each source of a resolved pipeline. Checks all that can be checked without the data.
absl::StatusOr<std::vector<ViewTree>> BuildViewTrees(const v1::Pipeline& pipeline);

// The field that lists which of a batch's rows a view holds.
inline std::string RowsFieldOf(const std::string& view) { return view + "_rows"; }

}  // namespace ladle
