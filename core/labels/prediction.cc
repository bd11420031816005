#include "core/labels/prediction.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/status.h"

namespace ladle {
namespace {

// What a softmax in bfloat16 may be off by, and more.
constexpr double kTolerance = 0.02;

absl::Status CheckClasses(std::vector<int64_t> classes, int num_classes) {
  std::ranges::sort(classes);
  for (const int64_t label : {classes.front(), classes.back()}) {
    if (label < 0 || label >= num_classes) {
      return Invalid("class ", label, " is outside 0 to ", num_classes - 1);
    }
  }
  const auto twice = std::ranges::adjacent_find(classes);
  return twice == classes.end() ? absl::OkStatus() : Invalid("class ", *twice, " is listed twice");
}

}  // namespace

absl::Status CheckProbability(float value) {
  if (value >= 0 && value <= 1 + kTolerance) return absl::OkStatus();
  if (std::isnan(value)) return Invalid("a probability is NaN");
  return Invalid("a probability is ", value, "; if these are logits, apply softmax first");
}

absl::StatusOr<Prediction> Prediction::Checked(std::span<const int64_t> classes,
                                               std::span<const float> probabilities,
                                               int num_classes) {
  const bool dense = classes.empty();
  if (probabilities.size() != (dense ? num_classes : classes.size())) {
    return Invalid("there are ", probabilities.size(), " probabilities for ",
                   dense ? num_classes : classes.size(), " classes");
  }
  if (!dense) LADLE_RETURN_IF_ERROR(CheckClasses({classes.begin(), classes.end()}, num_classes));
  double sum = 0;
  for (const float value : probabilities) {
    if (!(value >= 0 && value <= 1)) LADLE_RETURN_IF_ERROR(CheckProbability(value));
    sum += value;
  }
  if (sum > 1 + kTolerance || (dense && sum < 1 - kTolerance)) {
    return Invalid("the probabilities add up to ", sum, ", not 1; if these are logits or sigmoid ",
                   "scores, apply softmax instead");
  }
  return Prediction{{classes.begin(), classes.end()}, {probabilities.begin(), probabilities.end()}};
}

absl::StatusOr<Prediction> Prediction::CheckedDense(std::span<const float> stored, int64_t offset,
                                                    int num_classes) {
  const int64_t classes = std::ssize(stored) + offset;
  if (classes < 1 || classes > kMaxClasses || (num_classes > 0 && classes != num_classes)) {
    return Invalid(stored.size(), " probabilities with label_offset ", offset, " make ", classes,
                   " classes, but num_classes is ", num_classes);
  }
  LADLE_ASSIGN_OR_RETURN(Prediction dense, Prediction::Checked({}, stored, std::ssize(stored)));
  std::vector<float>& values = dense.probabilities;
  if (offset < 0) {
    const bool had_any = std::any_of(values.begin(), values.begin() - offset, std::identity());
    values.erase(values.begin(), values.begin() - offset);
    const double rest = std::accumulate(values.begin(), values.end(), 0.0);
    for (float& value : values) {
      if (had_any) value = rest > 0 ? value / rest : 1.0 / classes;
    }
  }
  if (offset > 0) values.insert(values.begin(), offset, 0);
  return dense;
}

TopLabel Prediction::Top() const {
  const int best = std::ranges::max_element(probabilities) - probabilities.begin();
  return {classes.empty() ? best : classes[best], probabilities[best]};
}

float Prediction::ProbabilityOf(int label) const {
  const size_t place =
      classes.empty() ? label : std::ranges::find(classes, label) - classes.begin();
  return place < probabilities.size() ? probabilities[place] : 0;
}

Prediction Prediction::TopK(int k) const {
  std::vector<int> places(probabilities.size());
  std::iota(places.begin(), places.end(), 0);
  std::partial_sort(places.begin(), places.begin() + k, places.end(), [this](int a, int b) {
    return std::pair(probabilities[b], a) < std::pair(probabilities[a], b);
  });
  Prediction top = {std::vector<int>(k), std::vector<float>(k)};
  for (int i = 0; i < k; ++i) {
    top.classes[i] = classes.empty() ? places[i] : classes[places[i]];
    top.probabilities[i] = probabilities[places[i]];
  }
  return top;
}

}  // namespace ladle
