/* gemmkit's C API, for C99 and later and for C++. Every function is safe on any thread. */
#ifndef GEMMKIT_GEMMKIT_H
#define GEMMKIT_GEMMKIT_H

#include <stddef.h>
#include <stdint.h>

#ifndef GEMMKIT_API
#define GEMMKIT_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* After any status but GEMMKIT_OK, C is untouched. Later versions may add statuses. */
typedef int32_t gemmkit_status;
enum {
  GEMMKIT_OK = 0,
  GEMMKIT_NULL_POINTER = 1,
  GEMMKIT_BAD_OPTION = 2,
  GEMMKIT_BAD_SHAPE = 3,
  GEMMKIT_UNSUPPORTED_TYPES = 4,
  GEMMKIT_TOO_LARGE = 5,
  GEMMKIT_C_ALIASES_ITSELF = 6,
  GEMMKIT_OVERLAP = 7,
  GEMMKIT_OUT_OF_MEMORY = 8,
  GEMMKIT_UNSUPPORTED_ISA = 9
};

typedef int32_t gemmkit_type;
enum {
  GEMMKIT_FLOAT32 = 1,
  GEMMKIT_FLOAT64 = 2,
  GEMMKIT_FLOAT16 = 3,
  GEMMKIT_BFLOAT16 = 4,
  GEMMKIT_COMPLEX64 = 5,
  GEMMKIT_COMPLEX128 = 6,
  GEMMKIT_INT8 = 7,
  GEMMKIT_UINT8 = 8,
  GEMMKIT_INT32 = 9,
  GEMMKIT_PACKED = 10 /* Only gemmkit_pack makes such a matrix. */
};

typedef int32_t gemmkit_activation;
enum {
  GEMMKIT_IDENTITY = 0,
  GEMMKIT_RELU = 1,
  GEMMKIT_LEAKY_RELU = 2,
  GEMMKIT_CLAMP = 3,
  GEMMKIT_GELU = 4,
  GEMMKIT_GELU_TANH = 5,
  GEMMKIT_SILU = 6,
  GEMMKIT_SIGMOID = 7,
  GEMMKIT_TANH = 8
};

/* Element (i, j) is at data + i * row_stride + j * col_stride, counted in elements. Strides may be
 * negative, or zero in an input, and `data` need not be aligned. Only C is ever written. */
typedef struct gemmkit_matrix {
  const void* data;
  gemmkit_type type;
  int64_t rows, cols;
  int64_t row_stride, col_stride;
} gemmkit_matrix;

/* `count` products of one shape. The steps from one to the next count elements; that of an input
 * may be 0, to share it. */
typedef struct gemmkit_stack {
  int64_t count;
  int64_t a_step, b_step, c_step, residual_step;
} gemmkit_stack;

/* Gets `count` finished, contiguous elements of one row of C, and may change them. The rows are
 * counted on through a stack. Several threads may call it at once. */
typedef void (*gemmkit_row_function)(void* values, int64_t count, int64_t row, int64_t col,
                                     void* context);

/* Calls body(argument, index) for each index below `count`, in any order and on any threads, and
 * returns when all have returned. */
typedef void (*gemmkit_task)(void* argument, int32_t index);
typedef void (*gemmkit_parallel_for)(int32_t count, gemmkit_task body, void* argument,
                                     void* context);

/* Start from GEMMKIT_OPTIONS_INIT. Later versions add fields at the end only. */
typedef struct gemmkit_options {
  uint64_t size; /* sizeof(gemmkit_options), as the caller was compiled. */
  double alpha, alpha_imag;
  double beta, beta_imag;
  int32_t conj_a, conj_b;
  int32_t threads; /* 0: the library's setting. */
  int32_t strict;  /* 1 or 0; -1: the library's setting. */

  /* Scratch memory of any alignment. Null: the library's own, which gemmkit::core lacks. */
  void* workspace;
  size_t workspace_bytes;

  /* Null, or of C's shape, in which either size may be 1 to repeat a row or a column. */
  const gemmkit_matrix* bias;
  const gemmkit_matrix* residual;
  gemmkit_activation activation;
  double slope;     /* Of GEMMKIT_LEAKY_RELU. */
  double low, high; /* Of GEMMKIT_CLAMP. */

  const gemmkit_stack* stack; /* Null for one product. */

  /* Requantisation of 8-bit products, if `scale` is not null:
   *   C = scale * second_scale * ((A - a_zero_point) * (B - b_zero_point) + bias) + zero_point.
   * Scales are FLOAT32 and shaped as a bias. Zero points are INT32: 1 x 1, or else m x 1 for A and
   * 1 x n for B. */
  const gemmkit_matrix* scale;
  const gemmkit_matrix* second_scale;
  const gemmkit_matrix* a_zero_point;
  const gemmkit_matrix* b_zero_point;
  int64_t zero_point;

  gemmkit_row_function map; /* Null, or called last: exactly once for each element of C. */
  void* map_context;
  gemmkit_parallel_for parallel_for; /* Null, or the caller's threads in place of the library's. */
  void* parallel_context;
} gemmkit_options;

/* clang-format off */
#define GEMMKIT_OPTIONS_INIT                                                                \
  {sizeof(gemmkit_options), 1, 0, 0, 0, 0, 0, 0, -1, NULL, 0, NULL, NULL, GEMMKIT_IDENTITY, \
   0.01, 0, 0, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL}
/* clang-format on */

/* C = activation(alpha * A * B + beta * C + bias) + residual. Null options mean C = A * B. */
GEMMKIT_API gemmkit_status gemmkit_gemm(const gemmkit_matrix* a, const gemmkit_matrix* b,
                                        const gemmkit_matrix* c, const gemmkit_options* options);

