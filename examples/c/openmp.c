/* The freestanding core on OpenMP's threads, with the bits that it gives on one.
 *
 *   cc -fopenmp openmp.c -lgemmkit_core && ./a.out
 */
#include <gemmkit/gemmkit.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 400 };
static float x[SIDE][SIDE], alone[SIDE][SIDE], shared[SIDE][SIDE];

static void on_openmp(int32_t count, gemmkit_task body, void* argument, void* team_size) {
#pragma omp parallel for num_threads(count)
  for (int32_t index = 0; index < count; ++index) {
    if (index == 0) *(int*)team_size = omp_get_num_threads();
    body(argument, index);
  }
}

static gemmkit_status square(float (*result)[SIDE], gemmkit_options options) {
  const gemmkit_matrix a = {x, GEMMKIT_FLOAT32, SIDE, SIDE, SIDE, 1};
  const gemmkit_matrix c = {result, GEMMKIT_FLOAT32, SIDE, SIDE, SIDE, 1};
  gemmkit_status status = gemmkit_workspace_bytes(&a, &a, &c, &options, &options.workspace_bytes);
  if (status != GEMMKIT_OK) return status;
  options.workspace = malloc(options.workspace_bytes);
  status = gemmkit_gemm(&a, &a, &c, &options);
  free(options.workspace);
  return status;
}

int main(void) {
  for (int i = 0; i < SIDE * SIDE; ++i) x[i / SIDE][i % SIDE] = 1.0f / (float)(1 + i % 97);
  gemmkit_options options = GEMMKIT_OPTIONS_INIT;
  gemmkit_status status = square(alone, options);

  int team_size = 0;
  options.threads = 4;
  options.parallel_for = on_openmp;
  options.parallel_context = &team_size;
  if (status == GEMMKIT_OK) status = square(shared, options);
  if (status != GEMMKIT_OK) {
    puts(gemmkit_status_message(status));
    return 1;
  }

  const int is_same = memcmp(alone, shared, sizeof alone) == 0;
  printf("%d threads of OpenMP give %s bits\n", team_size, is_same ? "the same" : "OTHER");
  return !is_same || team_size < 2;
}
