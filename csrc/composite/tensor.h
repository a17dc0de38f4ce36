// An array whose axes are named by the indices of an expression.
#pragma once

#include "core/types.h"

namespace gemmkit {

// One bit for each index of an expression.
using IndexSet = uint64_t;
inline constexpr int max_indices = 64;

constexpr IndexSet only(int index) { return IndexSet{1} << index; }
constexpr bool has_index(IndexSet set, int index) { return set >> index & 1; }
// The built-in would call the compiler's library, which the engine does without.
constexpr int count_indices(IndexSet set) {
  int count = 0;
  for (; set; set &= set - 1) ++count;
  return count;
}
constexpr int lowest_index(IndexSet set) { return __builtin_ctzll(set); }

// The product of those indices' lengths, which may exceed an Index.
template <class Length>
double elements_of(IndexSet set, const Length* lengths) {
  double product = 1;
  for (; set; set &= set - 1) product *= double(lengths[lowest_index(set)]);
  return product;
}

struct NamedTensor {
  Byte* data;
  DType type;
  int rank;
  const intptr_t *shape, *strides;  // Strides are in bytes.
  uint8_t indices[max_indices];     // The one that runs along each axis.

  IndexSet index_set() const {
    IndexSet set = 0;
    for (int axis = 0; axis < rank; ++axis) set |= only(indices[axis]);
    return set;
  }
  // Over all the axes of a diagonal. 0 if the index is absent or broadcast.
  Index stride(int index) const {
    Index sum = 0;
    for (int axis = 0; axis < rank; ++axis)
      if (indices[axis] == index && shape[axis] != 1) sum += strides[axis];
    return sum;
  }
  // The tensor's address and type, without strides.
  Matrix corner() const { return {data, 0, 0, type}; }
};

}  // namespace gemmkit
