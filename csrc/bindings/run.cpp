#include "bindings/run.h"

#include <numpy/npy_math.h>

#include "bindings/options.h"
#include "bindings/workspace.h"

namespace gemmkit::bindings {

bool read_call_options(const Arguments& arguments, runtime::CallOptions& options) {
  if (!arguments.has_any(arg::call_options)) return true;
  if (PyObject* strict = arguments[arg::strict]) {
    if (!PyBool_Check(strict)) return false;
    options.strict = strict == Py_True;
  }
  if (PyObject* workspace = arguments[arg::workspace])
    if (!(options.workspace = as_workspace(workspace))) return false;
  return read_integer(arguments[arg::threads], 1, max_threads, options.threads);
}

Outcome report(Status status, runtime::FloatFlags flags) {
  if (status == Status::unsupported_types) return Outcome::declined;
  if (status == Status::ok) {
    namespace flag = runtime::float_flag;
    const int errors = (flags & flag::invalid ? NPY_FPE_INVALID : 0) |
                       (flags & flag::overflow ? NPY_FPE_OVERFLOW : 0) |
                       (flags & flag::underflow ? NPY_FPE_UNDERFLOW : 0);
    if (!errors || PyUFunc_GiveFloatingpointErrors("matmul", errors) == 0) return Outcome::done;
  } else if (status == Status::out_of_memory) {
    PyErr_SetString(PyExc_MemoryError, "Cannot allocate scratch memory for the product.");
  } else if (status == Status::impossible_plan) {
    PyErr_SetString(PyExc_ValueError, "No plan for this product has the forced choices.");
  } else if (!PyErr_Occurred()) {  // Otherwise it is what a signal handler raised.
    PyErr_SetString(
        PyExc_RuntimeError,
        "A signal handler forked during this product, and its workers were left behind.");
  }
  return Outcome::failed;
}

Outcome refuse_busy_workspace() {
  PyErr_SetString(PyExc_RuntimeError,
                  "This Workspace is in use by another call. Give each thread its own.");
  return Outcome::failed;
}

PyObject* run_product(Rules rules, const Arguments& arguments, Product& product, const Plan* plan,
                      int threads) {
  runtime::CallOptions options;
  if (!read_call_options(arguments, options)) return declined();
  if (plan) options.threads = threads;
  PyObject* c = provide_result(arguments, product);
  if (!c) return nullptr;
  const Outcome outcome = run(options, rules, [&](runtime::Call& call) {
    return plan ? call.execute(product.problem, *plan) : call.multiply(product.problem);
  });
  if (outcome == Outcome::done && product.result_rank == 0 && !arguments[arg::c])
    return PyArray_Return(reinterpret_cast<PyArrayObject*>(c));
  return result_of(outcome, c);
}

}  // namespace gemmkit::bindings
