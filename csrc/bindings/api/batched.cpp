// gemm_batched: many Problems in one call.
#include "bindings/common/array.h"
#include "bindings/common/run.h"

#include <algorithm>
#include <new>
#include <vector>

#include "call/overlap.h"

namespace gemmkit::bindings {
namespace {

// Positions count through the a's, then the b's, then the c's.
bool for_each_doubtful_pair(PyObject* const lists[3], runtime::PairVisitor visit) {
  const Py_ssize_t count = PyTuple_GET_SIZE(lists[0]);
  runtime::BatchOperands operands(3 * count);
  for (int column = 0; column < 3; ++column) {
    const bool is_written = column == 2;
    for (Py_ssize_t i = 0; i < count; ++i) {
      PyObject* item = PyTuple_GET_ITEM(lists[column], i);
      // An input that is only repeated can meet nothing new.
      if (!is_written && i > 0 && item == PyTuple_GET_ITEM(lists[column], i - 1)) continue;
      if (PyArrayObject* array = as_plain_array(item))
        operands.add(layout_of(array), column * count + i, is_written);
    }
  }
  return operands.for_each_doubtful_pair(visit);
}

struct ProblemList {
  std::vector<Problem> problems;
  std::vector<StackAxis> axes;
};

// The a's, b's, c's, alphas and betas.
constexpr arg::Name column_names[] = {arg::a, arg::b, arg::c, arg::alpha, arg::beta};

bool have_one_length(PyObject* const* tuples, int count) {
  return std::all_of(tuples, tuples + count, [&](PyObject* tuple) {
    return PyTuple_Check(tuple) && PyTuple_GET_SIZE(tuple) == PyTuple_GET_SIZE(tuples[0]);
  });
}

Outcome read_batch(PyObject* const* columns, Arguments arguments, Trust trust, ProblemList& batch,
                   PyObject* results) try {
  bool has_given_c = false;
  batch.problems.reserve(PyList_GET_SIZE(results));
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(results); ++i) {
    for (int column = 0; column < std::ssize(column_names); ++column)
      arguments.put(column_names[column], PyTuple_GET_ITEM(columns[column], i));
    has_given_c |= arguments[arg::c] != nullptr;
    Product product;
    if (!read_product(Rules::floating, arguments, trust, product) || product.problem.epilogue)
      return Outcome::declined;
    PyObject* c = provide_result(arguments, product);
    if (!c) return Outcome::failed;
    PyList_SET_ITEM(results, i, c);
    batch.problems.push_back(product.problem);
    batch.axes.insert(batch.axes.end(), product.stack, product.stack + product.problem.stack_rank);
  }
  const StackAxis* axes = batch.axes.data();
  for (Problem& problem : batch.problems) {
    problem.stack = axes;
    axes += problem.stack_rank;
  }
  const bool is_safe = trust == Trust::validated || !has_given_c ||
                       for_each_doubtful_pair(columns, [](auto, auto) { return false; });
  return is_safe ? Outcome::done : Outcome::declined;
} catch (const std::bad_alloc&) {
  PyErr_NoMemory();
  return Outcome::failed;
}

// run_batched(a, b, c, alpha, beta, options, validated), the first five being tuples.
PyObject* run_batched(PyObject*, PyObject* const* args, Py_ssize_t count) {
  Arguments arguments;
  runtime::CallOptions options;
  if (count != 7 || !have_one_length(args, 5) || !PyDict_Check(args[5]) ||
      !arguments.read(args[5]) || !read_call_options(arguments, options))
    return declined();
  PyObject* results = PyList_New(PyTuple_GET_SIZE(args[0]));
  if (!results) return nullptr;
  // A raw pointer, because no destructor may be pending while the GIL is released.
  auto* batch = new (std::nothrow) ProblemList;
  if (!batch) PyErr_NoMemory();
  const Trust trust = args[6] == Py_True ? Trust::validated : Trust::none;
  Outcome outcome = batch ? read_batch(args, arguments, trust, *batch, results) : Outcome::failed;
  if (outcome == Outcome::done) {
    Handlers handlers = Handlers::meanwhile;
    for (const Problem& problem : batch->problems)
      if (handlers_for(problem) == Handlers::afterwards) handlers = Handlers::afterwards;
    const auto multiply = [&](runtime::Call& call) {
      return call.multiply_each(batch->problems.data(), std::ssize(batch->problems));
    };
    outcome = run(options, nullptr, multiply, handlers);
  }
  delete batch;
  return result_of(outcome, results);
}

// visit_doubtful_pairs(a, b, c, visit), the first three being tuples.
PyObject* visit_doubtful_pairs(PyObject*, PyObject* const* args, Py_ssize_t count) try {
  if (count != 4 || !have_one_length(args, 3))
    return PyErr_Format(PyExc_TypeError, "Expected three tuples of one length and a function.");
  const bool finished = for_each_doubtful_pair(args, [&](Py_ssize_t written, Py_ssize_t other) {
    PyObject* result = PyObject_CallFunction(args[3], "nn", written, other);
    Py_XDECREF(result);
    return result != nullptr;
  });
  return finished ? Py_NewRef(Py_None) : nullptr;
} catch (const std::bad_alloc&) {
  return PyErr_NoMemory();
}

}  // namespace

bool add_batched(PyObject* module) {
  static PyMethodDef functions[] = {
      {"run_batched", as_method(run_batched), METH_FASTCALL, nullptr},
      {"visit_doubtful_pairs", as_method(visit_doubtful_pairs), METH_FASTCALL, nullptr},
      {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace gemmkit::bindings
