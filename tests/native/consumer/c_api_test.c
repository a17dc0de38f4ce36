/* The C API as a C99 program sees it, on the shared library (HOSTED) or the freestanding one. */
#include <fenv.h>
#include <gemmkit/gemmkit.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int failures;

static void check(int holds, int line, const char* text) {
  if (!holds) {
    ++failures;
    printf("line %d: %s\n", line, text);
  }
}
#define CHECK(condition) check(!!(condition), __LINE__, #condition)

static char workspace[1 << 16];

static gemmkit_options initial_options(void) {
  gemmkit_options options = GEMMKIT_OPTIONS_INIT;
  options.workspace = workspace;
  options.workspace_bytes = sizeof workspace;
  return options;
}

static gemmkit_matrix row_major(const void* data, gemmkit_type type, int64_t rows, int64_t cols) {
  const gemmkit_matrix matrix = {data, type, rows, cols, cols, 1};
  return matrix;
}

static void test_products(void) {
  const float a[] = {1, 2, 3, 4, 5, 6}, bias[] = {-20, 1}, plain[] = {14, 32, 32, 77};
  const float fused[] = {0, 12, 33, 78};
  float c[4];
  const gemmkit_matrix ma = row_major(a, GEMMKIT_FLOAT32, 2, 3);
  const gemmkit_matrix transposed = {a, GEMMKIT_FLOAT32, 3, 2, 1, 3};
  const gemmkit_matrix mc = row_major(c, GEMMKIT_FLOAT32, 2, 2);
  const gemmkit_matrix per_row = row_major(bias, GEMMKIT_FLOAT32, 2, 1);
  gemmkit_options options = initial_options();
  CHECK(gemmkit_gemm(&ma, &transposed, &mc, &options) == GEMMKIT_OK && !memcmp(c, plain, sizeof c));
  options.alpha = 2;
  options.beta = -1;
  options.bias = &per_row;
  options.activation = GEMMKIT_RELU;
  CHECK(gemmkit_gemm_unchecked(&ma, &transposed, &mc, &options) == GEMMKIT_OK);
  CHECK(!memcmp(c, fused, sizeof c));
}

static void test_other_types(void) {
  const double z[] = {1, 2}, w[] = {3, 4};
  const uint8_t u[] = {255, 255};
  const int8_t s[] = {-128, -128};
  double product[2];
  int32_t sum;
  const gemmkit_matrix mz = row_major(z, GEMMKIT_COMPLEX128, 1, 1);
  const gemmkit_matrix mw = row_major(w, GEMMKIT_COMPLEX128, 1, 1);
  const gemmkit_matrix mproduct = row_major(product, GEMMKIT_COMPLEX128, 1, 1);
  const gemmkit_matrix mu = row_major(u, GEMMKIT_UINT8, 1, 2),
                       ms = row_major(s, GEMMKIT_INT8, 2, 1);
  const gemmkit_matrix msum = row_major(&sum, GEMMKIT_INT32, 1, 1);
  gemmkit_options options = initial_options();
  CHECK(gemmkit_gemm(&mu, &ms, &msum, &options) == GEMMKIT_OK && sum == -65280);
  options.alpha = 0.5;
  CHECK(gemmkit_gemm(&mu, &ms, &msum, &options) == GEMMKIT_BAD_OPTION);
  options.alpha = 0;
  options.alpha_imag = 1;
  options.conj_a = 1;
  CHECK(gemmkit_gemm(&mz, &mw, &mproduct, &options) == GEMMKIT_OK);
  CHECK(product[0] == 2 && product[1] == 11);
}

/* Applies one change to a valid call on three blocks of one array. */
#define CHECK_STATUS(expected, change)                                         \
  do {                                                                         \
    gemmkit_matrix a = {parent, GEMMKIT_FLOAT32, 2, 2, 6, 1}, b = a, c = a;    \
    gemmkit_options options = initial_options();                               \
    b.data = parent + 2;                                                       \
    c.data = parent + 4;                                                       \
    memcpy(parent, original, sizeof parent);                                   \
    change;                                                                    \
    CHECK(gemmkit_gemm(&a, &b, &c, &options) == expected);                     \
    CHECK(expected == GEMMKIT_OK || !memcmp(parent, original, sizeof parent)); \
  } while (0)

