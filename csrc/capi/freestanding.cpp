// The C API with no operating system: one thread, default knobs and only the caller's memory.
#include "capi/host.h"
#include "runtime/cpu.h"
#include "runtime/float_env.h"

namespace gemmkit::capi {
namespace {

class BareHost final : public Executor, public Scratch {
  void run(int, Index tasks, Task task, const void* context) override {
    for (Index index = 0; index < tasks; ++index) task(context, index, 0);
  }
  Byte* reserve(Index) override { return nullptr; }
};

Machine examine_machine() {
  Machine machine{.backend = backends, .caches = runtime::detect_caches()};
  const CpuFeatures features = runtime::detect_features();
  for (int index = 0; index < backend_count; ++index)
    if (runtime::supports(features, backends[index])) machine.backend = &backends[index];
  return machine;
}

// CPUID takes microseconds in a virtual machine. Whoever comes first keeps the answer for all.
Machine machine() {
  static constinit Machine kept;
  static constinit int claimed = 0, ready = 0;
  if (__atomic_load_n(&ready, __ATOMIC_ACQUIRE)) return kept;
  const Machine examined = examine_machine();
  if (!__atomic_exchange_n(&claimed, 1, __ATOMIC_RELAXED)) {
    kept = examined;
    __atomic_store_n(&ready, 1, __ATOMIC_RELEASE);
  }
  return examined;
}

}  // namespace

const Backend* backend() { return machine().backend; }

const char* isa_error() { return nullptr; }

Status make_plan(const Problem& problem, int, int strict, Plan& plan) {
  return gemmkit::make_plan(problem, machine(), {.strict = strict == 1}, plan);
}

Status multiply(const Problem& problem, int, int strict, Scratch* scratch) {
  const runtime::StrictRounding rounding(strict == 1);
  BareHost host;
  return gemmkit::multiply(problem, machine(), {.strict = strict == 1}, scratch ? *scratch : host,
                           host);
}

}  // namespace gemmkit::capi
