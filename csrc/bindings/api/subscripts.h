// einsum's subscripts, as a string or as lists, and its path. Whatever NumPy would refuse is
// declined, without an exception, so that NumPy words the error.
#pragma once

#include "bindings/common/array.h"

#include "composite/order.h"

namespace gemmkit::bindings {

static_assert(NPY_MAXDIMS <= max_indices);

struct Term : NamedTensor {
  PyArrayObject* array;

  // `type` means nothing unless the engine has the array's.
  void read_from(PyArrayObject* given) {
    array = given;
    data = static_cast<Byte*>(PyArray_DATA(array));
    shape = PyArray_DIMS(array);
    strides = PyArray_STRIDES(array);
    read_type(PyArray_DESCR(array), type);
  }
};

// What einsum's `optimize` asks for.
struct Optimize {
  // False, with no exception, unless it is plainly valid for so many operands.
  bool read(PyObject* value, int count);

  bool has_order = false;
  FactorPair order[max_factors];
  double max_elements = __builtin_inf();

 private:
  bool read_path(PyObject* const* steps, Py_ssize_t step_count, int count);
};

// Indices are numbered in the order in which they first appear.
class Expression {
 public:
  // The arrays are in `terms` already. In the list form each is followed by its subscripts in
  // `args`.
  bool read_string(PyObject* subscripts);
  bool read_lists(PyObject* const* args, Py_ssize_t arg_count);

  // The indices that an ellipsis stands for.
  IndexSet ellipsis_indices() const;

  Term terms[max_factors], result;
  uint64_t with_ellipsis = 0;  // One bit for each term that is written with one.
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
