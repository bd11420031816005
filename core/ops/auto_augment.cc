// Policies that draw one of a list of sub-policies, and their ops alone.

#include <algorithm>

#include "core/ops/families.h"
#include "core/ops/make_op.h"
#include "core/ops/parameters.h"
#include "core/ops/policy_tables.h"
#include "core/ops/sub_policies.h"

namespace ladle {
namespace {

Op PolicyAsOp(const Family& family, const Policy& policy) {
  Op op = InfallibleOp([=](Rng& rng, Recipe& recipe) {
    for (const PolicyStep& step : policy[rng.Below(policy.size())]) {
      if (!rng.Chance(step.probability)) continue;
      family.Apply(step.op, step.level, rng, recipe, /*box_probability=*/step.probability / 3);
    }
  });
  op.needs_objects = std::ranges::any_of(policy, [](const SubPolicy& steps) {
    return std::ranges::count(steps, Primitive::kTranslateYOnlyBoxes, &PolicyStep::op) > 0;
  });
  op.output_size = [=](StaticSize input) -> absl::StatusOr<StaticSize> {
    for (const SubPolicy& steps : policy) {
      for (const PolicyStep& step : steps) {
        LADLE_RETURN_IF_ERROR(family.CheckFits(step.op, step.level, input));
      }
    }
    return input;
  };
  return op;
}

template <typename Spec>
absl::StatusOr<PolicyStep> ReadStep(const Spec& spec, const Family& family) {
  LADLE_ASSIGN_OR_RETURN(const Primitive op, family.Find(spec.op()));
  LADLE_ASSIGN_OR_RETURN(const double probability,
                         LADLE_NUMBER(spec, probability, 1, kProbability));
  LADLE_RETURN_IF_ERROR(family.CheckLevel("level", spec.level()));
  return PolicyStep{op, probability, spec.level()};
}

// The user's own sub-policies, or else the named ones.
OpOrError MakePolicyOp(const google::protobuf::RepeatedPtrField<v1::SubPolicy>& own,
                       std::string_view name, Family family) {
  family.levels.high = std::min(family.levels.high, kNominalLevel);
  const auto read_step = [&](const v1::PolicyStep& step) { return ReadStep(step, family); };
  LADLE_ASSIGN_OR_RETURN(const Policy policy, own.empty()
                                                  ? NamedPolicy(name)
                                                  : ReadSubPolicies<PolicyStep>(own, read_step));
  return PolicyAsOp(family, policy);
}

template <typename Spec>
absl::StatusOr<Family> ReadModelGardenFamily(const Spec& spec, ModelGardenConstants fallback) {
  LADLE_ASSIGN_OR_RETURN(const ModelGardenConstants constants, ReadConstants(spec, fallback));
  LADLE_ASSIGN_OR_RETURN(const Border border,
                         ReadBorder(spec.border_mode(), spec.fill(), kMidGray));
  return ModelGardenFamily(constants, border);
}

absl::StatusOr<Family> ReadFamily(const v1::PolicyOp& spec) {
  using Spec = v1::PolicyOp;
  if (spec.family() == Spec::FAMILY_UNSPECIFIED) return Invalid("family is required");
  if (spec.family() == Spec::FAMILY_MODEL_GARDEN) {
    return ReadModelGardenFamily(spec, kRandAugmentConstants);
  }
  if (spec.family() == Spec::FAMILY_NOISY_STUDENT) {
    LADLE_ASSIGN_OR_RETURN(Family family, ReadModelGardenFamily(spec, kNoisyStudentConstants));
    family.levels = kNoisyStudentLevels;
    return family;
  }
  if (spec.has_cutout_const() || spec.has_translate_const() ||
      spec.border_mode() != v1::BORDER_MODE_CONSTANT) {
    return Invalid("this family takes no cutout_const, translate_const or border_mode");
  }
  const bool pillow = spec.family() == Spec::FAMILY_PILLOW;
  LADLE_ASSIGN_OR_RETURN(const Rgb fill, ReadFill(spec.fill(), pillow ? kMidGray : 0));
  if (pillow) return PillowFamily(fill);
  if (spec.family() == Spec::FAMILY_FIXMATCH) return FixmatchFamily(fill);
  return TorchvisionFamily({.wide = spec.family() == Spec::FAMILY_TRIVIAL_AUGMENT_WIDE},
                           Filter::kNearest, fill);
}

}  // namespace

OpOrError MakeOp(const v1::AutoAugment& spec) {
  const std::string& name = spec.augmentation_name();
  if (!name.empty() && !spec.sub_policies().empty()) {
    return Invalid("give either augmentation_name or sub_policies");
  }
  LADLE_ASSIGN_OR_RETURN(Family family, ReadModelGardenFamily(spec, kAutoAugmentConstants));
  return MakePolicyOp(spec.sub_policies(), name.empty() ? "v0" : name, std::move(family));
}

OpOrError MakeOp(const v1::ThreeAugment&) {
  v1::AutoAugment spec;
  spec.set_augmentation_name("deit3_three_augment");
  spec.set_translate_const(20);  // Model Garden derives the blur's greatest sigma, 2, from this.
  return MakeOp(spec);
}

OpOrError MakeOp(const v1::PillowAutoAugment& spec) {
  LADLE_ASSIGN_OR_RETURN(const Rgb fill, ReadFill(spec.fillcolor(), kMidGray, "fillcolor"));
  return MakePolicyOp(spec.sub_policies(), "reduced_imagenet", PillowFamily(fill));
}

OpOrError MakeOp(const v1::TorchvisionAutoAugment& spec) {
  LADLE_ASSIGN_OR_RETURN(Family family, ReadTorchvisionFamily(spec, /*wide=*/false, /*bins=*/10));
  family.ops.push_back(Primitive::kInvert);
  return MakePolicyOp(spec.sub_policies(), "reduced_imagenet", std::move(family));
}

OpOrError MakeOp(const v1::PolicyOp& spec) {
  LADLE_ASSIGN_OR_RETURN(const Family family, ReadFamily(spec));
  LADLE_ASSIGN_OR_RETURN(const PolicyStep step, ReadStep(spec, family));
  return PolicyAsOp(family, {{step}});
}

}  // namespace ladle
