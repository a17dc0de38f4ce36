// Turns the arguments of any product into a Problem.
//
// This is the fast path: it accepts what provably needs no judgement and declines the rest, never
// with an exception. The rules and their wording are in _validate.py.
#pragma once

#include "bindings/common/arguments.h"

#include <new>

#include "core/problem.h"

namespace gemmkit::bindings {

// `validated` arguments have passed Python's checks, which are exact where these are cautious.
enum class Trust : bool { none, validated };

// A Problem and all that it points to. It is too large to initialise on every call.
struct Product {
  Product() {}
  Product(const Product&) = delete;

  void visit_with(const BlockVisitor& visitor) {
    if (!problem.epilogue) problem.epilogue = new (&epilogue) Epilogue;
    epilogue.visitor = &visitor;
  }

  Problem problem;
  union {
    Epilogue epilogue;
  };
  union {
    StackAxis stack[max_stack_axes];
  };
  float scale;
  TypeSet addends;             // What a bias or a residual may be.
  PyArray_Descr* result_type;  // Borrowed. It and the shape are C's, whether given or not.
  int result_rank;
  npy_intp result_shape[NPY_MAXDIMS], result_strides[NPY_MAXDIMS];
  bool is_c_ordered, is_validated;
};

// Without a `c`, the Problem describes a new one, but for its address.
bool read_product(Rules rules, const Arguments& arguments, Trust trust, Product& product);

// A new reference to `c`, allocated if it was not given; or null, with an exception.
PyObject* provide_result(const Arguments& arguments, Product& product);

// The options of a product: options.cpp.

// It leaves the target alone if the value is null.
bool read_integer(PyObject* value, long lowest, long highest, int32_t& target);

// The scalars and the epilogue, but for the residual, once the sizes and types are known.
bool read_options(Rules rules, const Arguments& arguments, Product& product);

}  // namespace gemmkit::bindings
