#include "engine/check.h"

namespace gemmkit {
namespace {

bool alternate_along_an_axis_of(const Layout& x, const Layout& y) {
  for (int axis = 0; axis < x.rank; ++axis) {
    if (x.shape[axis] == 1 || x.strides[axis] == 0) continue;
    const uint64_t period = magnitude(x.strides[axis]);
    const Arc first = arc_of(x, period), second = arc_of(y, period);
    const uint64_t gap = (second.start + period - first.start) % period;
    if (first.length <= gap && second.length <= period - gap) return true;
  }
  return false;
}

}  // namespace

Arc arc_of(const Layout& array, Index period) {
  uint64_t start = reinterpret_cast<uintptr_t>(array.data), length = array.item_size;
  for (int axis = 0; axis < array.rank; ++axis) {
    if (array.strides[axis] % period == 0) continue;
    const Index reach = (array.shape[axis] - 1) * array.strides[axis];
    start += min<Index>(reach, 0);
    length += magnitude(reach);
  }
  return {start % period, length};
}

bool has_distinct_elements(const Layout& array) {
  for (int axis = 0; axis < array.rank; ++axis) {
    if (array.shape[axis] == 1) continue;
    const Index step = magnitude(array.strides[axis]);
    Index inner_span = array.item_size;
    for (int other = 0; other < array.rank; ++other) {
      if (other == axis || array.shape[other] == 1) continue;
      const Index other_step = magnitude(array.strides[other]);
      if (other_step <= step) inner_span += (array.shape[other] - 1) * other_step;
    }
    if (step < inner_span) return false;
  }
  return true;
}

bool are_interleaved(const Layout& x, const Layout& y) {
  return alternate_along_an_axis_of(x, y) || alternate_along_an_axis_of(y, x);
}

}  // namespace gemmkit