static void test_refusals(void) {
  const float original[12] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  float parent[12];
  const gemmkit_matrix three = row_major(original, GEMMKIT_FLOAT32, 1, 3);
  CHECK_STATUS(GEMMKIT_OK, (void)0);
  CHECK_STATUS(GEMMKIT_OK, (a.cols = b.rows = 0, a.data = b.data = NULL));
  CHECK(parent[4] == 0 && parent[11] == 0);
  CHECK(gemmkit_gemm(NULL, &three, &three, NULL) == GEMMKIT_NULL_POINTER);
  CHECK_STATUS(GEMMKIT_NULL_POINTER, b.data = NULL);
  CHECK_STATUS(GEMMKIT_BAD_OPTION, options.size = 0);
  CHECK_STATUS(GEMMKIT_BAD_OPTION, options.threads = -1);
  CHECK_STATUS(GEMMKIT_BAD_OPTION, options.activation = 9);
  CHECK_STATUS(GEMMKIT_BAD_OPTION, options.alpha_imag = 1);
  CHECK_STATUS(GEMMKIT_BAD_OPTION, (options.activation = GEMMKIT_CLAMP, options.low = 1));
  CHECK_STATUS(GEMMKIT_BAD_SHAPE, a.cols = 1);
  CHECK_STATUS(GEMMKIT_BAD_SHAPE, a.cols = b.rows = -1);
  CHECK_STATUS(GEMMKIT_BAD_SHAPE, options.bias = &three);
  CHECK_STATUS(GEMMKIT_UNSUPPORTED_TYPES, a.type = 0);
  CHECK_STATUS(GEMMKIT_UNSUPPORTED_TYPES, c.type = GEMMKIT_INT32);
  CHECK_STATUS(GEMMKIT_UNSUPPORTED_TYPES, a = row_major(original, GEMMKIT_FLOAT64, 2, 2));
  CHECK_STATUS(GEMMKIT_TOO_LARGE, a.row_stride = INT64_MAX);
  CHECK_STATUS(GEMMKIT_TOO_LARGE, a.row_stride = INT64_MIN / 4);
  CHECK_STATUS(GEMMKIT_TOO_LARGE, (a.cols = b.rows = INT64_MAX, a.col_stride = b.row_stride = 0));
  CHECK_STATUS(GEMMKIT_C_ALIASES_ITSELF, c.row_stride = 1);
  CHECK_STATUS(GEMMKIT_OVERLAP, c.data = parent + 3);
  CHECK_STATUS(GEMMKIT_OVERLAP, options.residual = &c);
  CHECK_STATUS(GEMMKIT_OVERLAP, (options.workspace = parent, options.workspace_bytes = 4));
  for (gemmkit_status status = GEMMKIT_OK; status <= GEMMKIT_UNSUPPORTED_ISA; ++status)
    CHECK(strcmp(gemmkit_status_message(status), gemmkit_status_message(-1)));
}

static void test_workspace(void) {
  enum { size = 300 };
  static float c[size * size];
  const float one = 1;
  const gemmkit_matrix ones = {&one, GEMMKIT_FLOAT32, size, size, 0, 0};
  const gemmkit_matrix mc = row_major(c, GEMMKIT_FLOAT32, size, size);
  gemmkit_options options = GEMMKIT_OPTIONS_INIT;
  size_t bytes = 0;
  CHECK(gemmkit_workspace_bytes(&ones, &ones, &mc, &options, &bytes) == GEMMKIT_OK && bytes > 0);
  char* memory = malloc(bytes + 1);
  options.workspace = memory + 1;
  options.workspace_bytes = 16;
  CHECK(gemmkit_gemm(&ones, &ones, &mc, &options) == GEMMKIT_OUT_OF_MEMORY && c[0] == 0);
  options.workspace_bytes = bytes;
  CHECK(gemmkit_gemm(&ones, &ones, &mc, &options) == GEMMKIT_OK && c[size * size - 1] == size);
  free(memory);
#ifdef HOSTED
  CHECK(gemmkit_gemm(&ones, &ones, &mc, NULL) == GEMMKIT_OK);
#else
  CHECK(gemmkit_gemm(&ones, &ones, &mc, NULL) == GEMMKIT_OUT_OF_MEMORY);
#endif
}

