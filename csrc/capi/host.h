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

// Its backend is null if no product can run; `isa_error` then says why.
Machine machine();
inline const Backend* backend() { return machine().backend; }
const char* isa_error();

// Where and how a call runs, as its options say. Null pointers mean the host's own.
struct CallMeans {
  int threads, strict;
  Scratch* scratch = nullptr;
  Executor* executor = nullptr;
};
Status make_plan(const Problem& problem, const CallMeans& means, Plan& plan);
Status multiply(const Problem& problem, const CallMeans& means);
Settings settings_for(int threads, int strict);

// Strides in elements.
inline Matrix make_matrix(const void* data, DType type, Index rows, Index cols, Index row_stride,
                          Index col_stride) {
  const uint64_t size = size_of(type);  // Unsigned, since an empty matrix may have any strides.
  Byte* const first = static_cast<Byte*>(const_cast<void*>(data));
  return with_plain_strides({first, Index(row_stride * size), Index(col_stride * size), type}, rows,
                            cols);
}

inline gemmkit_status public_status(Status status) {
  if (status == Status::ok) return GEMMKIT_OK;
  return status == Status::out_of_memory ? GEMMKIT_OUT_OF_MEMORY : GEMMKIT_UNSUPPORTED_TYPES;
}

}  // namespace gemmkit::capi
