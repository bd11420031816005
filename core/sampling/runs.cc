#include "core/sampling/runs.h"

#include <algorithm>

#include "core/sampling/permutation.h"

namespace ladle {
namespace {

enum Purpose : uint64_t { kTurn, kWholeRuns };

}  // namespace

// A pass is a head, whole stretches and a tail. The records, turned round by a random amount so
// that each pass cuts other runs, are laid out as one section a lane: the lane's short run of the
// head, its short run of the tail, and an even share of the whole runs. The whole runs are then
// shuffled among all lanes and stretches, and the short ones stay spread evenly over the data.
int64_t RecordInRuns(int64_t num_records, int64_t run_length, Lanes lanes, Rng rng,
                     int64_t offset) {
  const int64_t width = lanes.count;
  const int64_t stretch = width * run_length;
  const int64_t begin = (lanes.start % stretch + stretch) % stretch;
  const int64_t head = std::min((stretch - begin) % stretch, num_records);
  const int64_t stretches = (num_records - head) / stretch;
  const int64_t tail = (num_records - head) % stretch;

  // How many of a stretch's first `end` positions are in lanes before `lane`.
  const auto before = [width](int64_t lane, int64_t end) {
    return end / width * lane + std::min(end % width, lane);
  };
  const auto head_before = [&](int64_t lane) {
    return before(lane, begin + head) - before(lane, begin);
  };
  const auto section = [&](int64_t lane) {
    return head_before(lane) + before(lane, tail) + lane * stretches * run_length;
  };

  const int64_t lane = (begin + offset) % width;
  int64_t place = 0;
  if (offset < head) {
    place = section(lane) + offset / width;
  } else if (const int64_t into_tail = offset - (num_records - tail); into_tail >= 0) {
    place = section(lane) + head_before(lane + 1) - head_before(lane) + into_tail / width;
  } else {
    const int64_t past_head = offset - head;
    const int64_t run =
        Permutation(stretches * width, rng.Fork(kWholeRuns))(past_head / stretch * width + lane);
    place = section(run / stretches + 1) - (stretches - run % stretches) * run_length +
            past_head % stretch / width;
  }
  return (place + static_cast<int64_t>(rng.Fork(kTurn).Below(num_records))) % num_records;
}

}  // namespace ladle
