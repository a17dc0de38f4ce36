// Cheap proofs that operands meet Problem's contract. Each costs a few steps per axis, and "false"
// means only that it found no proof, unless it says otherwise.
#pragma once

#include "core/types.h"

namespace gemmkit {

// An array of any rank. Strides are in bytes.
struct Layout {
  const Byte* data;
  int rank;
  const intptr_t* shape;
  const intptr_t* strides;
  Index item_size;
};

// The addresses from an array's lowest byte to just past its highest.
struct Extent {
  uintptr_t begin = 0, end = 0;

  GEMMKIT_INLINE bool is_empty() const { return begin == end; }
  GEMMKIT_INLINE bool meets(const Extent& other) const {
    return max(begin, other.begin) < min(end, other.end);
  }
};

// False exactly if the array runs off an end of the address space, or spans more than an Index.
GEMMKIT_INLINE bool find_extent(const Layout& array, Extent& extent) {
  Index below = 0, span = array.item_size;
  bool overflow = false;
  for (int axis = 0; axis < array.rank; ++axis) {
    if (array.shape[axis] == 0) {
      extent = {};
      return true;
    }
    Index reach = 0;
    overflow |= __builtin_mul_overflow(array.shape[axis] - 1, array.strides[axis], &reach);
    if (reach < 0) {
      overflow |= __builtin_sub_overflow(below, reach, &below);
      overflow |= __builtin_sub_overflow(span, reach, &span);
    } else {
      overflow |= __builtin_add_overflow(span, reach, &span);
    }
  }
  overflow |= __builtin_sub_overflow(reinterpret_cast<uintptr_t>(array.data), below, &extent.begin);
  overflow |= __builtin_add_overflow(extent.begin, span, &extent.end);
  return !overflow;
}

// The rest take arrays that have an extent, and not an empty one.

// The bytes that an array touches, modulo a period: at most `length` from `start`, wrapping round.
struct Arc {
  uint64_t start, length;
};
Arc arc_of(const Layout& array, Index period);

// No two elements share a byte, because each axis steps over all those with smaller strides.
bool has_distinct_elements(const Layout& array);

// No byte belongs to both, because they keep to different parts of a period that one of their
// strides gives: blocks of one parent array side by side, or its odd and its even columns.
bool are_interleaved(const Layout& x, const Layout& y);

}  // namespace gemmkit
