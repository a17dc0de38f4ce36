// The C API on the hosted runtime: environment, thread pool and memory.
#include "call/call.h"
#include "capi/host.h"
#include "runtime/machine.h"

namespace gemmkit::capi {
namespace {

runtime::CallOptions call_options(int threads, int strict, Scratch* scratch) {
  return {.threads = threads ? threads : int{runtime::unset},
          .strict = strict < 0 ? int{runtime::unset} : strict,
          .workspace = scratch,
          .has_fixed_scratch = scratch != nullptr};
}

}  // namespace

const Backend* backend() { return runtime::machine().backend; }

const char* isa_error() { return runtime::machine_error(); }

Status make_plan(const Problem& problem, int threads, int strict, Plan& plan) {
  runtime::CallOptions options = call_options(threads, strict, nullptr);
  options.has_fixed_scratch = true;  // Its only use is to size a workspace.
  return runtime::Call(options).make_plan(problem, plan);
}

Status multiply(const Problem& problem, int threads, int strict, Scratch* scratch) {
  return runtime::Call(call_options(threads, strict, scratch)).multiply(problem);
}

Settings settings_for(int threads, int strict) {
  return runtime::Call(call_options(threads, strict, nullptr)).settings();
}

bool measure_hardware(predict::Hardware& hardware) {
  hardware = runtime::calibrated_hardware();
  return true;
}

}  // namespace gemmkit::capi

using namespace gemmkit::runtime;

gemmkit_status gemmkit_set_num_threads(int threads) {
  if (!range_of(threads_setting).holds(threads)) return GEMMKIT_BAD_OPTION;
  set_setting(threads_setting, threads);
  return GEMMKIT_OK;
}

int gemmkit_get_num_threads() { return current_settings().threads; }

void gemmkit_set_strict(int strict) { set_setting(strict_setting, strict != 0); }

int gemmkit_get_strict() { return current_settings().strict; }
