// The primitives of a backend, in portable vector code. An ISA derives from this and hides those
// for which it has instructions. Everything else is built on them in simd/vector.h.
#pragma once

#include "core/types.h"
#include "simd/soft_fma.h"

namespace gemmkit {

template <class T, int Lanes>
struct VectorType {
  typedef T type __attribute__((vector_size(sizeof(T) * Lanes)));
};
template <class T, int Lanes>
using VectorOf = typename VectorType<T, Lanes>::type;

template <class T>
GEMMKIT_INLINE T read(const Byte* p) {
  T value;
  __builtin_memcpy(&value, p, sizeof value);
  return value;
}
template <class T>
GEMMKIT_INLINE void write(Byte* p, T value) {
  __builtin_memcpy(p, &value, sizeof value);
}

// Every ISA lives in an unnamed namespace, and every kernel is a template over its ISA. So all of
// their code has internal linkage, and the linker cannot hand one ISA the copy of another.
namespace {

template <int Bytes>
struct Portable {
  static constexpr int bytes = Bytes;
  // False where `fma` is emulated: sums then take a multiply and an add, outside strict mode.
  static constexpr bool fuses = true;
  // True where a multiply-add can broadcast from memory, cheaply only at a constant offset.
  static constexpr bool folds_broadcasts = false;
  // True where a loop's own instructions take slots from the multiply-adds.
  static constexpr bool unrolls_tiles = false;
  // True where `fma_lane` exists, and a broadcast would take the place of a multiply-add.
  static constexpr bool multiplies_by_lane = false;
  // True where a partial store takes branches, which `store_first_of_each` shares among rows.
  static constexpr bool stores_in_pieces = false;
  // True where `dot_byte_pairs` exists: sums of two unsigned bytes times signed ones, in 16 bits.
  static constexpr bool has_byte_pairs = false;

  using Floats = VectorOf<float, Bytes / 4>;
  using Words = VectorOf<uint32_t, Bytes / 4>;
  using Halves = VectorOf<uint16_t, Bytes / 4>;

  template <class V>
  [[gnu::noinline]] static V fma(V a, V b, V c) {
    for (unsigned i = 0; i < sizeof(V) / sizeof(a[0]); ++i) c[i] = soft_fma(a[i], b[i], c[i]);
    return c;
  }

  // Keeps a pointer or an offset in a register of its own: the compiler would derive it from
  // another.
  template <class T>
  GEMMKIT_INLINE static void pin([[maybe_unused]] T& p) {
#ifndef __wasm__
    asm("" : "+r"(p));
#endif
  }

  // Keeps a loaded vector in a register. On x86, GCC would load it again for each of two or three
  // uses, and each of those loads may straddle two lines.
  template <class V>
  GEMMKIT_INLINE static void hold([[maybe_unused]] V& v) {
#if defined(__AVX512VL__)
    if constexpr (sizeof v >= 32) asm("" : "+v"(v));
#elif defined(__AVX__)
    if constexpr (sizeof v == 32) asm("" : "+x"(v));
#endif
  }

  // Where `rotates`, lane i of the result is lane (i + count) % lanes of 32-bit lanes.
  static constexpr bool rotates = false;

  // A vector of 16-byte blocks.
  GEMMKIT_INLINE static Words join(const VectorOf<uint32_t, 4> (&blocks)[Bytes / 16]) {
    return blocks[0];
  }

  // The first `count` lanes from memory, at least one, and the others from `fill`.
  template <class T, int Lanes>
  GEMMKIT_INLINE static VectorOf<T, Lanes> load_first(const Byte* p, int count,
                                                      VectorOf<T, Lanes> fill) {
    if (count == Lanes) return read<VectorOf<T, Lanes>>(p);
#pragma GCC unroll 4
    for (int i = 0; i < Lanes - 1; ++i)
      if (i < count) fill[i] = read<T>(p + i * sizeof(T));
    return fill;
  }

  template <class T, int Lanes>
  GEMMKIT_INLINE static void store_first(Byte* p, VectorOf<T, Lanes> v, int count) {
    if (count == Lanes) return write(p, v);
#pragma GCC unroll 4
    for (int i = 0; i < Lanes - 1; ++i)
      if (i < count) write<T>(p + i * sizeof(T), v[i]);
  }

  // A lane-by-lane conversion into a whole vector.
  template <class To, class From>
  GEMMKIT_INLINE static To widen(From v) {
    return __builtin_convertvector(v, To);
  }

  static Floats widen_float16(Halves halves) {
    using Signed = VectorOf<int32_t, Bytes / 4>;
    const Words h = __builtin_convertvector(halves, Words), size = h & 0x7fff;
    const Words subnormal = Words(__builtin_convertvector(Signed(size), Floats) * 0x1p-24f);
    const Words normal = (size << 13) + (112 << 23), special = size << 13 | 0x7f800000;
    return Floats((size < 0x400 ? subnormal : size < 0x7c00 ? normal : special) | (h >> 15 << 31));
  }

  // To nearest even, whatever the rounding mode.
  static Halves narrow_float16(Floats x) {
    const Words size = Words(x) & 0x7fffffff, exponent = size >> 23, one = Words{} + 1;
    const Words shift = exponent > 112 ? 13 * one : exponent > 95 ? 126 - exponent : 31 * one;
    const Words exact = exponent > 112 ? size - (112 << 23) : (size & 0x7fffff) | 0x800000;
    const Words rounded = (exact + (one << (shift - 1)) - 1 + (exact >> shift & 1)) >> shift;
    // Squaring a huge or a tiny float raises the flag that a conversion instruction would.
    const Words overflows = Words((rounded >= 0x7c00) & (exponent < 255));
    const Words underflows = Words((size != 0) & (size < 0x387ff000) & (rounded << shift != exact));
    const Floats extreme = Floats((overflows & 0x7f000000) | (underflows & 0x00800000));
    [[maybe_unused]] volatile Floats flag = extreme * extreme;
    const Words h = size > 0x7f800000 ? 0x7e00 * one : rounded < 0x7c00 ? rounded : 0x7c00 * one;
    return __builtin_convertvector(h | (Words(x) >> 31 << 15), Halves);
  }

  // The integer dot product: sum + a[0] * b[0] + a[1] * b[1] + ... within each 32-bit lane.
  // A is packed as `DotLhs`, B as `DotRhs`, and a lane takes as many k as it holds of A.
  using DotLhs = int16_t;
  using DotRhs = uint8_t;
  GEMMKIT_INLINE static Words dot(Words a, Words b, Words sum) {
    using Shorts = VectorOf<int16_t, Bytes / 2>;
    using Signed = VectorOf<int32_t, Bytes / 4>;
    const Words products = Words(Shorts(a) * Shorts(b));  // 255 * -128 still fits.
    return sum + Words(Signed(products) >> 16) + Words(Signed(products << 16) >> 16);
  }
};

}  // namespace

// The same ISA on shorter vectors, of at least 16 bytes: only their loads, stores and `fma`.
template <class Isa, int Bytes>
struct NarrowedIsa : Isa {
  static constexpr int bytes = Bytes;
};

}  // namespace gemmkit
