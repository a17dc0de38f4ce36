// gemm, its triangular part gemmt or gemmtr, and MKL's gemm_batch_strided.
#include "capi/blas/interface.h"

namespace gemmkit::capi::blas {
namespace {

struct Gemm {
  Index m, n, k;
  BlasOperand a, b, c;
  const void *alpha, *beta;

  GEMMKIT_INLINE Problem problem(const Routine& r) const {
    return {.m = m,
            .n = n,
            .k = k,
            .a = r.matrix(a, m, k),
            .b = r.matrix(b, k, n),
            .c = r.matrix(c, m, n),
            .alpha = r.scalar(alpha),
            .beta = r.scalar(beta),
            .conj_a = r.conjugates(a),
            .conj_b = r.conjugates(b)};
  }
};

[[gnu::noinline]] void check_and_multiply(Routine r, Gemm g, const runtime::RawKey* raw) {
  if (r.accepts({{g.a.has_operation(), 1},
                 {g.b.has_operation(), 2},
                 {g.m >= 0, 3, 4},
                 {g.n >= 0, 4, 3},
                 {g.k >= 0, 5},
                 {r.holds(g.a, g.m, g.k), 8, 10},
                 {r.holds(g.b, g.k, g.n), 10, 8},
                 {r.holds(g.c, g.m, g.n), 13}}) &&
      g.m > 0 && g.n > 0)
    r.multiply(g.problem(r), raw);
}

// Such integers mean the same at either width, which then need not be looked up.
GEMMKIT_INLINE bool fit_31_bits(auto... values) { return uint64_t((values | ...)) <= INT32_MAX; }

// A tiny product that this thread has made before needs neither its checks nor its Problem again.
// `read` gives the arguments at a Routine's width. The key holds only narrow ones.
template <class Read>
GEMMKIT_INLINE void gemm(const char* name, DType type, bool is_cblas, bool is_wide, int order,
                         Read read) {
  if (is_wide) [[unlikely]] {
    const Routine wide{name, type, is_cblas, true, order};
    return check_and_multiply(wide, read(wide), nullptr);
  }
  const Routine r{name, type, is_cblas, false, order};
  const Gemm g = read(r);
  const bool are_bytes = uint32_t(r.order | g.a.operation | g.b.operation) < 256;
  if (!are_bytes || !g.alpha || !g.beta) return check_and_multiply(r, g, nullptr);
  const Scalar alpha = r.scalar(g.alpha), beta = r.scalar(g.beta);
  const int flags = alpha.is_zero() | beta.is_zero() << 1 | (g.a.data == g.b.data) << 2;
  const runtime::RawKey raw{.m = int(g.m),
                            .n = int(g.n),
                            .k = int(g.k),
                            .operations = r.order | g.a.operation << 8 | g.b.operation << 16,
                            .lda = int(g.a.leading),
                            .ldb = int(g.b.leading),
                            .ldc = int(g.c.leading),
                            .flags = 1 | flags << 1 | int(r.type) << 4};
  runtime::CachedPlan* tiny = runtime::Call::find_tiny(raw);
  if (!tiny) {
    const runtime::RawKey copy = raw;
    return check_and_multiply(r, g, &copy);
  }
  const auto *a = static_cast<const Byte*>(g.a.data), *b = static_cast<const Byte*>(g.b.data);
  if (r.order != row_major) swap(a, b);
  tiny->replay(a, b, static_cast<Byte*>(const_cast<void*>(g.c.data)), alpha, beta);
}

void gemmt(const Routine& r, int uplo, const Gemm& g) {
  if (!r.accepts({{is_either(uplo, upper), 1},
                  {g.a.has_operation(), 2},
                  {g.b.has_operation(), 3},
                  {g.n >= 0, 4},
                  {g.k >= 0, 5},
                  {r.holds(g.a, g.n, g.k), 8, 10},
                  {r.holds(g.b, g.k, g.n), 10, 8},
                  {r.holds(g.c, g.n, g.n), 13}}))
    return;
  Problem problem = g.problem(r);
  problem.c_part = triangle_of(uplo);
  r.multiply(problem);
}

// The strides count elements. Those of A and B may be 0; the Cs must not overlap.
void gemm_batch(const Routine& r, const Gemm& g, StackAxis stack) {
  const bool by_rows = r.lies_by_rows(g.c);
  const Index reach = ((by_rows ? g.m : g.n) - 1) * g.c.leading + (by_rows ? g.n : g.m);
  const bool is_empty = g.m == 0 || g.n == 0 || stack.size == 0;
  if (!r.accepts({{g.a.has_operation(), 1},
                  {g.b.has_operation(), 2},
                  {g.m >= 0, 3, 4},
                  {g.n >= 0, 4, 3},
                  {g.k >= 0, 5},
                  {r.holds(g.a, g.m, g.k), 8},
                  {stack.a >= 0, 9},
                  {r.holds(g.b, g.k, g.n), 11},
                  {stack.b >= 0, 12},
                  {r.holds(g.c, g.m, g.n), 15},
                  {is_empty || stack.size <= 1 || stack.c >= reach, 16},
                  {stack.size >= 0, 17}}) ||
      is_empty)
    return;
  const Index size = size_of(r.type);
  stack.a *= size;
  stack.b *= size;
  stack.c *= size;
  if (!by_rows) swap(stack.a, stack.b);  // `multiply` transposes all but the stack.
  Problem problem = g.problem(r);
  problem.stack = &stack;
  problem.stack_rank = 1;
  r.multiply(problem);
}

}  // namespace

#define DEFINE(x, type, Factor, Real)                                                              \
  GEMMKIT_ENTRY cblas_##x##gemm(int order, int op_a, int op_b, Integer m, Integer n, Integer k,    \
                                Factor alpha, const void* a, Integer lda, const void* b,           \
                                Integer ldb, Factor beta, void* c, Integer ldc) {                  \
    const bool is_wide = !fit_31_bits(m, n, k, lda, ldb, ldc) && caller_has_wide_integers(true);   \
    gemm(#x "gemm", type, true, is_wide, order, [&](const Routine& r) {                            \
      const BlasOperand lhs{a, r.read(lda), op_a}, rhs{b, r.read(ldb), op_b},                      \
          result{c, r.read(ldc)};                                                                  \
      return Gemm{r.read(m), r.read(n), r.read(k),         lhs,                                    \
                  rhs,       result,    address_of(alpha), address_of(beta)};                      \
    });                                                                                            \
  }                                                                                                \
  GEMMKIT_ENTRY x##gemm_(const char* op_a, const char* op_b, const void* m, const void* n,         \
                         const void* k, const void* alpha, const void* a, const void* lda,         \
                         const void* b, const void* ldb, const void* beta, void* c,                \
                         const void* ldc) {                                                        \
    const bool is_wide = caller_has_wide_integers(false);                                          \
    gemm(#x "gemm", type, false, is_wide, col_major, [&](const Routine& r) {                       \
      const BlasOperand lhs{a, r.read(lda), operation_of(op_a)};                                   \
      const BlasOperand rhs{b, r.read(ldb), operation_of(op_b)};                                   \
      return Gemm{r.read(m), r.read(n), r.read(k), lhs, rhs, {c, r.read(ldc)}, alpha, beta};       \
    });                                                                                            \
  }                                                                                                \
  GEMMKIT_ENTRY cblas_##x##gemm_batch_strided(                                                     \
      int order, int op_a, int op_b, Integer m, Integer n, Integer k, Factor alpha, const void* a, \
      Integer lda, Integer next_a, const void* b, Integer ldb, Integer next_b, Factor beta,        \
      void* c, Integer ldc, Integer next_c, Integer count) {                                       \
    const Routine r = cblas_routine(#x "gemm_batch_strided", type, order);                         \
    gemm_batch(r,                                                                                  \
               {r.read(m),                                                                         \
                r.read(n),                                                                         \
                r.read(k),                                                                         \
                {a, r.read(lda), op_a},                                                            \
                {b, r.read(ldb), op_b},                                                            \
                {c, r.read(ldc)},                                                                  \
                address_of(alpha),                                                                 \
                address_of(beta)},                                                                 \
               {r.read(count), r.read(next_a), r.read(next_b), r.read(next_c)});                   \
  }
GEMMKIT_FOR_ALL(DEFINE)

#define DEFINE_GEMMT(x, type, Factor, Real, name)                                               \
  GEMMKIT_ENTRY cblas_##x##name(int order, int uplo, int op_a, int op_b, Integer n, Integer k,  \
                                Factor alpha, const void* a, Integer lda, const void* b,        \
                                Integer ldb, Factor beta, void* c, Integer ldc) {               \
    const Routine r = cblas_routine(#x #name, type, order);                                     \
    gemmt(r, uplo,                                                                              \
          {r.read(n),                                                                           \
           r.read(n),                                                                           \
           r.read(k),                                                                           \
           {a, r.read(lda), op_a},                                                              \
           {b, r.read(ldb), op_b},                                                              \
           {c, r.read(ldc)},                                                                    \
           address_of(alpha),                                                                   \
           address_of(beta)});                                                                  \
  }                                                                                             \
  GEMMKIT_ENTRY x##name##_(const char* uplo, const char* op_a, const char* op_b, const void* n, \
                           const void* k, const void* alpha, const void* a, const void* lda,    \
                           const void* b, const void* ldb, const void* beta, void* c,           \
                           const void* ldc) {                                                   \
    const Routine r = fortran_routine(#x #name, type);                                          \
    const BlasOperand lhs{a, r.read(lda), operation_of(op_a)},                                  \
        rhs{b, r.read(ldb), operation_of(op_b)};                                                \
    gemmt(r, uplo_of(uplo),                                                                     \
          {r.read(n), r.read(n), r.read(k), lhs, rhs, {c, r.read(ldc)}, alpha, beta});          \
  }
GEMMKIT_FOR_ALL(DEFINE_GEMMT, gemmt)
GEMMKIT_FOR_ALL(DEFINE_GEMMT, gemmtr)  // Netlib's name for it, which LAPACK 3.12.1 calls.

}  // namespace gemmkit::capi::blas
