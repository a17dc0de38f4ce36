// The routines of level 3 that have a symmetric, Hermitian or triangular operand.
#include "capi/blas/interface.h"
#include "composite/symmetric.h"
#include "composite/triangular.h"

namespace gemmkit::capi::blas {
namespace {

struct RankUpdate {
  bool is_hermitian;
  int uplo;
  Index n, k;
  BlasOperand a, b, c;
  const void *alpha, *beta;
};

// syrk and herk; with two terms, syr2k and her2k.
void update_rank(const Routine& r, int terms, const RankUpdate& u) {
  const int operation = u.a.operation;
  const bool is_known = operation == plain || (operation == conjugate && !is_complex(r.type)) ||
                        (operation == transpose && !u.is_hermitian) ||
                        (operation == conjugate_transpose && u.is_hermitian == is_complex(r.type));
  if (!r.accepts({{is_either(u.uplo, upper), 1},
                  {is_known, 2},
                  {u.n >= 0, 3},
                  {u.k >= 0, 4},
                  {r.holds(u.a, u.n, u.k), 7},
                  {r.holds(u.b, u.n, u.k), 9},
                  {r.holds(u.c, u.n, u.n), terms == 1 ? 10 : 12}}))
    return;
  const Matrix a = r.matrix(u.a, u.n, u.k), b = r.matrix(u.b, u.n, u.k);
  Problem p{.m = u.n,
            .n = u.n,
            .k = u.k,
            .a = a,
            .b = b.transposed(),
            .c = r.matrix(u.c, u.n, u.n),
            .alpha = u.is_hermitian && terms == 1 ? r.real_scalar(u.alpha) : r.scalar(u.alpha),
            .beta = u.is_hermitian ? r.real_scalar(u.beta) : r.scalar(u.beta),
            .conj_a = u.is_hermitian && operation != plain,
            .conj_b = u.is_hermitian && operation == plain,
            .c_part = triangle_of(u.uplo)};
  if ((p.alpha.is_zero() || p.k == 0) && p.beta.is_one()) return;
  r.multiply(p);
  if (terms == 2) {
    p.a = b;
    p.b = a.transposed();
    p.beta = {1};
    if (u.is_hermitian) p.alpha.imag = -p.alpha.imag;
    r.multiply(p);
  }
  if (u.is_hermitian) make_diagonal_real(p.c, u.n);
}

// A square A on one side of an m x n B. On the right, the whole equation is transposed.
struct SidedCall {
  int side, uplo;
  Index m, n;
  BlasOperand a, b;
  const void* alpha;

