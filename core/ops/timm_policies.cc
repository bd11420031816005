// timm's RandAugment and AutoAugment.

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/choices.h"
#include "core/ops/make_op.h"
#include "core/ops/sub_policies.h"
#include "core/ops/timm_ops.h"

namespace ladle {
namespace {

constexpr Range kLevels = {0, 100};
constexpr Range kDeviations = {0, 1e6};
constexpr int kMaxChoices = 256;

// What a string such as "rand-m9-mstd0.5-inc1" says.
struct RandConfig {
  double level = kNominalLevel;
  double level_std = 0;
  double max_level = kNominalLevel;
  double layers = 2;
  double probability = 0.5;
  // Below 0 without `inc`. timm takes any number after it as true, even 0.
  double increasing = -1;
  std::string set;
};

absl::Status ReadPart(std::string_view part, RandConfig& config) {
  struct Key {
    std::string_view name;
    double RandConfig::* value;
    Range allowed;
  };
  static constexpr auto kKeys = std::to_array<Key>({{"m", &RandConfig::level, kLevels},
                                                    {"mstd", &RandConfig::level_std, kDeviations},
                                                    {"mmax", &RandConfig::max_level, {1, 100}},
                                                    {"n", &RandConfig::layers, kLayerCounts},
                                                    {"p", &RandConfig::probability, kProbability},
                                                    {"inc", &RandConfig::increasing, {0}}});
  if (part.size() > 1 && part.front() == 't') {
    config.set = part.substr(1);
    return absl::OkStatus();
  }
  const std::string_view name = part.substr(0, part.find_first_of("0123456789"));
  const auto* key = std::ranges::find(kKeys, name, &Key::name);
  if (key == kKeys.end() || !absl::SimpleAtod(part.substr(name.size()), &(config.*key->value))) {
    return Invalid(Quoted(part), " is none of m, mstd, mmax, n, p and inc followed by a number, ",
                   "nor t followed by the name of a set");
  }
  return CheckRange(name, config.*key->value, key->allowed);
}

absl::StatusOr<RandConfig> ReadConfig(std::string_view text) {
  const std::vector<std::string_view> parts = absl::StrSplit(text, '-');
  if (parts.front() != "rand") {
    return Invalid(Quoted(text), " must start with `rand`, as in rand-m9-mstd0.5-inc1");
  }
  RandConfig config;
  for (const std::string_view part : std::span(parts).subspan(1)) {
    LADLE_RETURN_IF_ERROR(ReadPart(part, config));
  }
  if (config.layers != static_cast<int>(config.layers)) return Invalid("n must be a whole number");
  return config;
}

// The ops that a layer draws from.
struct OpSet {
  std::vector<std::string> names;
  // Empty for a uniform draw.
  std::vector<double> weights = {};
};

absl::StatusOr<OpSet> NamedSet(const RandConfig& config) {
  if (config.set.empty()) {
    const std::string kind = config.increasing >= 0 ? "Increasing" : "";
    return OpSet{{"AutoContrast", "Equalize", "Invert", "Rotate", "Posterize" + kind,
                  "Solarize" + kind, "SolarizeAdd", "Color" + kind, "Contrast" + kind,
                  "Brightness" + kind, "Sharpness" + kind, "ShearX", "ShearY", "TranslateXRel",
                  "TranslateYRel"}};
  }
  if (config.set == "3a") return OpSet{{"SolarizeIncreasing", "Desaturate", "GaussianBlur"}};
  if (config.set == "3aw") {
    return OpSet{{"SolarizeIncreasing", "Desaturate", "GaussianBlur", "Rotate", "ShearX", "ShearY",
                  "PosterizeIncreasing", "AutoContrast", "ColorIncreasing", "SharpnessIncreasing",
                  "ContrastIncreasing", "BrightnessIncreasing", "Equalize", "Invert"},
                 {6, 6, 6, 3, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1}};
  }
  if (config.set == "weights") {
    return OpSet{
        {"Rotate", "ShearX", "ShearY", "TranslateXRel", "TranslateYRel", "ColorIncreasing",
         "SharpnessIncreasing", "AutoContrast", "SolarizeIncreasing", "SolarizeAdd",
         "ContrastIncreasing", "BrightnessIncreasing", "Equalize", "PosterizeIncreasing", "Invert"},
        {60, 40, 40, 20, 20, 5, 5, 5, 1, 1, 1, 1, 1, 1, 1}};
  }
  return Invalid(UnknownName("set", config.set, {"3a", "3aw", "weights"}));
}

absl::StatusOr<OpSet> ReadSet(const v1::TimmRandAugment& spec, const RandConfig& config) {
  if (spec.ops().empty()) {
    if (!spec.weights().empty()) return Invalid("weights go with ops");
    return At("config", NamedSet(config));
  }
  if (!config.set.empty() || config.increasing >= 0) {
    return Invalid("ops names the ops itself, so config cannot have inc or t");
  }
  LADLE_RETURN_IF_ERROR(CheckRange("the number of ops", spec.ops_size(), {1, kMaxChoices}));
  return OpSet{{spec.ops().begin(), spec.ops().end()},
               {spec.weights().begin(), spec.weights().end()}};
}

template <typename Spec>
absl::StatusOr<TimmSettings> ReadSettings(const Spec& spec) {
  TimmSettings settings;
  LADLE_ASSIGN_OR_RETURN(settings.translate_share, LADLE_NUMBER(spec, translate_pct, 0.45, {0, 1}));
  LADLE_ASSIGN_OR_RETURN(settings.translate_pixels,
                         LADLE_NUMBER(spec, translate_const, 250, {0, kMaxOutputSide}));
  LADLE_ASSIGN_OR_RETURN(settings.border, ReadNeutralBorder(spec.fill()));
  for (const int interpolation : spec.interpolation()) {
    LADLE_ASSIGN_OR_RETURN(settings.filters.emplace_back(), ReadWarpFilter(interpolation));
  }
  if (settings.filters.empty()) settings.filters = {Filter::kLinear, Filter::kCubic};
  return settings;
}

// Draws an index by its chance, and spreads that chance over the others.
size_t TakeOne(std::vector<double>& chances, Rng& rng) {
  const size_t picked = rng.Pick(chances);
  chances[picked] = 0;
  if (const double rest = std::accumulate(chances.begin(), chances.end(), 0.0); rest > 0) {
    for (double& chance : chances) chance /= rest;
  }
  return picked;
}

struct TimmStep {
  TimmOp op = {};
  double probability = 1;
  double level = 0;
};

absl::StatusOr<TimmStep> ReadStep(const v1::PolicyStep& spec) {
  TimmStep step = {.level = spec.level()};
  LADLE_ASSIGN_OR_RETURN(step.op, FindTimmOp(spec.op()));
  LADLE_ASSIGN_OR_RETURN(step.probability, LADLE_NUMBER(spec, probability, 1, kProbability));
  LADLE_RETURN_IF_ERROR(CheckRange("level", step.level, {0, kNominalLevel}));
  return step;
}

}  // namespace

OpOrError MakeOp(const v1::TimmRandAugment& spec) {
  LADLE_ASSIGN_OR_RETURN(const RandConfig config, At("config", ReadConfig(spec.config())));
  LADLE_ASSIGN_OR_RETURN(TimmSettings settings, ReadSettings(spec));
  settings.level_std = config.level_std;
  settings.max_level = config.max_level;
  LADLE_ASSIGN_OR_RETURN(const OpSet set, ReadSet(spec, config));
  std::vector<TimmOp> ops;
  for (const std::string& name : set.names) {
    LADLE_ASSIGN_OR_RETURN(ops.emplace_back(), At("ops", FindTimmOp(name)));
  }
  std::vector<double> chances;
  if (!set.weights.empty()) {
    LADLE_ASSIGN_OR_RETURN(chances, ReadChances(set.weights, ops.size()));
    const auto possible = std::ssize(chances) - std::ranges::count(chances, 0.0);
    if (config.layers > possible) {
      return Invalid("n is ", config.layers, ", but with weights no op is drawn twice, and only ",
                     possible, " can be drawn");
    }
  }
  return InfallibleOp([=](Rng& rng, Recipe& recipe) {
    std::vector<double> left = chances;
    for (int layer = 0; layer < config.layers; ++layer) {
      const TimmOp& op = ops[left.empty() ? rng.Below(ops.size()) : TakeOne(left, rng)];
      if (rng.Chance(config.probability)) settings.Apply(op, config.level, rng, recipe);
    }
  });
}

OpOrError MakeOp(const v1::TimmAutoAugment& spec) {
  if (spec.sub_policies().empty()) return Invalid("sub_policies is required");
  LADLE_ASSIGN_OR_RETURN(TimmSettings settings, ReadSettings(spec));
  settings.level_std = spec.magnitude_std();
  LADLE_RETURN_IF_ERROR(CheckRange("magnitude_std", settings.level_std, kDeviations));
  LADLE_ASSIGN_OR_RETURN(const auto policy,
                         ReadSubPolicies<TimmStep>(spec.sub_policies(), ReadStep));
  return InfallibleOp([=](Rng& rng, Recipe& recipe) {
    for (const TimmStep& step : policy[rng.Below(policy.size())]) {
      if (rng.Chance(step.probability)) settings.Apply(step.op, step.level, rng, recipe);
    }
  });
}

}  // namespace ladle
