// What the files of the C API share. Its host is hosted.cpp or freestanding.cpp.
#pragma once

#if defined(_WIN32)
#define GEMMKIT_API __declspec(dllexport)
#else
#define GEMMKIT_API __attribute__((visibility("default")))
#endif

#include "engine/engine.h"
#include "gemmkit/gemmkit.h"
#include "predict/hardware.h"

namespace gemmkit::capi {

// Null if no product can run; `isa_error` then says why.
const Backend* backend();
const char* isa_error();

// `threads` and `strict` are as in gemmkit_options. A null `scratch` means the host's own.
Status make_plan(const Problem& problem, int threads, int strict, Plan& plan);
Status multiply(const Problem& problem, int threads, int strict, Scratch* scratch);
Settings settings_for(int threads, int strict);

// False without a clock.
bool measure_hardware(predict::Hardware& hardware);

// Strides in elements.
inline Matrix make_matrix(const void* data, DType type, Index rows, Index cols, Index row_stride,
                          Index col_stride) {
  const uint64_t size = size_of(type);  // Unsigned, since an empty matrix may have any strides.
  Byte* const first = static_cast<Byte*>(const_cast<void*>(data));
  return with_plain_strides({first, Index(row_stride * size), Index(col_stride * size), type}, rows,
                            cols);
}

// From the arguments of a call to a Problem: request.cpp.

inline constexpr gemmkit_options default_options = GEMMKIT_OPTIONS_INIT;

struct GemmArguments {
  const gemmkit_matrix *a, *b, *c;
  const gemmkit_options* options;
};

// Whether the three matrices are there, and all shapes agree.
gemmkit_status check_shapes(const GemmArguments& arguments);

// Pointers, shapes, sizes and overlap. Only `options` must have passed `check_options`.
gemmkit_status check_memory(const GemmArguments& arguments);

gemmkit_status check_options(const gemmkit_options& options);

// Checks the types. `problem` may refer to `epilogue` afterwards.
gemmkit_status translate(const GemmArguments& arguments, Problem& problem, Epilogue& epilogue);

}  // namespace gemmkit::capi
