// Makes Calls for a Python thread.
//
// Once the interpreter is shutting down, a daemon thread that asks for the GIL back is ended by
// unwinding. So no function from the entry point down to here may be noexcept, or hold an object
// with a destructor while it takes the GIL.
#pragma once

#include "bindings/product.h"
#include "bindings/signals.h"

namespace gemmkit::bindings {

// `declined` leaves C untouched and sets no exception; `failed` sets one.
enum class Outcome { done, declined, failed };

// `threads`, `strict` and `workspace`. False, with no exception, if one is not plainly valid.
bool read_call_options(const Arguments& arguments, runtime::CallOptions& options);

// Raises what the status stands for, and hands the flags to np.errstate. They need no sifting,
// since the spare lanes of a vector hold quiet NaNs, which raise none.
Outcome report(Status status, runtime::FloatFlags flags = 0);
Outcome refuse_busy_workspace();

// Runs work(call), which returns a Status. Only matmul reports floating-point errors.
template <class Work>
GEMMKIT_INLINE Outcome run(runtime::CallOptions options, Rules rules, Work work) {
  auto* workspace = static_cast<runtime::Workspace*>(options.workspace);
  if (workspace && !workspace->try_acquire()) return refuse_busy_workspace();
  PythonCaller caller;
  options.caller = &caller;
  Status status;
  if (rules == Rules::matmul) runtime::take_float_flags();
  {
    runtime::Call call(options);
    status = work(call);
  }
  const runtime::FloatFlags flags = rules == Rules::matmul ? runtime::take_float_flags() : 0;
  if (workspace) workspace->release();
  caller.end_long_work();
  return status == Status::ok && !flags ? Outcome::done : report(status, flags);
}

// Takes the reference of `result`, and gives it, NotImplemented or null.
inline PyObject* result_of(Outcome outcome, PyObject* result) {
  if (outcome == Outcome::done) return result;
  Py_DECREF(result);
  return outcome == Outcome::declined ? declined() : nullptr;
}

// Runs a Product that has been read, and returns C, NotImplemented or null. A kept Plan comes with
// the threads that it was made for, which a log of shapes records.
PyObject* run_product(Rules rules, const Arguments& arguments, Product& product,
                      const Plan* plan = nullptr, int threads = 0);

// The same for matmul(a, b, out) on matrices of one type, where `out` may be null. A loop over
// small ones would otherwise spend more on reading its arguments than on arithmetic.
PyObject* run_plain_matmul(PyObject* a, PyObject* b, PyObject* out);

}  // namespace gemmkit::bindings
