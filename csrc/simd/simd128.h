// WebAssembly's 128-bit SIMD. A module has it throughout or not at all, so the compiler already
// builds the portable kernels from its instructions, and only the dot product is left to name.
#pragma once

#include <wasm_simd128.h>

#include "simd/scalar.h"

namespace gemmkit::simd128 {
namespace {

struct Isa : scalar::Isa {
  GEMMKIT_INLINE static Words dot(Words a, Words b, Words sum) {
    return sum + Words(wasm_i32x4_dot_i16x8(v128_t(a), v128_t(b)));
  }
};

}  // namespace
}  // namespace gemmkit::simd128