static void test_options_of_another_size_are_refused(void) {
  const float a[] = {3};
  float c = 0;
  const gemmkit_matrix ma = row_major(a, GEMMKIT_FLOAT32, 1, 1),
                       mc = row_major(&c, GEMMKIT_FLOAT32, 1, 1);
  gemmkit_options options = initial_options();
  options.size = offsetof(gemmkit_options, stack);
  CHECK(gemmkit_gemm(&ma, &ma, &mc, &options) == GEMMKIT_BAD_OPTION && c == 0);
}

static void test_stacks(void) {
  const float a[] = {1, 2, 3, 4, 5, 6}, b[] = {1, 10}, expected[] = {66, 45, 24};
  float c[3] = {0};
  const gemmkit_matrix ma = row_major(a + 4, GEMMKIT_FLOAT32, 1, 2),
                       mb = row_major(b, GEMMKIT_FLOAT32, 2, 1);
  const gemmkit_matrix mc = row_major(c, GEMMKIT_FLOAT32, 1, 1),
                       residual = row_major(a, GEMMKIT_FLOAT32, 1, 1);
  gemmkit_stack stack = {3, -2, 0, 0, 1};
  gemmkit_options options = initial_options();
  options.stack = &stack;
  options.residual = &residual;
  CHECK(gemmkit_gemm(&ma, &mb, &mc, &options) == GEMMKIT_C_ALIASES_ITSELF && c[0] == 0);
  stack.c_step = 1;
  CHECK(gemmkit_gemm(&ma, &mb, &mc, &options) == GEMMKIT_OK && !memcmp(c, expected, sizeof c));
  stack.b_step = INT64_MAX / 2;
  CHECK(gemmkit_gemm(&ma, &mb, &mc, &options) == GEMMKIT_TOO_LARGE);
  stack.count = 0;
  CHECK(gemmkit_gemm(&ma, &mb, &mc, &options) == GEMMKIT_OK);
  stack.count = -1;
  CHECK(gemmkit_gemm(&ma, &mb, &mc, &options) == GEMMKIT_BAD_SHAPE &&
        !memcmp(c, expected, sizeof c));
}

static void test_packing(void) {
  static char memory[1 << 14], moved[sizeof memory];
  const float a[] = {127, 1}, scales[] = {2, 0.5}, offsets[] = {-1, 1};
  const uint8_t codes[] = {15, 2, 3, 4};
  float c[2];
  const gemmkit_matrix ma = row_major(a, GEMMKIT_FLOAT32, 1, 2),
                       mc = row_major(c, GEMMKIT_FLOAT32, 1, 2);
  const gemmkit_matrix mcodes = row_major(codes, GEMMKIT_UINT8, 2, 2),
                       dot = row_major(c, GEMMKIT_FLOAT32, 1, 1);
  const gemmkit_matrix mscales = row_major(scales, GEMMKIT_FLOAT32, 1, 2),
                       column = row_major(a, GEMMKIT_FLOAT32, 2, 1);
  const gemmkit_matrix moffsets = row_major(offsets, GEMMKIT_FLOAT32, 1, 2);
  const gemmkit_options options = initial_options();
  gemmkit_packing packing = GEMMKIT_PACKING_INIT;
  gemmkit_matrix packed;
  size_t bytes = 0, few = 64;
  packing.is_lhs = 1;
  CHECK(gemmkit_pack(&ma, &packing, NULL, &bytes, NULL) == GEMMKIT_OK && bytes < sizeof memory);
  CHECK(gemmkit_pack(&ma, &packing, memory + 1, &few, &packed) == GEMMKIT_OUT_OF_MEMORY);
  CHECK(gemmkit_pack(&ma, &packing, memory + 1, &bytes, &packed) == GEMMKIT_OK);
  CHECK(gemmkit_gemm(&packed, &column, &dot, &options) == GEMMKIT_OK && c[0] == 16130);
  CHECK(gemmkit_gemm(&dot, &packed, &mscales, &options) == GEMMKIT_UNSUPPORTED_TYPES);

  packing.is_lhs = 0;
  packing.bits = 4;
  packing.group = 8;
  bytes = sizeof memory;
  CHECK(gemmkit_pack(&mcodes, &packing, memory, &bytes, &packed) == GEMMKIT_NULL_POINTER);
  packing.scales = &mscales;
  packing.offsets = &moffsets;
  for (packing.int8_activations = 0; packing.int8_activations < 2; ++packing.int8_activations) {
    CHECK(gemmkit_pack(&mcodes, &packing, memory, &bytes, &packed) == GEMMKIT_OK);
    CHECK(gemmkit_gemm(&ma, &packed, &mc, &options) == GEMMKIT_OK);
    CHECK(c[0] == 127 * 29 + 5 && c[1] == 127 * 2 + 3);
  }
  const gemmkit_matrix inside = row_major((const char*)packed.data + 256, GEMMKIT_FLOAT32, 1, 2);
  CHECK(gemmkit_gemm(&ma, &packed, &inside, &options) == GEMMKIT_OVERLAP);
  packed.data = memcpy(moved + -(uintptr_t)moved % 64, packed.data, sizeof memory - 64);
  CHECK(gemmkit_gemm(&ma, &packed, &mc, &options) == GEMMKIT_UNSUPPORTED_TYPES);
  packing.group = 12;
  CHECK(gemmkit_pack(&mcodes, &packing, NULL, &bytes, NULL) == GEMMKIT_BAD_OPTION);
}

