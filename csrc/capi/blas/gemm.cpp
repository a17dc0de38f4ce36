// gemm, its triangular part gemmt, and MKL's gemm_batch_strided.
#include "capi/blas/interface.h"

namespace gemmkit::capi::blas {
namespace {

struct Gemm {
  int m, n, k;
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

// A tiny product that this thread has made before needs neither its checks nor its Problem again.
GEMMKIT_INLINE void gemm(const Routine& r, const Gemm& g) {
  const bool are_bytes = uint32_t(r.order | g.a.operation | g.b.operation) < 256;
  if (!are_bytes || !g.alpha || !g.beta) return check_and_multiply(r, g, nullptr);
  const Scalar alpha = r.scalar(g.alpha), beta = r.scalar(g.beta);
  const int flags = alpha.is_zero() | beta.is_zero() << 1 | (g.a.data == g.b.data) << 2;
  const runtime::RawKey raw{
      g.m,         g.n,         g.k,         r.order | g.a.operation << 8 | g.b.operation << 16,
      g.a.leading, g.b.leading, g.c.leading, 1 | flags << 1 | int(r.type) << 4};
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
  const Index reach = Index{(by_rows ? g.m : g.n) - 1} * g.c.leading + (by_rows ? g.n : g.m);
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
  stack.a *= size, stack.b *= size, stack.c *= size;
  if (!by_rows) swap(stack.a, stack.b);  // `multiply` transposes all but the stack.
  Problem problem = g.problem(r);
  problem.stack = &stack, problem.stack_rank = 1;
  r.multiply(problem);
}

}  // namespace

#define DEFINE(x, type, Factor, Real)                                                              \
  GEMMKIT_ENTRY cblas_##x##gemm(int order, int op_a, int op_b, int m, int n, int k, Factor alpha,  \
                                const void* a, int lda, const void* b, int ldb, Factor beta,       \
                                void* c, int ldc) {                                                \
    gemm(                                                                                          \
        {#x "gemm", type, true, order},                                                            \
        {m, n, k, {a, lda, op_a}, {b, ldb, op_b}, {c, ldc}, address_of(alpha), address_of(beta)}); \
  }                                                                                                \
  GEMMKIT_ENTRY x##gemm_(const char* op_a, const char* op_b, const int* m, const int* n,           \
                         const int* k, const void* alpha, const void* a, const int* lda,           \
                         const void* b, const int* ldb, const void* beta, void* c,                 \
                         const int* ldc) {                                                         \
    const BlasOperand lhs{a, *lda, operation_of(op_a)}, rhs{b, *ldb, operation_of(op_b)};          \
    gemm({#x "gemm", type}, {*m, *n, *k, lhs, rhs, {c, *ldc}, alpha, beta});                       \
  }                                                                                                \
  GEMMKIT_ENTRY cblas_##x##gemmt(int order, int uplo, int op_a, int op_b, int n, int k,            \
                                 Factor alpha, const void* a, int lda, const void* b, int ldb,     \
                                 Factor beta, void* c, int ldc) {                                  \
    gemmt(                                                                                         \
        {#x "gemmt", type, true, order}, uplo,                                                     \
        {n, n, k, {a, lda, op_a}, {b, ldb, op_b}, {c, ldc}, address_of(alpha), address_of(beta)}); \
  }                                                                                                \
  GEMMKIT_ENTRY x##gemmt_(const char* uplo, const char* op_a, const char* op_b, const int* n,      \
                          const int* k, const void* alpha, const void* a, const int* lda,          \
                          const void* b, const int* ldb, const void* beta, void* c,                \
                          const int* ldc) {                                                        \
    const BlasOperand lhs{a, *lda, operation_of(op_a)}, rhs{b, *ldb, operation_of(op_b)};          \
    gemmt({#x "gemmt", type}, uplo_of(uplo), {*n, *n, *k, lhs, rhs, {c, *ldc}, alpha, beta});      \
  }                                                                                                \
  GEMMKIT_ENTRY cblas_##x##gemm_batch_strided(int order, int op_a, int op_b, int m, int n, int k,  \
                                              Factor alpha, const void* a, int lda, int next_a,    \
                                              const void* b, int ldb, int next_b, Factor beta,     \
                                              void* c, int ldc, int next_c, int count) {           \
    gemm_batch(                                                                                    \
        {#x "gemm_batch_strided", type, true, order},                                              \
        {m, n, k, {a, lda, op_a}, {b, ldb, op_b}, {c, ldc}, address_of(alpha), address_of(beta)},  \
        {count, next_a, next_b, next_c});                                                          \
  }
GEMMKIT_FOR_ALL(DEFINE)

}  // namespace gemmkit::capi::blas
