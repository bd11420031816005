#include "core/labels/box_row.h"

#include <algorithm>
#include <cstring>

#include "core/base/status.h"
#include "core/labels/label_version.h"

namespace ladle {
namespace {

// The height, the width, and 1 if the image was upright.
using Head = std::array<int32_t, 3>;
static_assert(sizeof(ScoredBox) == 24, "boxes are stored as they lie in memory");

}  // namespace

size_t BoxRow::CountIn(size_t bytes) {
  return (bytes - std::min(bytes, sizeof(Head))) / sizeof(ScoredBox);
}

OpaqueRow BoxRow::Encode() const {
  const Head head = {height, width, is_upright ? 1 : 0};
  OpaqueRow row = {boxes.empty() ? TopLabel{0, 0} : boxes[0].top(), ""};
  row.bytes.append(reinterpret_cast<const char*>(&head), sizeof head);
  for (const ScoredBox& box : boxes) {
    row.bytes.append(reinterpret_cast<const char*>(&box), sizeof box);
  }
  return row;
}

absl::StatusOr<BoxRow> BoxRow::Decode(std::string_view bytes, int num_classes) {
  const auto damaged = [] { return absl::DataLossError("the file is damaged: impossible boxes"); };
  const size_t count = CountIn(bytes.size());
  if (bytes.size() != sizeof(Head) + count * sizeof(ScoredBox)) return damaged();
  Head head = {};
  bytes.copy(reinterpret_cast<char*>(&head), sizeof head);
  if (head[0] < 1 || head[1] < 1 || head[2] < 0 || head[2] > 1) return damaged();
  BoxRow row = {head[0], head[1], head[2] == 1, std::vector<ScoredBox>(count)};
  bytes.copy(reinterpret_cast<char*>(row.boxes.data()), count * sizeof(ScoredBox), sizeof head);
  const auto is_possible = [&](const ScoredBox& box) {
    const auto [left, top, right, bottom] = box.sides;
    return 0 <= left && left <= right && right <= row.width && 0 <= top && top <= bottom &&
           bottom <= row.height && box.label >= 0 && box.label < num_classes && box.score >= 0 &&
           box.score <= 1;
  };
  if (std::ranges::all_of(row.boxes, is_possible)) return row;
  return damaged();
}

absl::StatusOr<BoxRow> BoxRow::Read(const LabelVersion& version, int64_t record) {
  LADLE_ASSIGN_OR_RETURN(const std::string bytes, version.ReadOpaque(record));
  return At(version.FileOf(record).file().path(), Decode(bytes, version.num_classes()));
}

}  // namespace ladle
