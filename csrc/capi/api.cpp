// The functions of gemmkit.h that the shared and the freestanding library have in common.
#include "capi/request.h"

namespace gemmkit::capi {
namespace {

constexpr gemmkit_options default_options = GEMMKIT_OPTIONS_INIT;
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
gemmkit_status with_problem(Arguments arguments, Checks checks, Use use) {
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
  switch (status) {
    case GEMMKIT_OK:
      return "Success.";
    case GEMMKIT_NULL_POINTER:
      return "An argument, or the data of a matrix that is not empty, is a null pointer.";
    case GEMMKIT_BAD_OPTION:
      return "An option is out of range or does not suit the types, or the options did not start "
             "from this version's GEMMKIT_OPTIONS_INIT.";
    case GEMMKIT_BAD_SHAPE:
      return "A size is negative, or the shapes of the matrices disagree.";
    case GEMMKIT_UNSUPPORTED_TYPES:
      return "There is no kernel for these types: floating-point inputs must widen to C's "
             "accumulator, and 8-bit inputs need an int32 C.";
    case GEMMKIT_TOO_LARGE:
      return "A matrix reaches outside the address space, or m * n * k overflows.";
    case GEMMKIT_C_ALIASES_ITSELF:
      return "The rows or columns of C run into each other.";
    case GEMMKIT_OVERLAP:
      return "C or the workspace shares memory with another matrix.";
    case GEMMKIT_OUT_OF_MEMORY:
      return "The workspace is too small, or scratch memory cannot be allocated.";
    case GEMMKIT_UNSUPPORTED_ISA:
      return isa_error() ? isa_error() : "GEMMKIT_REQUIRE_ISA cannot be met.";
    default:
      return "Unknown status.";
  }
}

const char* gemmkit_version() { return GEMMKIT_VERSION; }

const char* gemmkit_isa() { return backend() ? backend()->name : nullptr; }
