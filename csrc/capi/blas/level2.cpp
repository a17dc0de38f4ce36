// The routines of level 2 on which LAPACK spends its time.
#include "capi/blas/interface.h"
#include "composite/symmetric.h"

namespace gemmkit::capi::blas {
namespace {

struct VectorCall {
  BlasOperand a;
  BlasVector x, y;
  const void *alpha, *beta;
};

// m and n are those of A as it is stored.
void gemv(const Routine& r, Index m, Index n, const VectorCall& v) {
  const Index rows = v.a.is_transposed() ? n : m, cols = v.a.is_transposed() ? m : n;
  if (r.accepts({{v.a.has_operation(), 1},
                 {m >= 0, 2, 3},
                 {n >= 0, 3, 2},
                 {r.holds(v.a, rows, cols), 6},
                 {v.x.increment != 0, 8},
                 {v.y.increment != 0, 11}}) &&
      cols > 0)
    r.multiply({.m = rows,
                .n = 1,
                .k = cols,
                .a = r.matrix(v.a, rows, cols),
                .b = r.column(v.x, cols),
                .c = r.column(v.y, rows),
                .alpha = r.scalar(v.alpha),
                .beta = r.scalar(v.beta),
                .conj_a = r.conjugates(v.a)});
}

void ger(const Routine& r, bool conjugates, Index m, Index n, const VectorCall& v) {
  if (r.accepts({{m >= 0, 1, 2},
                 {n >= 0, 2, 1},
                 {v.x.increment != 0, 5, 7},
                 {v.y.increment != 0, 7, 5},
                 {r.holds(v.a, m, n), 9}}))
    r.multiply({.m = m,
                .n = n,
                .k = 1,
                .a = r.column(v.x, m),
                .b = r.column(v.y, n).transposed(),
                .c = r.matrix(v.a, m, n),
                .alpha = r.scalar(v.alpha),
                .beta = {1},
                .conj_b = conjugates});
}

void symv(const Routine& r, int uplo, Index n, const VectorCall& v) {
  if (r.accepts({{is_either(uplo, upper), 1},
                 {n >= 0, 2},
                 {r.holds(v.a, n, n), 5},
                 {v.x.increment != 0, 7},
                 {v.y.increment != 0, 10}}))
    r.compose<SymmetricProblem>(
        {n, 1, r.matrix(v.a, n, n), r.column(v.x, n), r.column(v.y, n), triangle_of(uplo),
         is_complex(r.type), r.scalar(v.alpha), r.scalar(v.beta)},
        multiply_symmetric_by_vector);
}

}  // namespace

#define DEFINE_GEMV(l, type, Factor, Real)                                                         \
  GEMMKIT_ENTRY cblas_##l##gemv(int order, int op, Integer m, Integer n, Factor alpha,             \
                                const void* a, Integer lda, const void* x, Integer incx,           \
                                Factor beta, void* y, Integer incy) {                              \
    const Routine r = cblas_routine(#l "gemv", type, order);                                       \
    gemv(r, r.read(m), r.read(n),                                                                  \
         {{a, r.read(lda), op},                                                                    \
          {x, r.read(incx)},                                                                       \
          {y, r.read(incy)},                                                                       \
          address_of(alpha),                                                                       \
          address_of(beta)});                                                                      \
  }                                                                                                \
  GEMMKIT_ENTRY l##gemv_(const char* op, const void* m, const void* n, const void* alpha,          \
                         const void* a, const void* lda, const void* x, const void* incx,          \
                         const void* beta, void* y, const void* incy) {                            \
    const Routine r = fortran_routine(#l "gemv", type);                                            \
    gemv(r, r.read(m), r.read(n),                                                                  \
         {{a, r.read(lda), operation_of(op)}, {x, r.read(incx)}, {y, r.read(incy)}, alpha, beta}); \
  }
GEMMKIT_FOR_ALL(DEFINE_GEMV)

#define DEFINE_GER(l, type, Factor, Real, name, conjugates)                                        \
  GEMMKIT_ENTRY cblas_##l##name(int order, Index m, Index n, Factor alpha, const void* x,          \
                                Integer incx, const void* y, Integer incy, void* a, Integer lda) { \
    const Routine r = cblas_routine(#l #name, type, order);                                        \
    ger(r, conjugates, r.read(m), r.read(n),                                                       \
        {{a, r.read(lda)}, {x, r.read(incx)}, {y, r.read(incy)}, address_of(alpha), nullptr});     \
  }                                                                                                \
  GEMMKIT_ENTRY l##name##_(const void* m, const void* n, const void* alpha, const void* x,         \
                           const void* incx, const void* y, const void* incy, void* a,             \
                           const void* lda) {                                                      \
    const Routine r = fortran_routine(#l #name, type);                                             \
    ger(r, conjugates, r.read(m), r.read(n),                                                       \
        {{a, r.read(lda)}, {x, r.read(incx)}, {y, r.read(incy)}, alpha, nullptr});                 \
  }
GEMMKIT_FOR_REAL(DEFINE_GER, ger, false)
GEMMKIT_FOR_COMPLEX(DEFINE_GER, geru, false)
GEMMKIT_FOR_COMPLEX(DEFINE_GER, gerc, true)

#define DEFINE_SYMV(l, type, Factor, Real, name)                                                \
  GEMMKIT_ENTRY cblas_##l##name(int order, int uplo, Integer n, Factor alpha, const void* a,    \
                                Integer lda, const void* x, Integer incx, Factor beta, void* y, \
                                Integer incy) {                                                 \
    const Routine r = cblas_routine(#l #name, type, order);                                     \
    symv(r, uplo, r.read(n),                                                                    \
         {{a, r.read(lda)},                                                                     \
          {x, r.read(incx)},                                                                    \
          {y, r.read(incy)},                                                                    \
          address_of(alpha),                                                                    \
          address_of(beta)});                                                                   \
  }                                                                                             \
  GEMMKIT_ENTRY l##name##_(const char* uplo, const void* n, const void* alpha, const void* a,   \
                           const void* lda, const void* x, const void* incx, const void* beta,  \
                           void* y, const void* incy) {                                         \
    const Routine r = fortran_routine(#l #name, type);                                          \
    symv(r, uplo_of(uplo), r.read(n),                                                           \
         {{a, r.read(lda)}, {x, r.read(incx)}, {y, r.read(incy)}, alpha, beta});                \
  }
GEMMKIT_FOR_REAL(DEFINE_SYMV, symv)
GEMMKIT_FOR_COMPLEX(DEFINE_SYMV, hemv)

}  // namespace gemmkit::capi::blas
