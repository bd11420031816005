// Makes the ops of `batch_transforms`: MindSpore's, on any field of a batch, and those of mixup.cc.

#pragma once

#include "core/fields/batch_op.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

// `num_classes` is the pipeline's, or 0.
absl::StatusOr<BatchOp> MakeBatchOp(const v1::OneHot& spec, int num_classes);
absl::StatusOr<BatchOp> MakeBatchOp(const v1::TypeCast& spec);
absl::StatusOr<BatchOp> MakeBatchOp(const v1::Duplicate& spec);
absl::StatusOr<BatchOp> MakeBatchOp(const v1::Unique& spec);
// In cutmix_box.cc.
absl::StatusOr<BatchOp> MakeBatchOp(const v1::CutmixBox& spec, v1::Layout layout);
// `place` says where the op stands in the config.
absl::StatusOr<BatchOp> MakeBatchOp(const v1::MixupAndCutmix& spec, const v1::Pipeline& pipeline,
                                    const std::string& place);

// Adds an axis of `num_classes` to a field of classes.
absl::StatusOr<Field> OneHot(const Field& classes, int num_classes, v1::DataType dtype);

}  // namespace ladle
