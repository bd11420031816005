// ArrayRecord files of tf.Example, as TFDS writes them for Grain.

#pragma once

#include <array>
#include <string_view>

#include "core/data/reader.h"

namespace ladle {

inline constexpr auto kArrayRecordExtensions =
    std::to_array<std::string_view>({"array_record", "arrayrecord", "array-record"});

absl::StatusOr<bool> AreArrayRecords(const Input& input);
ReaderOrError OpenArrayRecords(const Input& input);

}  // namespace ladle
