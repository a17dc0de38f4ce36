/* The freestanding core on WebAssembly's threads. wasm_threads.mjs starts them and runs this. */
#include <gemmkit/gemmkit.h>
#include <stdatomic.h>

#define EXPORT(name) __attribute__((export_name(#name))) name

enum { SIDE = 200, THREADS = 3, STACK_BYTES = 1 << 18 };
static float x[SIDE][SIDE], y[SIDE][SIDE];
static _Alignas(16) char stacks[THREADS][STACK_BYTES], workspace[4 << 20];

static struct {
  gemmkit_task body;
  void* argument;
  int32_t count;
} job;
static atomic_int rounds, unfinished, tasks_of_helpers;

static void wait_while(atomic_int* word, int value) {
  while (*word == value) __builtin_wasm_memory_atomic_wait32((int*)word, value, -1);
}

static void add_and_wake(atomic_int* word, int amount) {
  *word += amount;
  __builtin_wasm_memory_atomic_notify((int*)word, THREADS);
}

static void take_share(int thread) {
  for (int32_t index = thread; index < job.count; index += THREADS) {
    job.body(job.argument, index);
    tasks_of_helpers += thread > 0;
  }
}

static void on_helpers(int32_t count, gemmkit_task body, void* argument, void* context) {
  (void)context;
  job.body = body;
  job.argument = argument;
  job.count = count;
  unfinished = THREADS - 1;
  add_and_wake(&rounds, 1);
  take_share(0);
  for (int left; (left = unfinished) > 0;) wait_while(&unfinished, left);
}

void EXPORT(serve)(int thread) {
  for (int round = 0;; ++round) {
    wait_while(&rounds, round);
    take_share(thread);
    add_and_wake(&unfinished, -1);
  }
}

int EXPORT(thread_count)(void) { return THREADS; }
int EXPORT(shared_tasks)(void) { return tasks_of_helpers; }
char* EXPORT(top_of_stack)(int thread) { return stacks[thread] + STACK_BYTES; }

/* Returns a digest of the result's bits, or 0 for a failure. */
uint32_t EXPORT(square)(int threads) {
  for (int i = 0; i < SIDE * SIDE; ++i) x[i / SIDE][i % SIDE] = 1.0f / (float)(1 + i % 97);
  __builtin_memset(y, 0, sizeof y);
  const gemmkit_matrix a = {x, GEMMKIT_FLOAT32, SIDE, SIDE, SIDE, 1};
  const gemmkit_matrix c = {y, GEMMKIT_FLOAT32, SIDE, SIDE, SIDE, 1};
  gemmkit_options options = GEMMKIT_OPTIONS_INIT;
  options.threads = threads;
  options.parallel_for = on_helpers;
  options.workspace = workspace;
  options.workspace_bytes = sizeof workspace;
  if (gemmkit_gemm(&a, &a, &c, &options) != GEMMKIT_OK) return 0;
  uint32_t digest = 1;
  for (size_t i = 0; i < sizeof y; ++i) digest = digest * 31 + ((const unsigned char*)y)[i];
  return digest;
}
