// The teacher's outputs in a version with `num_augmentations`. A record's details are one output
// for each fixed augmentation: top-k pairs, the probabilities of all classes, or an embedding. Each
// ends in a checksum of its own, so a row of a batch reads just its few bytes, and no table in
// memory grows with the number of outputs. That checksum is never 0, so zeros stand for no output.

#pragma once

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/labels/row_format.h"

namespace ladle {

class LabelVersion;

// Leaves room for the rest of a version's header.
inline constexpr size_t kMaxRecipeBytes = 48 << 10;

// `prediction` must be dense, list at least top_k classes, or hold an embedding of the format's
// size.
void AppendOutput(const RowFormat& format, const Prediction& prediction, int augmentation,
                  std::string& bytes);

// Fails with DATA_LOSS unless `output` is what AppendOutput() gave for that augmentation.
absl::StatusOr<Prediction> DecodeOutput(const RowFormat& format, std::string_view output,
                                        int augmentation);

// The output for one of a labeled record's augmentations, or the hard label that a correction has
// put in the place of them all.
absl::StatusOr<Prediction> ReadOutput(const LabelVersion& version, int64_t record,
                                      int augmentation);
void PrefetchOutput(const LabelVersion& version, int64_t record, int augmentation);

// Gives a record's row, whose outputs are in place, the top label of their mean. A record that
// lacks any of them is unscored, so its row becomes all zeros.
void CompleteRow(const RowFormat& format, std::span<char> row);

// Refuses NaN and infinity, of which a student's loss would only make more.
absl::Status CheckEmbedding(std::string_view embedding, v1::DataType dtype);

// Fails with INVALID_ARGUMENT, naming each setting that differs.
absl::Status CheckSameRecipe(const v1::AugmentationRecipe& written,
                             const v1::AugmentationRecipe& wanted);

}  // namespace ladle
