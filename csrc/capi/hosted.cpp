// The C API on the hosted runtime: environment, thread pool and memory.
#include <memory>

#include "call/call.h"
#include "call/overlap.h"
#include "capi/request.h"
#include "runtime/machine.h"

namespace gemmkit::capi {
namespace {

runtime::CallOptions call_options(const CallMeans& means) {
  return {.threads = means.threads ? means.threads : int{runtime::unset},
          .strict = means.strict < 0 ? int{runtime::unset} : means.strict,
          .workspace = means.scratch,
          .has_fixed_scratch = means.scratch != nullptr,
          .executor = means.executor};
}

struct ListedProduct {
  TranslatedProduct translated;
  Footprint footprints[max_operands];
};

gemmkit_status multiply_list(const gemmkit_product* products, size_t count,
                             const gemmkit_options& shared) {
  const auto listed = std::unique_ptr<ListedProduct[]>(new ListedProduct[count]);
  std::vector<Problem> problems;
  runtime::BatchOperands operands(3 * count);
  for (size_t i = 0; i < count; ++i) {
    const auto& [a, b, c, given] = products[i];
    gemmkit_options options;
    if (const gemmkit_status status = read_options(given ? given : &shared, options)) return status;
    options.workspace = shared.workspace;
    options.workspace_bytes = shared.workspace_bytes;
    const GemmArguments arguments{&a, &b, &c, &options};
    if (const gemmkit_status status = check_memory(arguments)) return status;
    if (const gemmkit_status status = listed[i].translated.translate(arguments)) return status;
    problems.push_back(listed[i].translated.problem);
    for (int which = 0; which < max_operands; ++which)
      if (Footprint& footprint = listed[i].footprints[which];
          measure_operand(arguments, which, footprint) == GEMMKIT_OK &&
          !footprint.extent.is_empty())
        operands.add(footprint.layout, Index(i), which == 0);
  }
  if (!operands.for_each_doubtful_pair([](Index, Index) { return false; })) return GEMMKIT_OVERLAP;
  LentMeans lent(shared);
  return public_status(
      runtime::Call(call_options(lent.means())).multiply_each(problems.data(), Index(count)));
}

}  // namespace

Machine machine() { return runtime::machine(); }

const char* isa_error() { return runtime::machine_error(); }

Status make_plan(const Problem& problem, const CallMeans& means, Plan& plan) {
  runtime::CallOptions options = call_options(means);
  options.has_fixed_scratch = true;  // Its only use is to size a workspace.
  return runtime::Call(options).make_plan(problem, plan);
}

Status multiply(const Problem& problem, const CallMeans& means) {
  return runtime::Call(call_options(means)).multiply(problem);
}

Settings settings_for(int threads, int strict) {
  return runtime::Call(call_options({threads, strict})).settings();
}

}  // namespace gemmkit::capi

using namespace gemmkit::runtime;

gemmkit_status gemmkit_gemm_list(const gemmkit_product* products, size_t count,
                                 const gemmkit_options* options) try {
  using namespace gemmkit::capi;
  if (!backend()) return GEMMKIT_UNSUPPORTED_ISA;
  if (count > 0 && !products) return GEMMKIT_NULL_POINTER;
  gemmkit_options shared;
  if (const gemmkit_status status = read_options(options, shared)) return status;
  return multiply_list(products, count, shared);
} catch (const std::bad_alloc&) {
  return GEMMKIT_OUT_OF_MEMORY;
}

gemmkit_status gemmkit_set_num_threads(int threads) {
  if (!range_of(threads_setting).holds(threads)) return GEMMKIT_BAD_OPTION;
  set_setting(threads_setting, threads);
  return GEMMKIT_OK;
}

int gemmkit_get_num_threads() { return current_settings().threads; }

void gemmkit_set_strict(int strict) { set_setting(strict_setting, strict != 0); }

int gemmkit_get_strict() { return current_settings().strict; }
