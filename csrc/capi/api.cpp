// The functions of gemmkit.h that the shared and the freestanding library have in common.
#include "capi/host.h"

namespace gemmkit::capi {
namespace {

constexpr size_t alignment_slack = cache_line - 1;

class CallersMemory final : public Scratch {
 public:
  CallersMemory(void* data, size_t bytes) : data_(static_cast<Byte*>(data)), bytes_(bytes) {}

  Byte* reserve(Index bytes) override {
    const size_t skipped = -reinterpret_cast<uintptr_t>(data_) % size_t{cache_line};
    return static_cast<uint64_t>(bytes) + skipped <= bytes_ ? data_ + skipped : nullptr;
  }

 private:
  Byte* data_;
  size_t bytes_;
};

gemmkit_status public_status(Status status) {
  if (status == Status::ok) return GEMMKIT_OK;
  return status == Status::out_of_memory ? GEMMKIT_OUT_OF_MEMORY : GEMMKIT_UNSUPPORTED_TYPES;
}

enum class Checks { all, options_and_types };

template <class Use>
gemmkit_status with_problem(GemmArguments arguments, Checks checks, Use use) {
  if (!backend()) return GEMMKIT_UNSUPPORTED_ISA;
  if (!arguments.options) arguments.options = &default_options;
  if (const gemmkit_status status = check_options(*arguments.options)) return status;
  if (checks == Checks::all)
    if (const gemmkit_status status = check_memory(arguments)) return status;
  Problem problem;
  Epilogue epilogue;
  if (const gemmkit_status status = translate(arguments, problem, epilogue)) return status;
  return public_status(use(problem, *arguments.options));
}

Status run(const Problem& problem, const gemmkit_options& options) {
  CallersMemory memory(options.workspace, options.workspace_bytes);
  return multiply(problem, options.threads, options.strict, options.workspace ? &memory : nullptr);
}

}  // namespace
}  // namespace gemmkit::capi

using namespace gemmkit;
using namespace gemmkit::capi;

gemmkit_status gemmkit_gemm(const gemmkit_matrix* a, const gemmkit_matrix* b,
                            const gemmkit_matrix* c, const gemmkit_options* options) {
  return with_problem({a, b, c, options}, Checks::all, run);
}

gemmkit_status gemmkit_gemm_unchecked(const gemmkit_matrix* a, const gemmkit_matrix* b,
                                      const gemmkit_matrix* c, const gemmkit_options* options) {
  return with_problem({a, b, c, options}, Checks::options_and_types, run);
}

gemmkit_status gemmkit_workspace_bytes(const gemmkit_matrix* a, const gemmkit_matrix* b,
                                       const gemmkit_matrix* c, const gemmkit_options* options,
                                       size_t* bytes) {
  if (!bytes) return GEMMKIT_NULL_POINTER;
  const auto measure = [&](const Problem& problem, const gemmkit_options& given) {
    Plan plan;
    const Status status = make_plan(problem, given.threads, given.strict, plan);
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
      "this version's GEMMKIT_OPTIONS_INIT.",
      "A size is negative, or the shapes of the matrices disagree.",
      "There is no kernel for these types: floating-point inputs must widen to C's accumulator, "
      "and 8-bit inputs need an int32 C.",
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
