// The vocabulary that kernels are written in: vectors of T on one ISA.
#pragma once

#include "simd/portable.h"

// Loops over a register tile must unroll fully, or the tile goes through the stack.
#ifdef GEMMKIT_EMULATES_FMA  // Then it waits there anyway, around each call.
#define GEMMKIT_UNROLL _Pragma("GCC unroll 1")
#else
#define GEMMKIT_UNROLL _Pragma("GCC unroll 32")
#endif
// A loop's condition, so that the compiler gives the registers to this loop and not the outer ones.
#define GEMMKIT_LONG_LOOP(condition) __builtin_expect_with_probability((condition) != 0, 1, 0.99)
#define GEMMKIT_INLINE_LAMBDA __attribute__((always_inline))

namespace gemmkit {

template <class A, class B>
inline constexpr bool same = false;
template <class A>
inline constexpr bool same<A, A> = true;

template <bool Condition, class Then, class Else>
struct Select {
  using type = Then;
};
template <class Then, class Else>
struct Select<false, Then, Else> {
  using type = Else;
};
template <bool Condition, class Then, class Else>
using If = typename Select<Condition, Then, Else>::type;

template <int... I>
struct Sequence {};
template <int N, int... I>
struct Counting : Counting<N - 1, N - 1, I...> {};
template <int... I>
struct Counting<0, I...> {
  using type = Sequence<I...>;
};
template <int N>
using UpTo = typename Counting<N>::type;

// Calls body<1>() to body<Count>().
template <int Count, class Body>
constexpr void for_each_size(Body body) {
  if constexpr (Count > 0) {
    for_each_size<Count - 1>(body);
    body.template operator()<Count>();
  }
}

// Calls body<0>() to body<Count - 1>(): a loop of a kernel whose index has to be a constant.
template <int Count, class Body>
GEMMKIT_INLINE void for_each_index(Body body) {
  [&]<int... I>(Sequence<I...>)
      GEMMKIT_INLINE_LAMBDA { (body.template operator()<I>(), ...); }(UpTo<Count>{});
}

// Elements as they are stored. The integer accumulators are unsigned, so that they may wrap.
enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

template <class IsaType, class T>
struct Simd {
  using Isa = IsaType;
  using Scalar = T;
  static constexpr int lanes = Isa::bytes / sizeof(T), values_per_lane = 1;
  static constexpr bool is_float = same<T, float> || same<T, double>;
  using Vector = VectorOf<T, lanes>;
  using Bits = decltype(Vector{} < Vector{});  // Signed integers as wide as T.

  GEMMKIT_INLINE static Vector splat(T x) { return splat(x, UpTo<lanes>{}); }
  GEMMKIT_INLINE static Vector fma(Vector a, Vector b, Vector c) { return Isa::fma(a, b, c); }
  GEMMKIT_INLINE static Vector multiply_add(Vector a, Vector b, Vector c) {
    if constexpr (is_float && Isa::fuses)
      return fma(a, b, c);
    else
      return a * b + c;
  }

  // The same for a sum that stays in its register all through a loop.
  GEMMKIT_INLINE static Vector accumulate(Vector a, Vector b, Vector sum) {
    if constexpr (is_float && requires { Isa::fma_in_place(a, b, sum); })
      return Isa::fma_in_place(a, b, sum);
    else
      return multiply_add(a, b, sum);
  }

  // Loads `lanes` values of type Source and converts them.
  template <class Source = T>
  GEMMKIT_INLINE static Vector load(const Byte* p) {
    return from<Source>(read<VectorOf<Raw<Source>, lanes>>(p));
  }

  // Touches only the first `count` values, at least one. Unless `Zero`, the other lanes get a quiet
  // NaN, on which arithmetic raises no flag, where infinity times zero would. These bits are one in
  // every floating-point type. So is all ones, but GCC would compute that afresh for each load.
  template <class Source = T, bool Zero = false>
  GEMMKIT_INLINE static Vector load(const Byte* p, int count) {
    GEMMKIT_ASSERT(count > 0 && count <= lanes);
    using Stored = VectorOf<Raw<Source>, lanes>;
    const Stored fill = Zero ? Stored{} : Stored(VectorOf<uint16_t, sizeof(Stored) / 2>{} + 0x7fff);
    return from<Source>(Isa::template load_first<Raw<Source>, lanes>(p, count, fill));
  }

  GEMMKIT_INLINE static void store(Byte* p, Vector v) { write(p, v); }

  // Converts to Target and writes the first `count` values, at least one.
  template <class Target = T>
  GEMMKIT_INLINE static void store(Byte* p, Vector v, int count) {
    GEMMKIT_ASSERT(count > 0 && count <= lanes);
    if (__builtin_constant_p(count) && (count == lanes || count == 1)) {
      const auto values = to<Target>(v);
      return void(__builtin_memcpy(p, &values, count * sizeof(Target)));
    }
    Isa::template store_first<Raw<Target>, lanes>(p, to<Target>(v), count);
  }

  // Lane i of the result is lane Pick(i) of a and b laid end to end.
  template <auto Pick>
  GEMMKIT_INLINE static Vector shuffle(Vector a, Vector b) {
    return shuffle<Pick>(a, b, UpTo<lanes>{});
  }

  template <class Source>
  using Raw = If<same<Source, Float16> || same<Source, BFloat16>, uint16_t, Source>;

  template <class Source>
  GEMMKIT_INLINE static Vector from(VectorOf<Raw<Source>, lanes> v) {
    if constexpr (same<Source, T>)
      return v;
    else if constexpr (same<Source, Float16>)
      return Isa::widen_float16(v);
    else if constexpr (same<Source, BFloat16>)
      return Vector(Isa::template widen<typename Isa::Words>(v) << 16);
    else
      return Isa::template widen<Vector>(v);
  }

  // Floats round to nearest even; integers wrap.
  template <class Target>
  GEMMKIT_INLINE static VectorOf<Raw<Target>, lanes> to(Vector v) {
    using Narrow = VectorOf<Raw<Target>, lanes>;
    if constexpr (same<Target, T>) {
      return v;
    } else if constexpr (same<Target, Float16>) {
      return Isa::narrow_float16(v);
    } else if constexpr (same<Target, BFloat16>) {
      const auto bits = typename Isa::Words(v);
      const auto rounded = bits + 0x7fff + (bits >> 16 & 1), quiet = bits | 0x400000;
      return __builtin_convertvector((Bits(bits & 0x7fffffff) > 0x7f800000 ? quiet : rounded) >> 16,
                                     Narrow);
    } else if constexpr (sizeof(Target) == 1) {
      // GCC vectorises only one halving at a time.
      return __builtin_convertvector(to<uint16_t>(v), Narrow);
    } else {
      return __builtin_convertvector(v, Narrow);
    }
  }

 private:
  template <int... I>
  GEMMKIT_INLINE static Vector splat(T x, Sequence<I...>) {
    return Vector{(void(I), x)...};
  }

  template <auto Pick, int... I>
  GEMMKIT_INLINE static Vector shuffle(Vector a, Vector b, Sequence<I...>) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Pick(I, lanes)...);
#else
    return __builtin_shuffle(a, b, Bits{Pick(I, lanes)...});
#endif
  }
};

}  // namespace gemmkit
