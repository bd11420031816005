#include "core/pipeline/view_tree.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/base/choices.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/config/checks.h"

namespace ladle {
namespace {

constexpr int kMaxViews = 64;

using Chain = std::shared_ptr<const OpChain>;

struct View {
  std::string from;
  Chain chain;
  int count = 0;
};
using Views = std::map<std::string, View>;

absl::StatusOr<Chain> BuildChain(const TransformList& transforms, const std::string& place,
                                 OpContext& context) {
  LADLE_ASSIGN_OR_RETURN(OpChain chain, OpChain::Create(transforms, place, context));
  return std::make_shared<OpChain>(std::move(chain));
}

absl::StatusOr<Chain> BuildTrunk(const v1::Pipeline& pipeline, const TransformList& transforms,
                                 const std::string& place, OpContext& context) {
  LADLE_ASSIGN_OR_RETURN(Chain trunk, BuildChain(transforms, place, context));
  if (trunk->needs_floats() && !pipeline.views().empty()) {
    return Invalid(place, ": views start from uint8 pixels, so normalise and erase in each view");
  }
  return trunk;
}

absl::Status CheckViewName(const std::string& name, const v1::Pipeline& pipeline) {
  LADLE_RETURN_IF_ERROR(CheckName(name));
  const bool taken = name == "label" || name == "source" || name == "index" || name == "valid" ||
                     name == "confidence" || (name == "target" && pipeline.has_soft_targets()) ||
                     std::ranges::any_of(pipeline.views(), [&](const auto& view) {
                       return name == RowsFieldOf(view.first);
                     });
  return taken ? Invalid(Quoted(name), " names another field of the batch") : absl::OkStatus();
}

// Its own, or that of a view which it starts from; 0 with neither. There must be no circle.
absl::StatusOr<int> CountOf(const std::string& name, const v1::Pipeline& pipeline) {
  if (name.empty()) return 0;
  const v1::View& view = pipeline.views().at(name);
  LADLE_ASSIGN_OR_RETURN(const int inherited, CountOf(view.from(), pipeline));
  if (!view.has_count()) return inherited;
  const std::string place = absl::StrCat("views.", name);
  LADLE_RETURN_IF_ERROR(At(place, CheckRange("count", view.count(), {1, kMaxViews})));
  if (pipeline.has_detection()) {
    return Invalid(place, ": with detection each view has objects of its own, so it takes no ",
                   "count; name each view");
  }
  if (inherited == 0 || inherited == view.count()) return view.count();
  return Invalid(place, ": count is ", view.count(), ", but it follows the ", inherited,
                 " draws of ", Quoted(view.from()), "; leave it out");
}

absl::StatusOr<Views> BuildViews(const v1::Pipeline& pipeline, OpContext& context) {
  LADLE_RETURN_IF_ERROR(CheckRange("the number of views", pipeline.views_size(), {0, kMaxViews}));
  Views views;
  for (const auto& [name, spec] : pipeline.views()) views[name].from = spec.from();
  for (auto& [name, view] : views) {
    LADLE_RETURN_IF_ERROR(At("views", CheckViewName(name, pipeline)));
    const std::string place = absl::StrCat("views.", name);
    if (!view.from.empty() && !views.contains(view.from)) {
      return Invalid(place, ".from: ", UnknownName("view", view.from, KeysOf(views)));
    }
    const TransformList& transforms = pipeline.views().at(name).transforms();
    if (RowsPerSample(transforms) > 1) {
      return Invalid(place, ": multi_view10 belongs in the pipeline's transforms, not in a view");
    }
    LADLE_ASSIGN_OR_RETURN(view.chain, BuildChain(transforms, place + ".transforms", context));
  }
  for (const auto& [name, view] : views) {
    const View* ancestor = &view;
    for (size_t steps = 0; !ancestor->from.empty(); ancestor = &views.at(ancestor->from)) {
      if (++steps > views.size()) return Invalid("views.", name, ".from: the views form a circle");
    }
  }
  int draws = 0;
  for (auto& [name, view] : views) {
    LADLE_ASSIGN_OR_RETURN(view.count, CountOf(name, pipeline));
    draws += std::max(view.count, 1);
  }
  LADLE_RETURN_IF_ERROR(
      CheckRange("the number of views, with their counts,", draws, {0, kMaxViews}));
  return views;
}

// Adds a view and those that it starts from, each once, and returns the node of its first draw.
int AddView(const Views& views, const std::string& name, std::map<std::string, int>& added,
            ViewTree& tree) {
  if (name.empty()) return 0;
  if (const auto found = added.find(name); found != added.end()) return found->second;
  const View& view = views.at(name);
  const int parent = AddView(views, view.from, added, tree);
  const int first = added[name] = std::ssize(tree.nodes);
  for (int draw = 0; draw < std::max(view.count, 1); ++draw) {
    const int from = tree.nodes[parent].count > 0 ? parent + draw : parent;
    tree.nodes[from].has_children = true;
    // The key leaves out the count, so more draws leave the earlier ones as they were.
    tree.nodes.push_back({.chain = view.chain,
                          .parent = from,
                          .rng_key = Hash(name) + draw,
                          .count = view.count,
                          .draw = draw});
  }
  return first;
}

absl::StatusOr<std::set<std::string>> HeldViews(const v1::Source& source, const Views& views) {
  const std::vector<std::string> all = KeysOf(views);
  if (source.views().empty()) return std::set<std::string>(all.begin(), all.end());
  for (const std::string& name : source.views()) {
    if (!views.contains(name)) return Invalid(UnknownName("view", name, all));
  }
  return std::set<std::string>(source.views().begin(), source.views().end());
}

}  // namespace

absl::StatusOr<std::vector<StaticSize>> ViewTree::OutputSizes(StaticSize decoded) const {
  std::vector<StaticSize> sizes;
  for (const Node& node : nodes) {
    const StaticSize input = node.parent == kNone ? decoded : sizes[node.parent];
    LADLE_ASSIGN_OR_RETURN(sizes.emplace_back(), node.chain->OutputSize(input));
  }
  return sizes;
}

size_t MaxNodes(const v1::Pipeline& pipeline) {
  const auto is_counted = [](const auto& view) { return view.second.has_count(); };
  return 1 +
         (std::ranges::any_of(pipeline.views(), is_counted) ? kMaxViews : pipeline.views_size());
}

absl::StatusOr<std::vector<ViewTree>> BuildViewTrees(const v1::Pipeline& pipeline,
                                                     OpContext& context) {
  LADLE_ASSIGN_OR_RETURN(const Views views, BuildViews(pipeline, context));
  LADLE_ASSIGN_OR_RETURN(const Chain shared,
                         BuildTrunk(pipeline, pipeline.transforms(), "transforms", context));
  std::vector<ViewTree> trees;
  std::set<std::string> held_by_previous;
  Views unused = views;
  for (const v1::Source& source : pipeline.sources()) {
    const std::string place = absl::StrCat("sources[", trees.size(), "]");
    ViewTree tree = {{{.chain = shared, .field = views.empty() ? "image" : ""}}};
    if (!source.transforms().empty()) {
      LADLE_ASSIGN_OR_RETURN(tree.nodes[0].chain, BuildTrunk(pipeline, source.transforms(),
                                                             place + ".transforms", context));
    }
    LADLE_ASSIGN_OR_RETURN(auto held, At(place + ".views", HeldViews(source, views)));
    if (!pipeline.is_training() && !trees.empty() && held != held_by_previous) {
      return Invalid(place, ".views: all sources of an evaluation must have the same views");
    }
    std::map<std::string, int> added;
    for (const std::string& name : held) {
      const int first = AddView(views, name, added, tree);
      for (int draw = 0; draw < std::max(views.at(name).count, 1); ++draw) {
        tree.nodes[first + draw].field = name;
      }
    }
    for (const auto& [name, node] : added) unused.erase(name);
    LADLE_RETURN_IF_ERROR(tree.OutputSizes(std::nullopt).status());
    trees.push_back(std::move(tree));
    held_by_previous = std::move(held);
  }
  if (!unused.empty()) return Invalid("views.", unused.begin()->first, ": no source has this view");
  return trees;
}

}  // namespace ladle
