#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/ops/chain.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

// How one source's decoded image becomes its views. The first node is the source's `transforms`;
// every other is one draw of a named view, and comes after the node that it starts from.
struct ViewTree {
  static constexpr int kNone = -1;

  struct Node {
    std::shared_ptr<const OpChain> chain;
    int parent = kNone;
    uint64_t rng_key = 0;
    // The batch's field that this node fills; empty if it only feeds other views.
    std::string field = {};
    bool has_children = false;
    // The view's `count`, or 0 if it has none. Its draws are neighbouring nodes.
    int count = 0;
    int draw = 0;

    // `rng` is the sample's.
    absl::Status Choose(Rng rng, Recipe& recipe) const {
      // Each of a sample's rows gets views of its own.
      if (parent != kNone && recipe.copy() > 0) rng = rng.Fork(recipe.copy());
      return chain->Choose(rng.Fork(rng_key), recipe);
    }
  };
  std::vector<Node> nodes;

  // One size for each node.
  absl::StatusOr<std::vector<StaticSize>> OutputSizes(StaticSize decoded) const;
};

// One tree for each source of a resolved pipeline.
absl::StatusOr<std::vector<ViewTree>> BuildViewTrees(const v1::Pipeline& pipeline,
                                                     OpContext& context);

// The most nodes that a tree of this pipeline has, even if it is not yet checked.
size_t MaxNodes(const v1::Pipeline& pipeline);

// The field that lists which of a batch's rows a view holds.
inline std::string RowsFieldOf(const std::string& view) { return view + "_rows"; }

}  // namespace ladle
