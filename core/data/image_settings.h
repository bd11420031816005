#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "core/codec/decoder.h"
#include "core/data/reader.h"

namespace ladle {

// Checks a dataset's settings for its images, and fills in the format's defaults.
absl::StatusOr<ImageSettings> ImageSettingsOf(const v1::Dataset& spec,
                                              const Declarations& declared);

// Those that change pixels, as a short text; empty if none does. Saved runs hold this text.
std::string DescribeDecoding(const ImageSettings& settings);

// Fails if `spec` leaves open how the channels of its raw pixels lie. Saved runs take them to lie
// pixel by pixel, so this must stop only a new run.
absl::Status CheckRawOrderIsStated(const v1::Dataset& spec);

}  // namespace ladle
