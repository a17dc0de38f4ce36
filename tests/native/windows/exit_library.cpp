// A DLL that uses the pool, also while the process exits. See exit_program.cpp.
#include <windows.h>

#include "runtime/pool.h"

using namespace gemmkit;

// Returns how many of 64 tasks ran.
extern "C" __declspec(dllexport) int run_tasks() {
  std::atomic<int> done = 0;
  runtime::Interrupt interrupt(nullptr, nullptr);
  const auto task = [](const void* context, Index, int) {
    ++*static_cast<std::atomic<int>*>(const_cast<void*>(context));
  };
  runtime::assume_cpus(8);
  runtime::run_on_pool(8, 64, task, &done, interrupt);
  return done;
}

// Windows runs this after it has killed the workers, wherever they were.
static struct LastCall {
  ~LastCall() {
    const bool was_unloaded = GetEnvironmentVariableW(L"IS_FREEING", nullptr, 0);
    TerminateProcess(GetCurrentProcess(), !was_unloaded && run_tasks() == 64 ? 0 : 1);
  }
} last_call;
