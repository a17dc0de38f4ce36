// The functions of gemmkit.h that the shared and the freestanding library have in common.
#include "capi/request.h"

namespace gemmkit::capi {
namespace {

enum class Checks { all, options_and_types };

template <class Use>
gemmkit_status with_problem(GemmArguments arguments, Checks checks, Use use) {
  if (!backend()) return GEMMKIT_UNSUPPORTED_ISA;
  gemmkit_options options;
  if (const gemmkit_status status = read_options(arguments.options, options)) return status;
  arguments.options = &options;
  if (checks == Checks::all)
    if (const gemmkit_status status = check_memory(arguments)) return status;
  TranslatedProduct product;
  if (const gemmkit_status status = product.translate(arguments)) return status;
  LentMeans lent(options);
  return public_status(use(product.problem, lent.means()));
}

Status multiply_problem(const Problem& problem, const CallMeans& means) {
  return multiply(problem, means);
}

}  // namespace
}  // namespace gemmkit::capi

using namespace gemmkit;
using namespace gemmkit::capi;

gemmkit_status gemmkit_gemm(const gemmkit_matrix* a, const gemmkit_matrix* b,
                            const gemmkit_matrix* c, const gemmkit_options* options) {
  return with_problem({a, b, c, options}, Checks::all, multiply_problem);
}

gemmkit_status gemmkit_gemm_unchecked(const gemmkit_matrix* a, const gemmkit_matrix* b,
                                      const gemmkit_matrix* c, const gemmkit_options* options) {
  return with_problem({a, b, c, options}, Checks::options_and_types, multiply_problem);
}

gemmkit_status gemmkit_workspace_bytes(const gemmkit_matrix* a, const gemmkit_matrix* b,
                                       const gemmkit_matrix* c, const gemmkit_options* options,
                                       size_t* bytes) {
  if (!bytes) return GEMMKIT_NULL_POINTER;
  const auto measure = [&](const Problem& problem, const CallMeans& means) {
    Plan plan;
    const Status status = make_plan(problem, means, plan);
    if (status == Status::ok)
      *bytes = plan.scratch_bytes() ? plan.scratch_bytes() + alignment_slack : 0;
    return status;
  };
  return with_problem({a, b, c, options}, Checks::all, measure);
}

const char* gemmkit_status_message(gemmkit_status status) {
  static constexpr const char* by_status[] = {
      "Success.",
      "An argument, or the data of a matrix that is not empty, is a null pointer.",
      "An option is out of range or does not suit the types, or the options did not start from "
      "GEMMKIT_OPTIONS_INIT.",
      "A size is negative, or the shapes of the matrices disagree.",
      "There is no kernel for these types: floating-point inputs must widen to C's accumulator, "
      "8-bit inputs need an int32 C or a scale, and a packed matrix must be as gemmkit_pack made "
      "it.",
      "A matrix reaches outside the address space, or m * n * k overflows.",
      "The rows or columns of C run into each other.",
      "C or the workspace shares memory with another matrix.",
      "The workspace is too small, or scratch memory cannot be allocated.",
      "GEMMKIT_REQUIRE_ISA cannot be met."};
  static_assert(sizeof by_status / sizeof *by_status == GEMMKIT_UNSUPPORTED_ISA + 1);
  if (status == GEMMKIT_UNSUPPORTED_ISA && isa_error()) return isa_error();
  return 0 <= status && status <= GEMMKIT_UNSUPPORTED_ISA ? by_status[status] : "Unknown status.";
}

const char* gemmkit_version() { return GEMMKIT_VERSION; }

const char* gemmkit_isa() { return backend() ? backend()->name : nullptr; }
