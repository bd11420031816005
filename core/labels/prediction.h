#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace ladle {

// Keeps each table with an entry a class small.
inline constexpr int kMaxClasses = 1 << 22;

// The most probable class of a record.
struct TopLabel {
  // -1 if the record has none.
  int label = -1;
  float confidence = 0;
};

// What a teacher said about one record.
struct Prediction {
  // Empty if `probabilities` are those of all classes, in order.
  std::vector<int> classes;
  std::vector<float> probabilities;
  // In place of those two: the bytes of an embedding.
  std::string embedding = {};

  // Refuses what no softmax gives, and says what it looks like. `classes` may be empty.
  static absl::StatusOr<Prediction> Checked(std::span<const int64_t> classes,
                                            std::span<const float> probabilities, int num_classes);

  // The same for all classes' probabilities, each moved to its class plus `offset`. A negative one
  // drops the first, a background, and scales the rest to add up to 1. `num_classes` is 0 if it is
  // not known.
  static absl::StatusOr<Prediction> CheckedDense(std::span<const float> stored, int64_t offset,
                                                 int num_classes);

  // The first of the most probable. There must be a probability.
  TopLabel Top() const;
  // 0 for a class that is not listed.
  float ProbabilityOf(int label) const;
  // The `k` most probable, in falling order, with ties in the order given.
  Prediction TopK(int k) const;
};

absl::Status CheckProbability(float value);

}  // namespace ladle
