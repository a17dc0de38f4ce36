// The C API with no operating system: one thread, default knobs and only the caller's memory.
#include "capi/host.h"
#include "plan/cpu_profile.h"
#include "runtime/cpu.h"
#include "runtime/float_env.h"

namespace gemmkit::capi {
namespace {

Machine examine_machine() {
  Machine machine{.backend = backends, .caches = runtime::detect_caches()};
  const CpuFeatures features = runtime::detect_features();
  for (int index = 0; index < backend_count; ++index)
    if (runtime::supports(features, backends[index])) machine.backend = &backends[index];
  machine.profile = profile_for(runtime::detect_model(), *machine.backend);
  return machine;
}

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

}  // namespace

const Backend* backend() { return machine().backend; }

const char* isa_error() { return nullptr; }

Status make_plan(const Problem& problem, int, int strict, Plan& plan) {
  return gemmkit::make_plan(problem, machine(), {.strict = strict == 1}, plan);
}

Status multiply(const Problem& problem, int, int strict, Scratch* scratch) {
  const runtime::StrictRounding rounding(strict == 1);
  LoneWorker host;
  return gemmkit::multiply(problem, machine(), {.strict = strict == 1}, scratch ? *scratch : host,
                           host);
}

Settings settings_for(int threads, int strict) {
  return {.threads = max(threads, 1), .strict = strict == 1};
}

bool measure_hardware(predict::Hardware&) { return false; }

}  // namespace gemmkit::capi
