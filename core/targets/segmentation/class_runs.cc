#include "core/targets/segmentation/class_runs.h"

#include <algorithm>
#include <cstdlib>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"

namespace ladle {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

constexpr uint32_t kOwnRun = 0;
constexpr uint32_t kSkips = 3;
// Up to here, a run takes one byte.
constexpr int kMaxShift = 20;

void Append(uint32_t number, std::string& code) {
  uint8_t bytes[5];
  code.append(bytes, CodedOutputStream::WriteVarint32ToArray(number, bytes));
}

void PassRuns(std::span<const ClassRun> above, int end, size_t& place) {
  while (place < above.size() && above[place].end <= end) ++place;
}

void EncodeRow(std::span<const ClassRun> runs, std::span<const ClassRun> above, std::string& code) {
  size_t place = 0;
  int start = 0;
  for (const ClassRun& run : runs) {
    const auto near = above.subspan(place, std::min<size_t>(kSkips, above.size() - place));
    const auto distance = [&](const ClassRun& other) {
      return other.label == run.label ? std::abs(run.end - other.end) : kMaxShift + 1;
    };
    const auto like = std::ranges::min_element(near, {}, distance);
    if (like != near.end() && distance(*like) <= kMaxShift) {
      const auto skip = static_cast<uint32_t>(like - near.begin());
      Append(1 + skip + kSkips * WireFormatLite::ZigZagEncode32(run.end - like->end), code);
      place += skip + 1;
    } else {
      Append(kOwnRun, code);
      Append(run.label + 1, code);
      Append(run.end - start, code);
      PassRuns(above, run.end, place);
    }
    start = run.end;
  }
}

bool DecodeRow(CodedInputStream& code, std::span<const ClassRun> above, int width, int num_classes,
               std::vector<ClassRun>& runs) {
  runs.clear();
  size_t place = 0;
  for (int start = 0; start < width; start = runs.back().end) {
    uint32_t token = 0;
    if (!code.ReadVarint32(&token)) return false;
    int64_t end = 0;
    int64_t label = 0;
    if (token == kOwnRun) {
      uint32_t stored = 0;
      uint32_t length = 0;
      if (!code.ReadVarint32(&stored) || !code.ReadVarint32(&length)) return false;
      end = int64_t{start} + length;
      label = int64_t{stored} - 1;
    } else {
      place += (token - 1) % kSkips;
      if (place >= above.size()) return false;
      end = int64_t{above[place].end} + WireFormatLite::ZigZagDecode32((token - 1) / kSkips);
      label = above[place++].label;
    }
    if (end <= start || end > width || label >= num_classes) return false;
    runs.push_back({static_cast<int>(end), static_cast<int32_t>(label)});
    if (token == kOwnRun) PassRuns(above, runs.back().end, place);
  }
  return true;
}

}  // namespace

void FindRuns(std::span<const int32_t> row, std::vector<ClassRun>& runs) {
  runs.clear();
  const int32_t* const classes = row.data();
  for (int x = 0, width = static_cast<int>(row.size()); x < width;) {
    const int32_t label = classes[x];
    while (x < width && classes[x] == label) ++x;
    runs.push_back({x, label});
  }
}

std::string EncodeRuns(Plane<const int32_t> classes) {
  std::string code;
  std::vector<ClassRun> runs;
  std::vector<ClassRun> above;
  for (int y = 0; y < classes.size.height; ++y) {
    FindRuns(std::span(classes.Row(y), classes.size.width), runs);
    EncodeRow(runs, above, code);
    runs.swap(above);
  }
  return code;
}

bool DecodeRuns(std::string_view code, Size size, int num_classes, UseRuns use) {
  CodedInputStream input(reinterpret_cast<const uint8_t*>(code.data()),
                         static_cast<int>(code.size()));
  std::vector<ClassRun> runs;
  std::vector<ClassRun> above;
  for (int y = 0; y < size.height; ++y) {
    if (!DecodeRow(input, above, size.width, num_classes, runs)) return false;
    use(y, runs);
    runs.swap(above);
  }
  return input.CurrentPosition() == std::ssize(code);
}

}  // namespace ladle
