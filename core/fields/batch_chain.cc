#include "core/fields/batch_chain.h"

#include <algorithm>
#include <memory>

#include "core/fields/field_ops.h"
#include "core/ops/nesting.h"

namespace ladle {
namespace {

using Link = BatchChain::Link;
using Outcomes = BatchChain::Outcomes;

constexpr size_t kMaxForms = 64;

class BatchOpBuilder {
 public:
  using Result = Link;

  explicit BatchOpBuilder(const v1::Pipeline& pipeline) : pipeline_(pipeline) {}

  absl::StatusOr<Link> Leaf(const v1::Transform& spec, const std::string& place, int /*depth*/) {
    LADLE_ASSIGN_OR_RETURN(const BatchOp op, Make(spec, place));
    inputs.insert(op.inputs.begin(), op.inputs.end());
    const auto run = [op, place, name = NameOf(spec)](Fields& fields, Rng rng, RowNotes* notes) {
      if (notes != nullptr) {
        v1::AppliedOp& applied = *notes->explanation.add_batch_ops();
        applied.set_place(place);
        applied.set_name(name);
        applied.set_arguments(op.arguments);
      }
      return At(place, op.run(fields, rng, notes).status());
    };
    const auto dry_run = [op, place](Outcomes& outcomes) -> absl::Status {
      for (Fields& form : outcomes.forms) {
        LADLE_ASSIGN_OR_RETURN(const size_t bytes, At(place, op.run(form, Rng(0), nullptr)));
        outcomes.allocated_bytes += bytes;
      }
      return absl::OkStatus();
    };
    return Link{run, dry_run};
  }

  static Link Sequence(std::vector<Link> links) {
    const auto shared = std::make_shared<const std::vector<Link>>(std::move(links));
    const auto run = [shared](Fields& fields, Rng rng, RowNotes* notes) {
      for (size_t i = 0; i < shared->size(); ++i) {
        LADLE_RETURN_IF_ERROR((*shared)[i].run(fields, rng.Fork(i), notes));
      }
      return absl::OkStatus();
    };
    const auto dry_run = [shared](Outcomes& outcomes) {
      for (const Link& link : *shared) LADLE_RETURN_IF_ERROR(link.dry_run(outcomes));
      return absl::OkStatus();
    };
    return {run, dry_run};
  }

  static Link Choice(std::vector<Link> links, const std::vector<double>& chances) {
    const auto shared = std::make_shared<const std::vector<Link>>(std::move(links));
    const auto run = [shared, chances](Fields& fields, Rng rng, RowNotes* notes) {
      const size_t picked = rng.Pick(chances);
      return (*shared)[picked].run(fields, rng.Fork(picked), notes);
    };
    const auto dry_run = [shared, chances](Outcomes& outcomes) {
      std::vector<Fields>& forms = outcomes.forms;
      const std::vector<Fields> before = std::exchange(forms, {});
      for (size_t i = 0; i < chances.size(); ++i) {
        Outcomes branch = {before};
        LADLE_RETURN_IF_ERROR((*shared)[i].dry_run(branch));
        outcomes.allocated_bytes += branch.allocated_bytes;
        for (Fields& form : branch.forms) {
          if (chances[i] > 0 && std::ranges::count(forms, form) == 0)
            forms.push_back(std::move(form));
        }
        if (forms.size() > kMaxForms) {
          return Invalid("batch_transforms: random choices give the batch more than ", kMaxForms,
                         " different sets of fields");
        }
      }
      return absl::OkStatus();
    };
    return {run, dry_run};
  }

  std::set<std::string> inputs;

 private:
  absl::StatusOr<BatchOp> Make(const v1::Transform& spec, const std::string& place) const {
    switch (spec.op_case()) {
      case v1::Transform::kMixupAndCutmix:
        if (pipeline_.has_pad_batch()) return Invalid("needs images of one size, not pad_batch");
        return MakeBatchOp(spec.mixup_and_cutmix(), pipeline_, place);
      case v1::Transform::kCutmixBox:
        return MakeBatchOp(spec.cutmix_box(), pipeline_.layout());
      case v1::Transform::kOneHot:
        return MakeBatchOp(spec.one_hot(), pipeline_.num_classes());
      case v1::Transform::kTypeCast:
        return MakeBatchOp(spec.type_cast());
      case v1::Transform::kDuplicate:
        return MakeBatchOp(spec.duplicate());
      case v1::Transform::kUnique:
        return MakeBatchOp(spec.unique());
      default:
        return Invalid("works on single images; move it to transforms");
    }
  }

  const v1::Pipeline& pipeline_;
};

}  // namespace

absl::StatusOr<BatchChain> BatchChain::Create(const v1::Pipeline& pipeline) {
  BatchOpBuilder builder(pipeline);
  LADLE_ASSIGN_OR_RETURN(
      std::vector<Link> links,
      Nesting(builder).BuildEach(pipeline.batch_transforms(), "batch_transforms"));
  BatchChain chain;
  chain.all_ = BatchOpBuilder::Sequence(std::move(links));
  chain.inputs_ = std::move(builder.inputs);
  return chain;
}

absl::StatusOr<Outcomes> BatchChain::DryRun(const Fields& fields) const {
  Outcomes outcomes = {.forms = {fields}};
  LADLE_RETURN_IF_ERROR(all_.dry_run(outcomes));
  return outcomes;
}

}  // namespace ladle
