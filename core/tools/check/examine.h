// One pass over all of a dataset, for the commands that read everything.

#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/images/sample_image.h"

namespace ladle {

struct Finding {
  int64_t index = 0;
  // OK, or a bad record with its place. The rest is set only if it is OK.
  absl::Status verdict = {};
  const Record* record = nullptr;
  Size size = {};
  // It has just decoded the record's image, unless that has a copy.
  const Decoder* decoder = nullptr;
  SampleImage::Copy copy = SampleImage::Copy::kNone;
};

enum class Examination {
  // As in a server's first passes: seek points and copies are stored, and an image that has either
  // counts as sound. A finding's record may lack its image.
  kFillingTheCache,
  kFromScratch,
};

// Reads each record and checks its whole image. Calls `observer` from several threads at once. Goes
// on after a bad record, but stops at any other error.
absl::Status ExamineRecords(const ImageLoader& images, Examination examination, int threads,
                            absl::FunctionRef<void(const Finding&)> observer);

}  // namespace ladle
