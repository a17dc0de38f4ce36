// Reading one element of any type as an accumulator's scalar: the way in for rare conversions.
#pragma once

#include "simd/vector.h"

namespace gemmkit {

template <class T>
inline constexpr DType dtype_of = same<T, float>      ? DType::f32
                                  : same<T, double>   ? DType::f64
                                  : same<T, Float16>  ? DType::f16
                                  : same<T, BFloat16> ? DType::bf16
                                  : same<T, int8_t>   ? DType::i8
                                  : same<T, uint8_t>  ? DType::u8
                                  : same<T, int16_t>  ? DType::i16
                                  : same<T, uint16_t> ? DType::u16
                                  : same<T, uint32_t> ? DType::i32
                                                      : DType::i64;

enum class Boolean : uint8_t {};

template <class S, class Source>
GEMMKIT_INLINE typename S::Scalar read_element(const Byte* p) {
  using T = typename S::Scalar;
  using Isa = typename S::Isa;
  if constexpr (same<Source, Boolean>)
    return *p != 0;
  else if constexpr (same<Source, Float16>)
    return Isa::widen_float16(typename Isa::Halves{read<uint16_t>(p)})[0];
  else if constexpr (same<Source, BFloat16>)
    return __builtin_bit_cast(float, uint32_t{read<uint16_t>(p)} << 16);
  else
    return static_cast<T>(read<Source>(p));
}

// Calls visit(Source{}) with the C++ type of an element, or of each part of a complex one.
template <class S, class Visit>
GEMMKIT_INLINE void with_element_type(DType type, Visit visit) {
  if constexpr (S::is_float) {
    if (type == DType::f32 || type == DType::c64) return visit(float{});
    if (type == DType::f64 || type == DType::c128) return visit(double{});
    if (type == DType::f16) return visit(Float16{});
    if (type == DType::bf16) return visit(BFloat16{});
  }
  if (type == DType::boolean) return visit(Boolean{});
  if (type == DType::i8) return visit(int8_t{});
  if (type == DType::u8) return visit(uint8_t{});
  if (type == DType::i16) return visit(int16_t{});
  if (type == DType::u16) return visit(uint16_t{});
  if (type == DType::i32) return visit(int32_t{});
  if (type == DType::u32) return visit(uint32_t{});
  return type == DType::i64 ? visit(int64_t{}) : visit(uint64_t{});
}

// Converts a block of any type and strides into contiguous rows of `Parts` scalars an element.
template <class S, int Parts>
[[gnu::noinline]] void convert_elements(Matrix source, Index rows, Index cols, Byte* target,
                                        Index target_row) {
  using T = typename S::Scalar;
  const bool has_imaginary = is_complex(source.type);
  with_element_type<S>(source.type, [=]<class Source>(Source) {
    for (Index i = 0; i < rows; ++i) {
      const Byte* from = source.at(i, 0);
      Byte* to = target + i * target_row;
#pragma GCC unroll 2
      for (Index j = 0; j < cols; ++j, from += source.col_stride, to += Parts * sizeof(T)) {
        write(to, read_element<S, Source>(from));
        if constexpr (Parts == 2)
          write(to + sizeof(T),
                has_imaginary ? read_element<S, Source>(from + sizeof(Source)) : T{});
      }
    }
  });
}

}  // namespace gemmkit
