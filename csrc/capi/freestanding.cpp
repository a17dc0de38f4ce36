// The C API with no operating system: default knobs, and only the caller's memory and threads.
#include "capi/host.h"
#include "runtime/cpu.h"
#include "runtime/float_env.h"

namespace gemmkit::capi {
namespace {

Machine examine_machine() {
  Machine machine{.backend = backends, .caches = runtime::detect_caches()};
  const CpuFeatures features = runtime::detect_features();
  for (int index = 0; index < backend_count; ++index)
    if (runtime::supports(features, backends[index])) machine.backend = &backends[index];
  machine.cpu = cpu_of(runtime::detect_model());
  return machine;
}

}  // namespace

// Kept, since CPUID takes microseconds in a virtual machine. Threads that race store equal values.
Machine machine() {
  constexpr int count = sizeof(Machine) / sizeof(uintptr_t);
  static constinit uintptr_t kept[count] = {};
  static constinit bool is_kept = false;
  uintptr_t words[count];
  if (__atomic_load_n(&is_kept, __ATOMIC_ACQUIRE)) {
    for (int i = 0; i < count; ++i) words[i] = __atomic_load_n(&kept[i], __ATOMIC_RELAXED);
    return __builtin_bit_cast(Machine, words);
  }
  const Machine examined = examine_machine();
  __builtin_memcpy(words, &examined, sizeof words);
  for (int i = 0; i < count; ++i) __atomic_store_n(&kept[i], words[i], __ATOMIC_RELAXED);
  __atomic_store_n(&is_kept, true, __ATOMIC_RELEASE);
  return examined;
}

const char* isa_error() { return nullptr; }

Status make_plan(const Problem& problem, const CallMeans& means, Plan& plan) {
  const Settings settings = settings_for(means.executor ? means.threads : 1, means.strict);
  return gemmkit::make_plan(problem, machine(), settings, plan);
}

Status multiply(const Problem& problem, const CallMeans& means) {
  const runtime::StrictRounding rounding(means.strict == 1);
  Plan plan;
  if (const Status status = make_plan(problem, means, plan); status != Status::ok) return status;
  LoneWorker lone;
  return execute(problem, plan, machine(), means.scratch ? *means.scratch : lone,
                 means.executor ? *means.executor : lone);
}

Settings settings_for(int threads, int strict) {
  return {.threads = max(threads, 1), .strict = strict == 1};
}

}  // namespace gemmkit::capi
