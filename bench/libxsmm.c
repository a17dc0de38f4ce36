/* LIBXSMM as a peer: a generated kernel, under an OpenMP loop for a stack. peers.py compiles it. */
#include <libxsmm.h>

typedef void (*Kernel)(const void*, const void*, void*);

/* For row-major operands, which to LIBXSMM are those of the transposed product. */
Kernel generate(int is_double, int m, int n, int k, int lda, int ldb) {
  const int prefetch = LIBXSMM_PREFETCH_NONE;
  const float zero = 0;
  const double wide_zero = 0;
  if (is_double)
    return (Kernel)libxsmm_dmmdispatch(n, m, k, &ldb, &lda, &n, NULL, &wide_zero, NULL, &prefetch);
  return (Kernel)libxsmm_smmdispatch(n, m, k, &ldb, &lda, &n, NULL, &zero, NULL, &prefetch);
}

void run(Kernel kernel, int threads, long count, const char* a, long a_step, const char* b,
         long b_step, char* c, long c_step) {
  if (count == 1) {
    kernel(b, a, c);
    return;
  }
#pragma omp parallel for num_threads(threads)
  for (long i = 0; i < count; ++i) kernel(b + i * b_step, a + i * a_step, c + i * c_step);
}
