// Finds the part of a warped row that comes from inside the source.

#pragma once

namespace ladle {

// Narrows a range of x to where `coordinate(x)`, which is monotonic, is from 0 up to `size`. NaN is
// outside.
template <typename Coordinate>
void NarrowToInside(Coordinate coordinate, bool falling, int size, int& begin, int& end) {
  const auto first_where = [&](auto holds) {
    int low = begin;
    int high = end;
    if (low == high || holds(coordinate(low))) return low;
    if (!holds(coordinate(high - 1))) return high;
    while (low < high) {
      const int middle = (low + high) / 2;
      if (holds(coordinate(middle))) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  };
  begin = first_where([&](auto at) { return falling ? at < size : at >= 0; });
  end = first_where([&](auto at) { return !(at >= 0 && at < size); });
}

}  // namespace ladle
