#include "core/ops/policy_tables.h"

#include <map>

#include "core/base/choices.h"
#include "core/base/status.h"

namespace ladle {
namespace {

using enum Primitive;

// clang-format off: one sub-policy a line.
Policy V0() {
  return {
      {{kEqualize, 0.8, 1}, {kShearY, 0.8, 4}},
      {{kColor, 0.4, 9}, {kEqualize, 0.6, 3}},
      {{kColor, 0.4, 1}, {kRotate, 0.6, 8}},
      {{kSolarize, 0.8, 3}, {kEqualize, 0.4, 7}},
      {{kSolarize, 0.4, 2}, {kSolarize, 0.6, 2}},
      {{kColor, 0.2, 0}, {kEqualize, 0.8, 8}},
      {{kEqualize, 0.4, 8}, {kSolarizeAdd, 0.8, 3}},
      {{kShearX, 0.2, 9}, {kRotate, 0.6, 8}},
      {{kColor, 0.6, 1}, {kEqualize, 1, 2}},
      {{kInvert, 0.4, 9}, {kRotate, 0.6, 0}},
      {{kEqualize, 1, 9}, {kShearY, 0.6, 3}},
      {{kColor, 0.4, 7}, {kEqualize, 0.6, 0}},
      {{kPosterize, 0.4, 6}, {kAutoContrast, 0.4, 7}},
      {{kSolarize, 0.6, 8}, {kColor, 0.6, 9}},
      {{kSolarize, 0.2, 4}, {kRotate, 0.8, 9}},
      {{kRotate, 1, 7}, {kTranslateY, 0.8, 9}},
      {{kShearX, 0, 0}, {kSolarize, 0.8, 4}},
      {{kShearY, 0.8, 0}, {kColor, 0.6, 4}},
      {{kColor, 1, 0}, {kRotate, 0.6, 2}},
      {{kEqualize, 0.8, 4}, {kEqualize, 0, 8}},
      {{kEqualize, 1, 4}, {kAutoContrast, 0.6, 2}},
      {{kShearY, 0.4, 7}, {kSolarizeAdd, 0.6, 7}},
      {{kPosterize, 0.8, 2}, {kSolarize, 0.6, 10}},
      {{kSolarize, 0.6, 8}, {kEqualize, 0.6, 1}},
      {{kColor, 0.8, 6}, {kRotate, 0.4, 5}},
  };
}

Policy ReducedImagenet() {
  return {
      {{kPosterize, 0.4, 8}, {kRotate, 0.6, 9}},
      {{kSolarize, 0.6, 5}, {kAutoContrast, 0.6, 5}},
      {{kEqualize, 0.8, 8}, {kEqualize, 0.6, 3}},
      {{kPosterize, 0.6, 7}, {kPosterize, 0.6, 6}},
      {{kEqualize, 0.4, 7}, {kSolarize, 0.2, 4}},
      {{kEqualize, 0.4, 4}, {kRotate, 0.8, 8}},
      {{kSolarize, 0.6, 3}, {kEqualize, 0.6, 7}},
      {{kPosterize, 0.8, 5}, {kEqualize, 1, 2}},
      {{kRotate, 0.2, 3}, {kSolarize, 0.6, 8}},
      {{kEqualize, 0.6, 8}, {kPosterize, 0.4, 6}},
      {{kRotate, 0.8, 8}, {kColor, 0.4, 0}},
      {{kRotate, 0.4, 9}, {kEqualize, 0.6, 2}},
      {{kEqualize, 0, 7}, {kEqualize, 0.8, 8}},
      {{kInvert, 0.6, 4}, {kEqualize, 1, 8}},
      {{kColor, 0.6, 4}, {kContrast, 1, 8}},
      {{kRotate, 0.8, 8}, {kColor, 1, 2}},
      {{kColor, 0.8, 8}, {kSolarize, 0.8, 7}},
      {{kSharpness, 0.4, 7}, {kInvert, 0.6, 8}},
      {{kShearX, 0.6, 5}, {kEqualize, 1, 9}},
      {{kColor, 0.4, 0}, {kEqualize, 0.6, 3}},
      {{kEqualize, 0.4, 7}, {kSolarize, 0.2, 4}},
      {{kSolarize, 0.6, 5}, {kAutoContrast, 0.6, 5}},
      {{kInvert, 0.6, 4}, {kEqualize, 1, 8}},
      {{kColor, 0.6, 4}, {kContrast, 1, 8}},
      {{kEqualize, 0.8, 8}, {kEqualize, 0.6, 3}},
  };
}

Policy ReducedCifar10() {
  return {
      {{kInvert, 0.1, 7}, {kContrast, 0.2, 6}},
      {{kRotate, 0.7, 2}, {kTranslateX, 0.3, 9}},
      {{kSharpness, 0.8, 1}, {kSharpness, 0.9, 3}},
      {{kShearY, 0.5, 8}, {kTranslateY, 0.7, 9}},
      {{kAutoContrast, 0.5, 8}, {kEqualize, 0.9, 2}},
      {{kShearY, 0.2, 7}, {kPosterize, 0.3, 7}},
      {{kColor, 0.4, 3}, {kBrightness, 0.6, 7}},
      {{kSharpness, 0.3, 9}, {kBrightness, 0.7, 9}},
      {{kEqualize, 0.6, 5}, {kEqualize, 0.5, 1}},
      {{kContrast, 0.6, 7}, {kSharpness, 0.6, 5}},
      {{kColor, 0.7, 7}, {kTranslateX, 0.5, 8}},
      {{kEqualize, 0.3, 7}, {kAutoContrast, 0.4, 8}},
      {{kTranslateY, 0.4, 3}, {kSharpness, 0.2, 6}},
      {{kBrightness, 0.9, 6}, {kColor, 0.2, 8}},
      {{kSolarize, 0.5, 2}, {kInvert, 0, 3}},
      {{kEqualize, 0.2, 0}, {kAutoContrast, 0.6, 0}},
      {{kEqualize, 0.2, 8}, {kEqualize, 0.6, 4}},
      {{kColor, 0.9, 9}, {kEqualize, 0.6, 6}},
      {{kAutoContrast, 0.8, 4}, {kSolarize, 0.2, 8}},
      {{kBrightness, 0.1, 3}, {kColor, 0.7, 0}},
      {{kSolarize, 0.4, 5}, {kAutoContrast, 0.9, 3}},
      {{kTranslateY, 0.9, 9}, {kTranslateY, 0.7, 9}},
      {{kAutoContrast, 0.9, 2}, {kSolarize, 0.8, 3}},
      {{kEqualize, 0.8, 8}, {kInvert, 0.1, 3}},
      {{kTranslateY, 0.7, 9}, {kAutoContrast, 0.9, 1}},
  };
}

Policy Svhn() {
  return {
      {{kShearX, 0.9, 4}, {kInvert, 0.2, 3}},
      {{kShearY, 0.9, 8}, {kInvert, 0.7, 5}},
      {{kEqualize, 0.6, 5}, {kSolarize, 0.6, 6}},
      {{kInvert, 0.9, 3}, {kEqualize, 0.6, 3}},
      {{kEqualize, 0.6, 1}, {kRotate, 0.9, 3}},
      {{kShearX, 0.9, 4}, {kAutoContrast, 0.8, 3}},
      {{kShearY, 0.9, 8}, {kInvert, 0.4, 5}},
      {{kShearY, 0.9, 5}, {kSolarize, 0.2, 6}},
      {{kInvert, 0.9, 6}, {kAutoContrast, 0.8, 1}},
      {{kEqualize, 0.6, 3}, {kRotate, 0.9, 3}},
      {{kShearX, 0.9, 4}, {kSolarize, 0.3, 3}},
      {{kShearY, 0.8, 8}, {kInvert, 0.7, 4}},
      {{kEqualize, 0.9, 5}, {kTranslateY, 0.6, 6}},
      {{kInvert, 0.9, 4}, {kEqualize, 0.6, 7}},
      {{kContrast, 0.3, 3}, {kRotate, 0.8, 4}},
      {{kInvert, 0.8, 5}, {kTranslateY, 0, 2}},
      {{kShearY, 0.7, 6}, {kSolarize, 0.4, 8}},
      {{kInvert, 0.6, 4}, {kRotate, 0.8, 4}},
      {{kShearY, 0.3, 7}, {kTranslateX, 0.9, 3}},
      {{kShearX, 0.1, 6}, {kInvert, 0.6, 5}},
      {{kSolarize, 0.7, 2}, {kTranslateY, 0.6, 7}},
      {{kShearY, 0.8, 4}, {kInvert, 0.8, 8}},
      {{kShearX, 0.7, 9}, {kTranslateY, 0.8, 3}},
      {{kShearY, 0.8, 5}, {kAutoContrast, 0.7, 3}},
      {{kShearX, 0.7, 2}, {kInvert, 0.1, 5}},
  };
}

Policy PanopticDeeplab() {
  return {
      {{kSharpness, 0.4, 1.4}, {kBrightness, 0.2, 2}},
      {{kEqualize, 0, 1.8}, {kContrast, 0.2, 2}},
      {{kSharpness, 0.2, 1.8}, {kColor, 0.2, 1.8}},
      {{kSolarize, 0.2, 1.4}, {kEqualize, 0.6, 1.8}},
      {{kSharpness, 0.2, 0.2}, {kEqualize, 0.2, 1.4}},
  };
}

// Zoph et al., 2020.
Policy DetectionV0() {
  return {
      {{kTranslateX, 0.6, 4}, {kEqualize, 0.8, 10}},
      {{kTranslateYOnlyBoxes, 0.2, 2}, {kCutout, 0.8, 8}},
      {{kSharpness, 0, 8}, {kShearX, 0.4, 0}},
      {{kShearY, 1, 2}, {kTranslateYOnlyBoxes, 0.6, 6}},
      {{kRotate, 0.6, 10}, {kColor, 1, 6}},
  };
}
// clang-format on

// Counting from 1, as the papers' tables do.
Policy Rows(const Policy& policy, std::initializer_list<int> rows) {
  Policy chosen;
  for (const int row : rows) chosen.push_back(policy[row - 1]);
  return chosen;
}

Policy Simple() { return Rows(V0(), {2, 4, 5, 6, 7, 9, 12, 13, 14, 20, 21, 23, 24}); }

Policy Test() { return {{{kTranslateX, 1, 4}, {kEqualize, 1, 10}}}; }

Policy Vit() {
  Policy policy = PanopticDeeplab();
  for (const SubPolicy& row : Rows(ReducedImagenet(), {18, 14, 4, 2})) policy.push_back(row);
  for (SubPolicy& row : policy) row.push_back({kCutout, 0.8, 8});
  return policy;
}

Policy ThreeAugment() { return {{{kGrayscale, 1, 0}}, {{kSolarize, 1, 5}}, {{kBlur, 1, 1}}}; }

}  // namespace

absl::StatusOr<Policy> NamedPolicy(std::string_view name) {
  const std::map<std::string_view, Policy (*)()> policies = {
      {"v0", V0},
      {"simple", Simple},
      {"test", Test},
      {"reduced_imagenet", ReducedImagenet},
      {"reduced_cifar10", ReducedCifar10},
      {"svhn", Svhn},
      {"panoptic_deeplab_policy", PanopticDeeplab},
      {"vit", Vit},
      {"detection_v0", DetectionV0},
      {"deit3_three_augment", ThreeAugment}};
  if (const auto found = policies.find(name); found != policies.end()) return found->second();
  return Invalid(UnknownName("policy", name, KeysOf(policies)));
}

}  // namespace ladle