  Index size() const { return side == left ? m : n; }
  Index others() const { return side == left ? n : m; }
  Matrix turned(const Matrix& x) const { return side == left ? x : x.transposed(); }
  Triangle part() const {
    return (side == left) != a.is_transposed() ? triangle_of(uplo) : flipped(triangle_of(uplo));
  }
};

void symm(const Routine& r, bool is_hermitian, const SidedCall& s, const void* beta,
          const BlasOperand& c) {
  if (r.accepts({{is_either(s.side, left), 1},
                 {is_either(s.uplo, upper), 2},
                 {s.m >= 0, 3, 4},
                 {s.n >= 0, 4, 3},
                 {r.holds(s.a, s.size(), s.size()), 7},
                 {r.holds(s.b, s.m, s.n), 9},
                 {r.holds(c, s.m, s.n), 12}}))
    r.compose<SymmetricProblem>({s.size(), s.others(), s.turned(r.matrix(s.a, s.size(), s.size())),
                                 s.turned(r.matrix(s.b, s.m, s.n)), s.turned(r.matrix(c, s.m, s.n)),
                                 s.part(), is_hermitian, r.scalar(s.alpha), r.scalar(beta)},
                                multiply_symmetric);
}

void triangular(const Routine& r, bool solves, int diagonal, const SidedCall& s) {
  if (r.accepts({{is_either(s.side, left), 1},
                 {is_either(s.uplo, upper), 2},
                 {s.a.has_operation(), 3},
                 {is_either(diagonal, non_unit), 4},
                 {s.m >= 0, 5, 6},
                 {s.n >= 0, 6, 5},
                 {r.holds(s.a, s.size(), s.size()), 9},
                 {r.holds(s.b, s.m, s.n), 11}}))
    r.compose<TriangularProblem>(
        {solves, s.size(), s.others(), s.turned(r.matrix(s.a, s.size(), s.size())),
         s.turned(r.matrix(s.b, s.m, s.n)), s.part(), diagonal == unit, r.conjugates(s.a),
         r.scalar(s.alpha)},
        run_triangular);
}

}  // namespace

#define DEFINE_SYMM(x, type, Factor, Real, name, is_hermitian)                                     \
  GEMMKIT_ENTRY cblas_##x##name(int order, int side, int uplo, Integer m, Integer n, Factor alpha, \
                                const void* a, Integer lda, const void* b, Integer ldb,            \
                                Factor beta, void* c, Integer ldc) {                               \
    const Routine r = cblas_routine(#x #name, type, order);                                        \
    symm(                                                                                          \
        r, is_hermitian,                                                                           \
        {side, uplo, r.read(m), r.read(n), {a, r.read(lda)}, {b, r.read(ldb)}, address_of(alpha)}, \
        address_of(beta), {c, r.read(ldc)});                                                       \
  }                                                                                                \
  GEMMKIT_ENTRY x##name##_(const char* side, const char* uplo, const void* m, const void* n,       \
                           const void* alpha, const void* a, const void* lda, const void* b,       \
                           const void* ldb, const void* beta, void* c, const void* ldc) {          \
    const Routine r = fortran_routine(#x #name, type);                                             \
    symm(r, is_hermitian,                                                                          \
         {side_of(side),                                                                           \
          uplo_of(uplo),                                                                           \
          r.read(m),                                                                               \
          r.read(n),                                                                               \
          {a, r.read(lda)},                                                                        \
          {b, r.read(ldb)},                                                                        \
          alpha},                                                                                  \
         beta, {c, r.read(ldc)});                                                                  \
  }
GEMMKIT_FOR_ALL(DEFINE_SYMM, symm, false)
GEMMKIT_FOR_COMPLEX(DEFINE_SYMM, hemm, true)

// `Scale` is the type of the scalars that are real in the Hermitian routines.
#define DEFINE_RANK(x, type, Factor, Scale, name, is_hermitian)                                    \
  GEMMKIT_ENTRY cblas_##x##name##k(int order, int uplo, int op, Integer n, Integer k, Scale alpha, \
                                   const void* a, Integer lda, Scale beta, void* c, Integer ldc) { \
    const Routine r = cblas_routine(#x #name "k", type, order);                                    \
    update_rank(r, 1,                                                                              \
                {is_hermitian,                                                                     \
                 uplo,                                                                             \
                 r.read(n),                                                                        \
                 r.read(k),                                                                        \
                 {a, r.read(lda), op},                                                             \
                 {a, r.read(lda), op},                                                             \
                 {c, r.read(ldc)},                                                                 \
                 address_of(alpha),                                                                \
                 address_of(beta)});                                                               \
  }                                                                                                \
  GEMMKIT_ENTRY x##name##k_(const char* uplo, const char* op, const void* n, const void* k,        \
                            const void* alpha, const void* a, const void* lda, const void* beta,   \
                            void* c, const void* ldc) {                                            \
    const Routine r = fortran_routine(#x #name "k", type);                                         \
    const BlasOperand lhs{a, r.read(lda), operation_of(op)};                                       \
    update_rank(r, 1,                                                                              \
                {is_hermitian,                                                                     \
                 uplo_of(uplo),                                                                    \
                 r.read(n),                                                                        \
                 r.read(k),                                                                        \
                 lhs,                                                                              \
                 lhs,                                                                              \
                 {c, r.read(ldc)},                                                                 \
                 alpha,                                                                            \
                 beta});                                                                           \
  }                                                                                                \
  GEMMKIT_ENTRY cblas_##x##name##2k(int order, int uplo, int op, Integer n, Integer k,             \
                                    Factor alpha, const void* a, Integer lda, const void* b,       \
                                    Integer ldb, Scale beta, void* c, Integer ldc) {               \
    const Routine r = cblas_routine(#x #name "2k", type, order);                                   \
    update_rank(r, 2,                                                                              \
                {is_hermitian,                                                                     \
                 uplo,                                                                             \
                 r.read(n),                                                                        \
                 r.read(k),                                                                        \
                 {a, r.read(lda), op},                                                             \
                 {b, r.read(ldb), op},                                                             \
                 {c, r.read(ldc)},                                                                 \
                 address_of(alpha),                                                                \
                 address_of(beta)});                                                               \
  }                                                                                                \
  GEMMKIT_ENTRY x##name##2k_(const char* uplo, const char* op, const void* n, const void* k,       \
                             const void* alpha, const void* a, const void* lda, const void* b,     \
                             const void* ldb, const void* beta, void* c, const void* ldc) {        \
    const Routine r = fortran_routine(#x #name "2k", type);                                        \
    const BlasOperand lhs{a, r.read(lda), operation_of(op)}, rhs{b, r.read(ldb), lhs.operation};   \
    update_rank(r, 2,                                                                              \
                {is_hermitian,                                                                     \
                 uplo_of(uplo),                                                                    \
                 r.read(n),                                                                        \
                 r.read(k),                                                                        \
                 lhs,                                                                              \
                 rhs,                                                                              \
                 {c, r.read(ldc)},                                                                 \
                 alpha,                                                                            \
                 beta});                                                                           \
  }
#define DEFINE_SYRK(x, type, Factor, Real) DEFINE_RANK(x, type, Factor, Factor, syr, false)
GEMMKIT_FOR_ALL(DEFINE_SYRK)
GEMMKIT_FOR_COMPLEX(DEFINE_RANK, her, true)

#define DEFINE_TRIANGULAR(x, type, Factor, Real, name, solves)                                    \
  GEMMKIT_ENTRY cblas_##x##name(int order, int side, int uplo, int op, int diagonal, Integer m,   \
                                Integer n, Factor alpha, const void* a, Integer lda, void* b,     \
                                Integer ldb) {                                                    \
    const Routine r = cblas_routine(#x #name, type, order);                                       \
    triangular(r, solves, diagonal,                                                               \
               {side,                                                                             \
                uplo,                                                                             \
                r.read(m),                                                                        \
                r.read(n),                                                                        \
                {a, r.read(lda), op},                                                             \
                {b, r.read(ldb)},                                                                 \
                address_of(alpha)});                                                              \
  }                                                                                               \
  GEMMKIT_ENTRY x##name##_(const char* side, const char* uplo, const char* op,                    \
                           const char* diagonal, const void* m, const void* n, const void* alpha, \
                           const void* a, const void* lda, void* b, const void* ldb) {            \
    const Routine r = fortran_routine(#x #name, type);                                            \
    const BlasOperand lhs{a, r.read(lda), operation_of(op)};                                      \
    triangular(                                                                                   \
        r, solves, diagonal_of(diagonal),                                                         \
        {side_of(side), uplo_of(uplo), r.read(m), r.read(n), lhs, {b, r.read(ldb)}, alpha});      \
  }
GEMMKIT_FOR_ALL(DEFINE_TRIANGULAR, trmm, false)
GEMMKIT_FOR_ALL(DEFINE_TRIANGULAR, trsm, true)

}  // namespace gemmkit::capi::blas