/* The same, without the checks of pointers, shapes, sizes and overlap. */
GEMMKIT_API gemmkit_status gemmkit_gemm_unchecked(const gemmkit_matrix* a, const gemmkit_matrix* b,
                                                  const gemmkit_matrix* c,
                                                  const gemmkit_options* options);

/* The workspace that gemmkit_gemm needs for these arguments, which it checks too. It may be 0. */
GEMMKIT_API gemmkit_status gemmkit_workspace_bytes(const gemmkit_matrix* a, const gemmkit_matrix* b,
                                                   const gemmkit_matrix* c,
                                                   const gemmkit_options* options, size_t* bytes);

/* Start from GEMMKIT_PACKING_INIT. With `bits`, the source holds codes: INT8, or UINT8 for unsigned
 * ones, of which only so many low bits count. A weight is code * scale + offset. */
typedef struct gemmkit_packing {
  uint64_t size;                 /* sizeof(gemmkit_packing), as the caller was compiled. */
  int32_t is_lhs;                /* Packs an A, and not a B. */
  int32_t bits;                  /* 0, or 4 or 8 for a quantised B. */
  int64_t group;                 /* A multiple of 8: the rows that share a scale. */
  const gemmkit_matrix* scales;  /* FLOAT32, with a row for each group. */
  const gemmkit_matrix* offsets; /* Null, or likewise. */
  int64_t int8_activations;      /* 1: products quantise A too. */
} gemmkit_packing;

#define GEMMKIT_PACKING_INIT {sizeof(gemmkit_packing), 0, 0, 0, NULL, NULL, 0}

/* Copies `source` to `*bytes` of `memory`, and sets `*packed` to a matrix that products take in its
 * place for as long as that memory stays. With a null `memory` it only sets `*bytes`. A null
 * `packing` means a plain B. */
GEMMKIT_API gemmkit_status gemmkit_pack(const gemmkit_matrix* source,
                                        const gemmkit_packing* packing, void* memory, size_t* bytes,
                                        gemmkit_matrix* packed);

typedef struct gemmkit_product {
  gemmkit_matrix a, b, c;
  const gemmkit_options* options; /* Null, or this product's scalars, stack and epilogue. */
} gemmkit_product;

/* Independent products, which the threads share out. `options` gives the threads, strict mode and
 * the workspace of all, and the rest to each product that has none. gemmkit::core lacks it. */
GEMMKIT_API gemmkit_status gemmkit_gemm_list(const gemmkit_product* products, size_t count,
                                             const gemmkit_options* options);

/* A processor, as the cost model sees it. Rates are those of one core, but for the total. */
typedef struct gemmkit_hardware {
  uint64_t size;   /* sizeof(gemmkit_hardware), as the caller was compiled. */
  const char* isa; /* As gemmkit_isa() spells it, of any x86-64 or AArch64 processor. */
  int32_t cores, cores_per_l3;
  int64_t l1d_bytes, l2_bytes, l3_bytes;
  double ghz, fma_per_cycle, fma_latency, loads_per_cycle;
  double l2_gbps, l3_gbps, memory_gbps, total_memory_gbps;
  double handoff_ns;
  /* These may be 0, for a usual value. */
  double l3_latency_ns, memory_latency_ns, wake_ns;
  double slow_core_speed;
  int32_t slow_cores;
} gemmkit_hardware;

/* Start from GEMMKIT_SEARCH_INIT. With neither a server nor hardware, it is for this machine. */
typedef struct gemmkit_search {
  uint64_t size;      /* sizeof(gemmkit_search), as the caller was compiled. */
  const char* server; /* Null, or a built-in description such as "graviton3". */
  const gemmkit_hardware* hardware;
  int64_t batch_count; /* Products of this shape in one call, one after another in memory. */
  const char* only;    /* Null, or choices that each plan must have: "route=gemv,skinny kc=256". */
  int32_t same_bits;   /* Keeps only the plans that give the default plan's result. */
} gemmkit_search;

#define GEMMKIT_SEARCH_INIT {sizeof(gemmkit_search), NULL, NULL, 1, NULL, 0}

/* The two texts are words of the form name=value. Later versions may add names. */
typedef struct gemmkit_prediction {
  double seconds;
  int32_t same_bits; /* Whether it gives the default plan's result, bit for bit. */
  char choices[500]; /* What it takes out of the planner's hands; empty for the default plan. */
  char plan[1024];
} gemmkit_prediction;

/* Ranks the plans of a product by estimated time, fastest first. `*count` is the room in `best`,
 * and becomes the number written. Nothing is run or read, so a matrix's data may be null. */
GEMMKIT_API gemmkit_status gemmkit_predict(const gemmkit_matrix* a, const gemmkit_matrix* b,
                                           const gemmkit_matrix* c, const gemmkit_options* options,
                                           const gemmkit_search* search, gemmkit_prediction* best,
                                           size_t* count);

/* These strings last as long as the library. */
GEMMKIT_API const char* gemmkit_status_message(gemmkit_status status);
GEMMKIT_API const char* gemmkit_version(void);
GEMMKIT_API const char* gemmkit_isa(void); /* Null if GEMMKIT_REQUIRE_ISA cannot be met. */

/* The library's settings, which CBLAS calls use too. gemmkit::core has none of these functions. */
GEMMKIT_API gemmkit_status gemmkit_set_num_threads(int threads); /* 1 to 1024. */
GEMMKIT_API int gemmkit_get_num_threads(void);
GEMMKIT_API void gemmkit_set_strict(int strict);
GEMMKIT_API int gemmkit_get_strict(void);

#ifdef __cplusplus
}
#endif

#endif
