// einsum's subscripts, as a string or as lists. Whatever NumPy would refuse is declined, without an
// exception, so that NumPy words the error.
#pragma once

#include "bindings/python.h"

#include "composite/order.h"

namespace gemmkit::bindings {

// An array, and for each of its axes the index that runs along it.
struct Term {
  PyArrayObject* array;
  int rank;
  uint8_t indices[NPY_MAXDIMS];

  IndexSet index_set() const {
    IndexSet set = 0;
    for (int axis = 0; axis < rank; ++axis) set |= IndexSet{1} << indices[axis];
    return set;
  }
  // Over all the axes of a diagonal. 0 if the index is absent or broadcast.
  Index stride(int index) const {
    Index sum = 0;
    for (int axis = 0; axis < rank; ++axis)
      if (indices[axis] == index && PyArray_DIM(array, axis) != 1)
        sum += PyArray_STRIDE(array, axis);
    return sum;
  }
};

// Indices are numbered in the order in which they first appear.
class Expression {
 public:
  // The arrays are in `terms` already. In the list form each is followed by its subscripts in
  // `args`.
  bool read_string(PyObject* subscripts);
  bool read_lists(PyObject* const* args, Py_ssize_t arg_count);

  Term terms[max_factors], result;
  int count = 0, index_count = 0;
  Index sizes[NPY_MAXDIMS];
  uint8_t labels[NPY_MAXDIMS];  // In the order of the alphabet, capitals first.

 private:
  // Labels below `letters` are written out, and the others count an ellipsis's axes from its last.
  static constexpr int letters = 52, ellipsis = -1;
  struct Written {
    int8_t labels[NPY_MAXDIMS + 1];
    int count = 0;
  };
  bool add_term(const Written& written, Term& term);
  bool add_result(const Written* written);

  uint8_t index_of_[letters + NPY_MAXDIMS] = {};  // Plus one.
  uint64_t seen_ = 0, repeated_ = 0;              // Sets of letters.
  int broadcast_rank_ = 0;
};

}  // namespace gemmkit::bindings
