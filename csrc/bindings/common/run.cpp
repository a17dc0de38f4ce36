#include "bindings/common/run.h"

#include <numpy/npy_math.h>

namespace gemmkit::bindings {

// A handler must neither add to the product's floating-point flags nor clear them.
bool run_signal_handlers(void* thread) {
  const runtime::FloatFlags flags = runtime::take_float_flags();
  PyEval_RestoreThread(static_cast<PyThreadState*>(thread));
  const bool raised = PyErr_CheckSignals() != 0;
  PyEval_SaveThread();
  runtime::take_float_flags();
  runtime::raise_float_flags(flags);
  return raised;
}

void PythonCaller::begin_long_work(runtime::Interrupt& interrupt) {
  thread_ = PyEval_SaveThread();
  if (handlers_ == Handlers::meanwhile && is_main_thread())
    interrupt.poll_with(run_signal_handlers, thread_);
}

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

Outcome report(Status status, runtime::FloatFlags flags, const char* name) {
  if (status == Status::unsupported_types) return Outcome::declined;
  if (status == Status::ok) {
    namespace flag = runtime::float_flag;
    const int errors = (flags & flag::invalid ? NPY_FPE_INVALID : 0) |
                       (flags & flag::overflow ? NPY_FPE_OVERFLOW : 0) |
                       (flags & flag::underflow ? NPY_FPE_UNDERFLOW : 0);
    if (!errors || PyUFunc_GiveFloatingpointErrors(name, errors) == 0) return Outcome::done;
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

PyObject* attempt(Rules rules, const KeptPlan* kept, Trust trust, arg::Set allowed,
                  Vectorcall given, int threads) {
  Arguments arguments;
  if (kept) arguments = kept->defaults;
  Product product;
  runtime::CallOptions options{.threads = threads};
  if (!arguments.read(given, allowed) || !read_product(rules, arguments, trust, product) ||
      !read_call_options(arguments, options))
    return declined();
  if (kept) {
    if (kept->is_mapped) product.visit_with(tuning::idle_map);
    if (!kept->suits(product.problem)) return declined();
    options.threads = kept->threads;  // A log of shapes records them.
  }
  PyObject* c = provide_result(arguments, product);
  if (!c) return nullptr;
  const auto multiply = [&](runtime::Call& call) {
    return kept ? call.execute(product.problem, kept->plan) : call.multiply(product.problem);
  };
  const char* name = rules == Rules::matmul ? "matmul" : nullptr;
  const Outcome outcome = run(options, name, multiply, handlers_for(product.problem));
  if (outcome == Outcome::done && product.result_rank == 0 && !arguments[arg::c])
    return PyArray_Return(reinterpret_cast<PyArrayObject*>(c));
  return result_of(outcome, c);
}

}  // namespace gemmkit::bindings
