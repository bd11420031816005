// A mask as the runs of one class in each row. An outline moves little from row to row, so, as in a
// fax, most runs are told by how they differ from a run above.
//
// The code is a list of varints. A place in the row above starts at its first run. Then, for each
// run:
//   0, class + 1, length   A run of its own. The place moves past the runs that end no later.
//   1 + skip + 3 * shift   The run `skip` after the place, with its end moved by the zigzag number
//                          `shift`. The place moves to the run after that one.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/kernels/nearest.h"

namespace ladle {

// It starts where the one before it in its row ends.
struct ClassRun {
  int end;
  // -1 for no class.
  int32_t label;
};

// Replaces `runs` with those of a row.
void FindRuns(std::span<const int32_t> row, std::vector<ClassRun>& runs);

std::string EncodeRuns(Plane<const int32_t> classes);

// Gets each row in turn. Its runs cover it exactly.
using UseRuns = absl::FunctionRef<void(int y, std::span<const ClassRun> runs)>;

// False unless `code` is that of a mask of this size, whose classes are below `num_classes`.
bool DecodeRuns(std::string_view code, Size size, int num_classes, UseRuns use);

}  // namespace ladle
