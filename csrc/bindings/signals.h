// Ctrl-C during native work. Only the main thread handles signals, so only its work can be stopped.
#pragma once

#include "bindings/python.h"

#include "runtime/pool.h"

namespace gemmkit::bindings {

void set_main_thread(unsigned long identifier);

// For a thread that works without the GIL, with its PyThreadState as the context: a poll that runs
// Python's signal handlers and says whether one raised. Null on any thread but the main one.
runtime::Interrupt::Poll signal_poll();

// Runs work(poller) without the GIL. False, with an exception set, if a signal stopped it.
template <class Work>
bool run_interruptibly(Work work) {
  struct Signals final : CancelSource {
    explicit Signals(PyThreadState* thread) : interrupt(signal_poll(), thread) {}
    bool wants_stop(int) override { return interrupt.check(); }
    runtime::Interrupt interrupt;
  };
  PyThreadState* thread = PyEval_SaveThread();
  Signals signals(thread);
  work(CancelPoller(signals));
  PyEval_RestoreThread(thread);
  return !signals.interrupt.raised();
}

// After an interrupted product. Needs the GIL.
void ensure_interrupt_error();

}  // namespace gemmkit::bindings