static void test_requantization(void) {
  const uint8_t a[] = {130, 120, 10, 20};
  const int8_t b[] = {5, -5, 1, 2}, expected[] = {2, -9, 28, 11};
  const int32_t a_points[] = {128, 0}, b_point = -1, too_large = 128;
  const float rows[] = {0.25, 0.25}, cols[] = {1, 1.5};
  int8_t c[4];
  const gemmkit_matrix ma = row_major(a, GEMMKIT_UINT8, 2, 2),
                       mb = row_major(b, GEMMKIT_INT8, 2, 2);
  const gemmkit_matrix mc = row_major(c, GEMMKIT_INT8, 2, 2),
                       a_zero = row_major(a_points, GEMMKIT_INT32, 2, 1);
  const gemmkit_matrix by_row = row_major(rows, GEMMKIT_FLOAT32, 2, 1),
                       by_col = row_major(cols, GEMMKIT_FLOAT32, 1, 2);
  gemmkit_matrix b_zero = row_major(&b_point, GEMMKIT_INT32, 1, 1);
  gemmkit_options options = initial_options();
  options.a_zero_point = &a_zero;
  options.b_zero_point = &b_zero;
  CHECK(gemmkit_gemm(&ma, &mb, &mc, &options) == GEMMKIT_BAD_OPTION);
  options.scale = &by_row;
  options.second_scale = &by_col;
  options.zero_point = 3;
  /* The sums are -4, -32, 100 and 20. */
  CHECK(gemmkit_gemm(&ma, &mb, &mc, &options) == GEMMKIT_OK && !memcmp(c, expected, sizeof c));
  b_zero.data = &too_large;
  CHECK(gemmkit_gemm(&ma, &mb, &mc, &options) == GEMMKIT_BAD_OPTION);
  options.b_zero_point = &a_zero;
  CHECK(gemmkit_gemm(&ma, &mb, &mc, &options) == GEMMKIT_BAD_SHAPE);
}

static void add_place(void* values, int64_t count, int64_t row, int64_t col, void* context) {
  for (int64_t j = 0; j < count; ++j)
    ((float*)values)[j] += (float)(row * *(int*)context + col + j);
}

static void backwards(int32_t count, gemmkit_task body, void* argument, void* context) {
  *(int32_t*)context = count;
  while (count > 0) body(argument, --count);
}

static void test_map_on_the_callers_threads(void) {
  enum { size = 200 };
  static float c[size * size];
  static char memory[1 << 21];
  const float one = 1;
  const gemmkit_matrix ones = {&one, GEMMKIT_FLOAT32, size, size, 0, 0};
  const gemmkit_matrix mc = row_major(c, GEMMKIT_FLOAT32, size, size);
  int row_length = size, wrong = 0;
  int32_t workers = 0;
  gemmkit_options options = GEMMKIT_OPTIONS_INIT;
  options.workspace = memory;
  options.workspace_bytes = sizeof memory;
  options.map = add_place;
  options.map_context = &row_length;
  options.threads = 2;
  options.parallel_for = backwards;
  options.parallel_context = &workers;
  CHECK(gemmkit_gemm(&ones, &ones, &mc, &options) == GEMMKIT_OK && workers == 2);
  for (int i = 0; i < size * size; ++i) wrong += c[i] != size + i;
  CHECK(!wrong);
}

