#include "composite/result_layout.h"

namespace gemmkit {
namespace {

enum class AxisRole { column, row, stack };

// Whether the tensor is contiguous along one of the result's indices that the other factor lacks.
bool has_own_unit_stride(const NamedTensor& tensor, IndexSet other, const uint8_t* indices,
                         int rank) {
  for (int axis = 0; axis < rank; ++axis)
    if (!has_index(other, indices[axis]) && tensor.stride(indices[axis]) == size_of(tensor.type))
      return true;
  return false;
}

}  // namespace

void order_as_matrices(const NamedTensor& a, const NamedTensor& b, const uint8_t* indices, int rank,
                       int* inside_out) {
  const IndexSet in_a = a.index_set();
  const IndexSet in_b = b.index_set();
  // The columns come from b, unless only a is contiguous along an index of its own.
  const bool a_gives_columns =
      has_own_unit_stride(a, in_b, indices, rank) && !has_own_unit_stride(b, in_a, indices, rank);
  const auto role_of = [&](int index) {
    if (has_index(in_a & in_b, index)) return AxisRole::stack;
    return has_index(in_a, index) == a_gives_columns ? AxisRole::column : AxisRole::row;
  };
  const auto stride_of = [&](int index) {
    return magnitude((has_index(in_a, index) ? a : b).stride(index));
  };
  // Within a role, the axes follow the order that they have in their factor.
  const auto goes_inside = [&](int x, int y) {
    return role_of(x) != role_of(y) ? role_of(x) < role_of(y) : stride_of(x) < stride_of(y);
  };
  // An insertion sort. It starts from C order, which ties keep.
  for (int count = 0; count < rank; ++count) {
    const int axis = rank - 1 - count;
    int place = count;
    for (; place > 0 && goes_inside(indices[axis], indices[inside_out[place - 1]]); --place)
      inside_out[place] = inside_out[place - 1];
    inside_out[place] = axis;
  }
}

}  // namespace gemmkit
