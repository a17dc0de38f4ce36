// Makes Calls for a Python thread.
//
// Once the interpreter is shutting down, a daemon thread that asks for the GIL back is ended by
// unwinding. So no function from the entry point down to here may be noexcept, or hold an object
// with a destructor while it takes the GIL.
#pragma once

#include "bindings/common/objects.h"
#include "bindings/common/product.h"
#include "call/call.h"

namespace gemmkit::bindings {

// Only the main thread handles signals, so only its work can be stopped by Ctrl-C.
inline constinit std::atomic<unsigned long> main_thread{0};
inline bool is_main_thread() { return PyThread_get_thread_ident() == main_thread; }

// Runs Python's signal handlers for the main thread while it works without the GIL, and says
// whether one raised. The argument is its PyThreadState.
bool run_signal_handlers(void* thread);

// When the handlers of signals run. NumPy leaves an `out` all old or all new, so they wait while a
// hook writes to one.
enum class Handlers { meanwhile, afterwards };

// A product that adds to C cannot be repeated once it has been stopped halfway, so it finishes.
inline Handlers handlers_for(const Problem& problem) {
  return problem.beta.is_zero() ? Handlers::meanwhile : Handlers::afterwards;
}

// A thread that holds the GIL, and gives it up for long work.
class PythonCaller final : public runtime::Caller {
 public:
  explicit PythonCaller(Handlers handlers = Handlers::meanwhile) : handlers_(handlers) {}
  void begin_long_work(runtime::Interrupt& interrupt) override;
  void end_long_work() {
    if (thread_) PyEval_RestoreThread(thread_);
  }

 private:
  const Handlers handlers_;
  PyThreadState* thread_ = nullptr;
};

// Runs work(poller) without the GIL. False, with an exception set, if a signal stopped it.
template <class Work>
bool run_interruptibly(Work work) {
  struct Signals final : CancelSource {
    bool wants_stop(int) override { return interrupt.check(); }
    runtime::Interrupt interrupt;
  } signals;
  PythonCaller caller;
  caller.begin_long_work(signals.interrupt);
  work(CancelPoller(signals));
  caller.end_long_work();
  return !signals.interrupt.raised();
}

// `declined` leaves C untouched and sets no exception; `failed` sets one.
enum class Outcome { done, declined, failed };

// `threads`, `strict` and `workspace`. False, with no exception, if one is not plainly valid.
bool read_call_options(const Arguments& arguments, runtime::CallOptions& options);

// Raises what the status stands for, and hands the flags to np.errstate. They need no sifting,
// since the spare lanes of a vector hold quiet NaNs, which raise none.
Outcome report(Status status, runtime::FloatFlags flags = 0, const char* name = nullptr);
Outcome refuse_busy_workspace();

// Runs work(call), which returns a Status. With a `name`, it reports floating-point errors.
template <class Work>
GEMMKIT_INLINE Outcome run(runtime::CallOptions options, const char* name, Work work,
                           Handlers handlers = Handlers::meanwhile) {
  auto* workspace = static_cast<runtime::Workspace*>(options.workspace);
  if (workspace && !workspace->try_acquire()) return refuse_busy_workspace();
  PythonCaller caller(handlers);
  options.caller = &caller;
  Status status;
  if (name) runtime::take_float_flags();
  {
    runtime::Call call(options);
    status = work(call);
  }
  const runtime::FloatFlags flags = name ? runtime::take_float_flags() : 0;
  if (workspace) workspace->release();
  caller.end_long_work();
  return status == Status::ok && !flags ? Outcome::done : report(status, flags, name);
}

// Takes the reference of `result`, and gives it, NotImplemented or null.
inline PyObject* result_of(Outcome outcome, PyObject* result) {
  if (outcome == Outcome::done) return result;
  Py_DECREF(result);
  return outcome == Outcome::declined ? declined() : nullptr;
}

// Reads and runs a product, on a kept Plan if there is one. Returns C, NotImplemented or null.
PyObject* attempt(Rules rules, const KeptPlan* kept, Trust trust, arg::Set allowed,
                  Vectorcall given, int threads = runtime::unset);

// The same for matmul(a, b, out) on matrices of one type, where `out` may be null. A loop over
// small ones would otherwise spend more on reading its arguments than on arithmetic.
PyObject* run_plain_matmul(PyObject* a, PyObject* b, PyObject* out, int threads = runtime::unset,
                           const char* warns_as = "matmul");

}  // namespace gemmkit::bindings