#ifdef HOSTED
static void test_lists(void) {
  const float a[] = {1, 2, 3, 4};
  float c[5] = {0};
  gemmkit_options own = GEMMKIT_OPTIONS_INIT, shared = GEMMKIT_OPTIONS_INIT;
  gemmkit_product products[] = {
      {row_major(a, GEMMKIT_FLOAT32, 2, 2), row_major(a, GEMMKIT_FLOAT32, 2, 2),
       row_major(c, GEMMKIT_FLOAT32, 2, 2), NULL},
      {row_major(a, GEMMKIT_FLOAT32, 1, 4), row_major(a, GEMMKIT_FLOAT32, 4, 1),
       row_major(c + 3, GEMMKIT_FLOAT32, 1, 1), &own}};
  own.alpha = -1;
  shared.alpha = 2;
  CHECK(gemmkit_gemm_list(products, 2, &shared) == GEMMKIT_OVERLAP && c[0] == 0);
  products[1].c.data = c + 4;
  products[1].b.rows = 3;
  CHECK(gemmkit_gemm_list(products, 2, &shared) == GEMMKIT_BAD_SHAPE && c[0] == 0);
  products[1].b.rows = 4;
  CHECK(gemmkit_gemm_list(products, 2, &shared) == GEMMKIT_OK && c[0] == 14 && c[3] == 44 &&
        c[4] == -30);
  CHECK(gemmkit_gemm_list(NULL, 0, NULL) == GEMMKIT_OK &&
        gemmkit_gemm_list(NULL, 1, NULL) == GEMMKIT_NULL_POINTER);
}
#endif

static void test_strict_rounding(void) {
  const float a[] = {1, 0x1p-20f};
  float c;
  const gemmkit_matrix row = row_major(a, GEMMKIT_FLOAT32, 1, 2);
  const gemmkit_matrix column = row_major(a, GEMMKIT_FLOAT32, 2, 1);
  const gemmkit_matrix mc = row_major(&c, GEMMKIT_FLOAT32, 1, 1);
  gemmkit_options options = initial_options();
  fesetround(FE_UPWARD);
  options.strict = 1;
  CHECK(gemmkit_gemm(&row, &column, &mc, &options) == GEMMKIT_OK && c == 1);
  options.strict = 0;
  CHECK(gemmkit_gemm(&row, &column, &mc, &options) == GEMMKIT_OK && c > 1);
#ifdef HOSTED
  options.strict = -1;
  gemmkit_set_strict(1);
  CHECK(gemmkit_get_strict() && gemmkit_gemm(&row, &column, &mc, &options) == GEMMKIT_OK && c == 1);
  gemmkit_set_strict(0);
#endif
  fesetround(FE_TONEAREST);
}

/* Applies one change to a valid prediction, which needs no data. */
#define CHECK_PREDICTION(expected, change)                                             \
  do {                                                                                 \
    gemmkit_matrix a = row_major(NULL, GEMMKIT_FLOAT32, 2000, 3000);                   \
    gemmkit_matrix b = row_major(NULL, GEMMKIT_FLOAT32, 3000, 1000);                   \
    gemmkit_matrix c = row_major(NULL, GEMMKIT_FLOAT32, 2000, 1000);                   \
    gemmkit_options options = GEMMKIT_OPTIONS_INIT;                                    \
    gemmkit_search search = GEMMKIT_SEARCH_INIT;                                       \
    search.server = "graviton3";                                                       \
    count = 4;                                                                         \
    change;                                                                            \
    CHECK(gemmkit_predict(&a, &b, &c, &options, &search, best, &count) == (expected)); \
  } while (0)

