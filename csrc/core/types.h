// Element types, strided matrices and the few arithmetic helpers that every layer shares.
#pragma once

#include <stddef.h>
#include <stdint.h>

// A function that files with different -m flags share must never exist out of line: the linker
// would keep one copy, possibly the one with the widest instructions.
#define GEMMKIT_INLINE [[gnu::always_inline]] inline

// The engine has no C library to report with, so a debugger or a sanitizer names the line.
#ifdef GEMMKIT_ASSERTIONS
#define GEMMKIT_ASSERT(condition) ((condition) ? void() : __builtin_trap())
#else
#define GEMMKIT_ASSERT(condition) void(sizeof(!(condition)))
#endif

namespace gemmkit {

using Index = int64_t;
using Byte = unsigned char;

inline constexpr Index largest_index = INT64_MAX;
inline constexpr Index cache_line = 64;

template <class T>
GEMMKIT_INLINE constexpr T min(T a, T b) {
  return b < a ? b : a;
}
template <class T>
GEMMKIT_INLINE constexpr T max(T a, T b) {
  return a < b ? b : a;
}
template <class T>
GEMMKIT_INLINE constexpr T clamp(T x, T low, T high) {
  return max(low, min(x, high));
}
template <class T>
GEMMKIT_INLINE constexpr void swap(T& a, T& b) {
  const T old = a;
  a = b;
  b = old;
}
GEMMKIT_INLINE constexpr Index magnitude(Index x) { return x < 0 ? -x : x; }
GEMMKIT_INLINE constexpr Index ceil_div(Index x, Index step) { return x / step + (x % step != 0); }
GEMMKIT_INLINE constexpr Index round_up(Index x, Index step) { return ceil_div(x, step) * step; }
GEMMKIT_INLINE constexpr Index round_down(Index x, Index step) { return x / step * step; }

// For estimates of work, which may exceed 64 bits on broadcast views.
GEMMKIT_INLINE constexpr Index saturating_product(Index a, Index b) {
  Index product = 0;
  return __builtin_mul_overflow(a, b, &product) ? largest_index : product;
}

enum class DType : uint8_t {
  f32,
  f64,
  f16,
  bf16,
  c64,
  c128,
  boolean,
  i8,
  u8,
  i16,
  u16,
  i32,
  u32,
  i64,
  u64,
};
inline constexpr int dtype_count = 15;

GEMMKIT_INLINE constexpr Index size_of(DType type) {
  // One hexadecimal digit per type, the first type lowest, holds the logarithm of its size.
  return Index{1} << (0x332211000431132ull >> 4 * static_cast<int>(type) & 15);
}
GEMMKIT_INLINE constexpr bool is_half(DType t) { return t == DType::f16 || t == DType::bf16; }
GEMMKIT_INLINE constexpr bool is_complex(DType t) { return t == DType::c64 || t == DType::c128; }
GEMMKIT_INLINE constexpr bool is_integral(DType t) { return t >= DType::boolean; }
GEMMKIT_INLINE constexpr bool is_byte(DType t) { return t >= DType::boolean && t <= DType::u8; }

// Strides are in bytes and may be negative, zero or odd; `data` need not be aligned.
// Inputs are never written, although the pointer is not const.
struct Matrix {
  Byte* data = nullptr;
  Index row_stride = 0, col_stride = 0;
  DType type = DType::f32;

  GEMMKIT_INLINE Byte* at(Index row, Index col) const {
    return data + row * row_stride + col * col_stride;
  }
  GEMMKIT_INLINE Matrix from(Index row, Index col) const {
    return {at(row, col), row_stride, col_stride, type};
  }
  GEMMKIT_INLINE Matrix transposed() const { return {data, col_stride, row_stride, type}; }
  GEMMKIT_INLINE bool has_contiguous_rows() const { return col_stride == size_of(type); }
  GEMMKIT_INLINE bool has_contiguous_cols() const { return row_stride == size_of(type); }
};

// Alpha or beta. Integer products read `real` as an int32.
struct Scalar {
  double real = 0, imag = 0;

  GEMMKIT_INLINE bool is_zero() const { return real == 0 && imag == 0; }
  GEMMKIT_INLINE bool is_one() const { return real == 1 && imag == 0; }
};

}  // namespace gemmkit
