// Ctrl-C during native work. Only the main thread handles signals, so only its work can be stopped.
#pragma once

#include "bindings/python.h"

#include "call/call.h"

namespace gemmkit::bindings {

void set_main_thread(unsigned long identifier);

bool is_main_thread();

// Runs Python's signal handlers for the main thread while it works without the GIL, and says
// whether one raised. The argument is its PyThreadState.
bool run_signal_handlers(void* thread);

// A thread that holds the GIL, and gives it up for long work.
class PythonCaller final : public runtime::Caller {
 public:
  void begin_long_work(runtime::Interrupt& interrupt) override;
  void end_long_work() {
    if (thread_) PyEval_RestoreThread(thread_);
  }

 private:
  PyThreadState* thread_ = nullptr;
};

// Runs work(poller) without the GIL. False, with an exception set, if a signal stopped it.
template <class Work>
bool run_interruptibly(Work work) {
  struct Signals final : CancelSource {
    bool wants_stop(int) override { return interrupt.check(); }
    runtime::Interrupt interrupt{nullptr, nullptr};
  } signals;
  PythonCaller caller;
  caller.begin_long_work(signals.interrupt);
  work(CancelPoller(signals));
  caller.end_long_work();
  return !signals.interrupt.raised();
}

}  // namespace gemmkit::bindings
