/* A caller of BLAS whose integers are INTEGER, as a program or as a library. */
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>

typedef INTEGER integer;
void dgemm_(const char*, const char*, const integer*, const integer*, const integer*, const double*,
            const double*, const integer*, const double*, const integer*, const double*, double*,
            const integer*, size_t, size_t);
void dgetrs_(const char*, const integer*, const integer*, const double*, const integer*,
             const integer*, double*, const integer*, integer*, size_t);
void cblas_dgemv(int, int, integer, integer, double, const double*, integer, const double*, integer,
                 double, double*, integer);

void xerbla_(const char* routine, const integer* position) {
  printf("%.5s %lld\n", routine, (long long)*position);
}

int main(void) {
  /* Cut to 32 bits, a wide lda is 2. Widened, a narrow number takes in its neighbour. */
  const _Alignas(8) integer numbers[] = {2, -1, (integer)(2 + (INT64_C(1) << 32)), -1, 1, -1, 1, 2};
  const integer *two = numbers, *lda = numbers + 2, *one = numbers + 4, *pivots = numbers + 6;
  double* a = mmap(NULL, (*lda + 2) * sizeof(double), PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (a == MAP_FAILED) return 77;
  a[0] = 1;
  a[1] = 2;
  a[*lda] = 3;
  a[*lda + 1] = 4;
  const double alpha = 1, beta = 0, x[] = {1, 10};
  double y[2], z[2], solution[] = {31, 102};
  integer info;
  dgemm_("N", "N", two, one, two, &alpha, a, lda, x, two, &beta, y, two, 1, 1);
  cblas_dgemv(102, 111, 2, 2, 1, a, *lda, x, -1, 0, z, 1);
  dgetrs_("N", two, one, a, lda, pivots, solution, two, &info, 1);
  printf("%g %g, %g %g, %g %g\n", y[0], y[1], z[0], z[1], solution[0], solution[1]);
  dgemm_("N", "N", two, one, two, &alpha, a, one, x, two, &beta, y, two, 1, 1);
  return fflush(stdout);
}
