// ?gemm as CBLAS and Fortran callers know it, with 32-bit integers.
#include <cstdio>
#include <cstdlib>

#include "capi/host.h"
#include "capi/xerbla.h"
#include "runtime/settings.h"

namespace gemmkit::capi {
namespace {

// The values of CBLAS. The last is an extension that OpenBLAS's header has.
enum CblasOrder { row_major = 101, col_major = 102 };
enum Transpose { invalid, plain = 111, transpose, conjugate_transpose, conjugate };

Transpose from_letter(char letter) {
  if (letter == 'N' || letter == 'n') return plain;
  if (letter == 'T' || letter == 't') return transpose;
  return letter == 'C' || letter == 'c' ? conjugate_transpose : invalid;
}

// Column-major: a row-major call has its operands swapped first.
struct BlasOperand {
  const void* data;
  int leading;
  int operation = plain;

  bool is_valid() const { return operation >= plain && operation <= conjugate; }
  bool is_transposed() const { return operation == transpose || operation == conjugate_transpose; }
  bool is_conjugated() const { return operation >= conjugate_transpose; }
  bool holds(int rows, int cols) const { return leading >= max(1, is_transposed() ? cols : rows); }

  // The engine is given C^T = B^T A^T, since its kernels want the rows of C contiguous.
  Matrix transposed_matrix(DType type, int rows, int cols) const {
    return make_matrix(data, type, cols, rows, is_transposed() ? 1 : leading,
                       is_transposed() ? leading : 1);
  }
};

struct Gemm {
  DType type;
  int m, n, k;
  BlasOperand a, b, c;
  const void *alpha, *beta;

  // The position of the first bad argument in the Fortran call, or 0.
  int bad_argument() const {
    if (!a.is_valid()) return 1;
    if (!b.is_valid()) return 2;
    if (m < 0) return 3;
    if (n < 0) return 4;
    if (k < 0) return 5;
    if (!a.holds(m, k)) return 8;
    if (!b.holds(k, n)) return 10;
    return c.holds(m, n) ? 0 : 13;
  }

  Scalar scalar(const void* value) const {
    const auto read = [&](auto* parts) {
      return Scalar{parts[0], is_complex(type) ? parts[1] : 0};
    };
    return type == DType::f32 || type == DType::c64 ? read(static_cast<const float*>(value))
                                                    : read(static_cast<const double*>(value));
  }

  void run(const char* routine) const {
    if (m == 0 || n == 0) return;
    const Problem problem = {.m = n,
                             .n = m,
                             .k = k,
                             .a = b.transposed_matrix(type, k, n),
                             .b = a.transposed_matrix(type, m, k),
                             .c = c.transposed_matrix(type, m, n),
                             .alpha = scalar(alpha),
                             .beta = scalar(beta),
                             .conj_a = is_complex(type) && b.is_conjugated(),
                             .conj_b = is_complex(type) && a.is_conjugated()};
    if ((problem.alpha.is_zero() || k == 0) && problem.beta.is_one()) return;
    const int threads = max(runtime::blas_threads(), 0);
    if (backend() && multiply(problem, threads, -1, nullptr) == Status::ok) return;
    // BLAS has no way to say so, and returning would pass off the old C as the product.
    std::fprintf(stderr, "gemmkit: %s: %s\n", routine,
                 backend() ? "Cannot allocate scratch memory." : isa_error());
    std::abort();
  }
};

void fortran_gemm(const char* routine, const Gemm& gemm) {
  const int position = gemm.bad_argument();
  if (!position) return gemm.run(routine);
  report_to_xerbla({routine, position});
}

void cblas_gemm(const char* routine, const char* fortran_routine, int order, const Gemm& gemm) {
  Gemm call = gemm;
  if (order == row_major) {
    swap(call.m, call.n);
    swap(call.a, call.b);
  }
  const bool has_order = order == row_major || order == col_major;
  const int fortran = has_order ? call.bad_argument() : 0;
  if (has_order && !fortran) return call.run(routine);

  // CBLAS has the order first, and checks the two transposes before it swaps.
  const int swapped = fortran == 1 || fortran == 2 ? gemm.bad_argument() + 1 : fortran + 1;
  int position = swapped;
  if (order == row_major && (swapped == 4 || swapped == 5)) position = 4 + 5 - swapped;
  if (order == row_major && (swapped == 9 || swapped == 11)) position = 9 + 11 - swapped;
  report_to_cblas_xerbla({routine, position}, swapped, {fortran_routine, fortran},
                         order == row_major);
}

const void* address_of(const float& value) { return &value; }
const void* address_of(const double& value) { return &value; }
const void* address_of(const void* pointer) { return pointer; }

}  // namespace

// Fortran also passes the lengths of the two strings, which C callers omit. They are not read.
#define GEMMKIT_DEFINE_GEMM(letter, padded_name, type, CblasScalar)                               \
  extern "C" GEMMKIT_API void cblas_##letter##gemm(                                               \
      int order, int trans_a, int trans_b, int m, int n, int k, CblasScalar alpha, const void* a, \
      int lda, const void* b, int ldb, CblasScalar beta, void* c, int ldc) {                      \
    const BlasOperand lhs{a, lda, trans_a}, rhs{b, ldb, trans_b};                                 \
    const Gemm gemm{type, m, n, k, lhs, rhs, {c, ldc}, address_of(alpha), address_of(beta)};      \
    cblas_gemm(__func__, padded_name, order, gemm);                                               \
  }                                                                                               \
  extern "C" GEMMKIT_API void letter##gemm_(                                                      \
      const char* trans_a, const char* trans_b, const int* m, const int* n, const int* k,         \
      const void* alpha, const void* a, const int* lda, const void* b, const int* ldb,            \
      const void* beta, void* c, const int* ldc) {                                                \
    const BlasOperand lhs{a, *lda, from_letter(*trans_a)}, rhs{b, *ldb, from_letter(*trans_b)};   \
    fortran_gemm(padded_name, {type, *m, *n, *k, lhs, rhs, {c, *ldc}, alpha, beta});              \
  }

GEMMKIT_DEFINE_GEMM(s, "SGEMM ", DType::f32, float)
GEMMKIT_DEFINE_GEMM(d, "DGEMM ", DType::f64, double)
GEMMKIT_DEFINE_GEMM(c, "CGEMM ", DType::c64, const void*)
GEMMKIT_DEFINE_GEMM(z, "ZGEMM ", DType::c128, const void*)

}  // namespace gemmkit::capi
