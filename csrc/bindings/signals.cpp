#include "bindings/signals.h"

namespace gemmkit::bindings {
namespace {

constinit std::atomic<unsigned long> main_thread{0};

}  // namespace

void set_main_thread(unsigned long identifier) { main_thread = identifier; }

bool is_main_thread() { return PyThread_get_thread_ident() == main_thread; }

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
  if (is_main_thread()) interrupt.poll_with(run_signal_handlers, thread_);
}

}  // namespace gemmkit::bindings