static void test_prediction(void) {
  /* 4 cores that each do 2 GHz * 2 * 8 multiply-adds need 47 ms. */
  const gemmkit_hardware small = {sizeof small, "avx2", 4,  4,  32768, 1 << 20, 1 << 24, 2, 2, 4, 2,
                                  64,           32,     16, 40, 400,   0,       0,       0, 0, 0};
  gemmkit_hardware changed = small;
  gemmkit_prediction best[4];
  size_t count;
  CHECK_PREDICTION(GEMMKIT_OK, (search.server = NULL, search.hardware = &small));
  CHECK(count == 4 && best[0].seconds > 0.045 && best[0].seconds < 0.07);
  CHECK(best[0].seconds <= best[1].seconds && best[2].seconds <= best[3].seconds);
  CHECK(strstr(best[0].plan, " m=2000 n=1000 k=3000 ") && strstr(best[0].plan, " workers=4 "));
  CHECK(strstr(best[0].plan, " scratch_bytes="));
  CHECK_PREDICTION(GEMMKIT_OK, (search.only = " route=blocked,gemv  kc=96", options.threads = 1));
  CHECK(count == 4 && strstr(best[3].choices, "kc=96") && strstr(best[3].plan, " workers=1 "));
  CHECK(!strncmp(best[3].plan, "route=blocked ", 14) && !best[3].same_bits);
  CHECK_PREDICTION(GEMMKIT_OK, (search.same_bits = 1, search.batch_count = 3));
  CHECK(count == 4 && best[3].same_bits && strstr(best[3].plan, " stack=3 "));
  CHECK_PREDICTION(GEMMKIT_OK, search.only = "route=gemv");
  CHECK(count == 0);
  CHECK_PREDICTION(GEMMKIT_OK, search.batch_count = 0);
  CHECK(count == 1 && !*best[0].choices && !strncmp(best[0].plan, "route=scale ", 12));
  CHECK_PREDICTION(GEMMKIT_OK, search.server = NULL);
  CHECK(count == 4 && best[0].seconds > 0);

  const char* const bad[] = {"kc",     "kc=",       "kc=-1",
                             "kc=1x",  "kc=1 kc=1", "k=1",
                             "route=", "form=1",    "kc=99999999999999999999"};
  for (size_t i = 0; i < sizeof bad / sizeof *bad; ++i)
    CHECK_PREDICTION(GEMMKIT_BAD_OPTION, search.only = bad[i]);
  CHECK_PREDICTION(GEMMKIT_BAD_OPTION, search.size = 0);
  CHECK_PREDICTION(GEMMKIT_BAD_OPTION, search.server = "graviton");
  CHECK_PREDICTION(GEMMKIT_BAD_OPTION, search.hardware = &small);
  changed.ghz = 2e9;
  CHECK_PREDICTION(GEMMKIT_BAD_OPTION, (search.server = NULL, search.hardware = &changed));
  changed = small;
  changed.isa = "sse";
  CHECK_PREDICTION(GEMMKIT_BAD_OPTION, (search.server = NULL, search.hardware = &changed));
  CHECK_PREDICTION(GEMMKIT_BAD_SHAPE, a.cols = 1);
  CHECK_PREDICTION(GEMMKIT_BAD_SHAPE, search.batch_count = -1);
  CHECK_PREDICTION(GEMMKIT_UNSUPPORTED_TYPES, c.type = GEMMKIT_INT32);
  CHECK_PREDICTION(GEMMKIT_TOO_LARGE, a.row_stride = INT64_MIN);
  CHECK_PREDICTION(GEMMKIT_TOO_LARGE, search.batch_count = INT64_MAX);
  CHECK(count == 4);
  CHECK(gemmkit_predict(NULL, NULL, NULL, NULL, NULL, best, NULL) == GEMMKIT_NULL_POINTER);
}

#ifdef HOSTED
void cblas_sgemm(int, int, int, int, int, int, float, const float*, int, const float*, int, float,
                 float*, int);

static int bad_position;

void cblas_xerbla(int position, const char* routine, const char* format, ...) {
  CHECK(!strcmp(routine, "cblas_sgemm") && !*format);
  bad_position = position;
}
#endif

int main(void) {
#ifdef HOSTED
  cblas_sgemm(102, 111, 111, 1, 1, -1, 1, NULL, 1, NULL, 1, 0, NULL, 1);
  CHECK(bad_position == 6);
  CHECK(gemmkit_set_num_threads(3) == GEMMKIT_OK);
  CHECK(gemmkit_set_num_threads(0) == GEMMKIT_BAD_OPTION && gemmkit_get_num_threads() == 3);
  test_lists();
#endif
  test_products();
  test_other_types();
  test_refusals();
  test_workspace();
  test_options_of_another_size_are_refused();
  test_stacks();
  test_packing();
  test_requantization();
  test_map_on_the_callers_threads();
  test_strict_rounding();
  test_prediction();
  printf("gemmkit %s on %s: %d failures\n", gemmkit_version(), gemmkit_isa(), failures);
  return failures != 0;
}
