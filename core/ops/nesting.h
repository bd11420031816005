// Walks a list of transforms and the lists nested in it. Image ops and batch ops share this.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/ops/parameters.h"
#include "ladle/v1/transforms.pb.h"

namespace ladle {

using TransformList = google::protobuf::RepeatedPtrField<v1::Transform>;

// In one list, with all that is nested in it.
inline constexpr int kMaxOps = 256;

// The config's name for the op, such as "resize"; empty if the entry names none.
inline std::string_view NameOf(const v1::Transform& spec) {
  const auto* field = v1::Transform::descriptor()->FindFieldByNumber(spec.op_case());
  return field == nullptr ? "" : field->name();
}

// `Builder` makes its kind of op, `Builder::Result`, through
//   Leaf(spec, place, depth)          any op that holds no others
//   Sequence(ops)                     all in order; of none, the identity
//   Choice(ops, chances)              one, drawn by chances that add up to 1
template <typename Builder>
class Nesting {
 public:
  using Result = Builder::Result;

  explicit Nesting(Builder& builder) : builder_(builder) {}

  absl::StatusOr<std::vector<Result>> BuildEach(const TransformList& list, const std::string& place,
                                                int depth = 0) {
    if (depth > 0 && list.empty()) return Invalid(place, " is empty; it takes at least one op");
    std::vector<Result> ops;
    for (const v1::Transform& spec : list) {
      const std::string entry = absl::StrCat(place, "[", ops.size(), "]");
      if (NameOf(spec).empty()) return Invalid(entry, ": names no op");
      if (++count_ > kMaxOps) return Invalid(entry, ": more than ", kMaxOps, " ops in one list");
      LADLE_ASSIGN_OR_RETURN(Result op, Build(spec, absl::StrCat(entry, ".", NameOf(spec)), depth));
      ops.push_back(std::move(op));
    }
    return ops;
  }

 private:
  absl::StatusOr<Result> Build(const v1::Transform& spec, const std::string& place, int depth) {
    const auto nested = [&](const auto& holder) {
      return BuildEach(holder.transforms(), place + ".transforms", depth + 1);
    };
    if (spec.has_identity()) return builder_.Sequence({});
    if (spec.has_compose()) {
      LADLE_ASSIGN_OR_RETURN(std::vector<Result> ops, nested(spec.compose()));
      return builder_.Sequence(std::move(ops));
    }
    if (spec.has_random_apply()) {
      LADLE_ASSIGN_OR_RETURN(
          const double chance,
          At(place, LADLE_NUMBER(spec.random_apply(), probability, 0.5, kProbability)));
      LADLE_ASSIGN_OR_RETURN(std::vector<Result> ops, nested(spec.random_apply()));
      return builder_.Choice({builder_.Sequence(std::move(ops)), builder_.Sequence({})},
                             {chance, 1 - chance});
    }
    if (spec.has_random_choice()) {
      LADLE_ASSIGN_OR_RETURN(std::vector<Result> ops, nested(spec.random_choice()));
      LADLE_ASSIGN_OR_RETURN(const std::vector<double> chances,
                             At(place, ReadChances(spec.random_choice().weights(), ops.size())));
      return builder_.Choice(std::move(ops), chances);
    }
    return At(place, builder_.Leaf(spec, place, depth));
  }

  Builder& builder_;
  int count_ = 0;
};

}  // namespace ladle
