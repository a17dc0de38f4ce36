// Between vectors of accumulators and the rows of C, a bias or a residual, whatever their types.
#pragma once

#include "core/kernel_table.h"
#include "kernel/element.h"

namespace gemmkit {

// Moves one vector of accumulators to or from `count` elements of a row of any matrix.
template <class S, int Parts>
struct RowAccess {
  using T = typename S::Scalar;
  using Vector = typename S::Vector;
  static constexpr Index size = Parts * sizeof(T);
  static constexpr DType own = Parts == 1 ? dtype_of<T> : same<T, float> ? DType::c64 : DType::c128;
  static constexpr bool takes_halves = same<T, float> && Parts == 1;

  GEMMKIT_INLINE static Vector load(const Matrix& matrix, Index row, Index col, int count) {
    if (matrix.type == own && matrix.col_stride == size) [[likely]]
      return S::load(matrix.at(row, col), count * Parts);
    return gather(matrix.from(row, col), count);
  }

  GEMMKIT_INLINE static void store(const Matrix& matrix, Index row, Index col, Vector v,
                                   int count) {
    Byte* p = matrix.at(row, col);
    if (matrix.type == own && matrix.col_stride == size) return S::store(p, v, count * Parts);
    if constexpr (takes_halves) {
      if (matrix.type == DType::f16) return store_as<Float16>(p, matrix.col_stride, v, count);
      if (matrix.type == DType::bf16) return store_as<BFloat16>(p, matrix.col_stride, v, count);
    } else if constexpr (same<T, uint32_t>) {
      if (matrix.type == DType::boolean) v = Vector(v != 0) & 1;
      if (size_of(matrix.type) == 1) return store_as<uint8_t>(p, matrix.col_stride, v, count);
      if (size_of(matrix.type) == 2) return store_as<uint16_t>(p, matrix.col_stride, v, count);
    } else if constexpr (same<T, uint64_t>) {
      if (matrix.type == DType::boolean)
        return store_as<uint8_t>(p, matrix.col_stride, Vector(v != 0) & 1, count);
    }
    scatter<size>(p, matrix.col_stride, v, count);
  }

 private:
  [[gnu::noinline]] static Vector gather(Matrix source, int count) {
    if constexpr (Parts == 1)
      if (source.type == own && source.col_stride == 0) return S::splat(read<T>(source.data));
    if constexpr (takes_halves) {
      if (source.col_stride == 2 && source.type == DType::f16)
        return S::template load<Float16>(source.data, count);
      if (source.col_stride == 2 && source.type == DType::bf16)
        return S::template load<BFloat16>(source.data, count);
    }
    Byte elements[sizeof(Vector)];
    convert_elements<S, Parts>(source, 1, count, elements, 0);
    return S::load(elements, count * Parts);
  }

  template <class Target>
  GEMMKIT_INLINE static void store_as(Byte* p, Index stride, Vector v, int count) {
    if (stride == sizeof(Target)) return S::template store<Target>(p, v, count);
    scatter<sizeof(Target)>(p, stride, S::template to<Target>(v), count);
  }

  template <Index Size, class V>
  GEMMKIT_INLINE static void scatter(Byte* p, Index stride, V v, int count) {
    Byte elements[sizeof v];
    write(elements, v);
#pragma GCC unroll 1
    for (int j = 0; j < count; ++j) __builtin_memcpy(p + j * stride, elements + j * Size, Size);
  }
};

// The same without a mask or a call, for whole vectors of one row after another.
template <class S, int Parts>
class DenseRows {
  using Access = RowAccess<S, Parts>;
  using Vector = typename S::Vector;

 public:
  // An absent matrix too, and one whose rows each repeat a value.
  GEMMKIT_INLINE static bool takes(const Matrix& matrix) {
    if (!matrix.data) return true;
    if (matrix.type == Access::own)
      return matrix.col_stride == Access::size || (Parts == 1 && matrix.col_stride == 0);
    return Access::takes_halves && is_half(matrix.type) && matrix.col_stride == 2;
  }

  DenseRows() = default;
  GEMMKIT_INLINE DenseRows(const Matrix& matrix, const Sums& at) {
    if (!matrix.data) return;
    row_ = matrix.at(at.row, at.col);
    row_stride_ = matrix.row_stride;
    kind_ = matrix.col_stride == Access::size ? Kind::own
            : matrix.col_stride == 0          ? Kind::repeated
            : matrix.type == DType::f16       ? Kind::f16
                                              : Kind::bf16;
  }

  GEMMKIT_INLINE explicit operator bool() const { return row_; }
  GEMMKIT_INLINE void next() { row_ += row_stride_; }

  GEMMKIT_INLINE Vector load(Index col) const {
    if (kind_ == Kind::own) [[likely]]
      return S::load(row_ + col * Access::size);
    if constexpr (Access::takes_halves) {
      if (kind_ == Kind::f16) return S::template load<Float16>(row_ + 2 * col);
      if (kind_ == Kind::bf16) return S::template load<BFloat16>(row_ + 2 * col);
    }
    return S::splat(read<typename S::Scalar>(row_));
  }

  GEMMKIT_INLINE void store(Index col, Vector v) const {
    if constexpr (Access::takes_halves) {
      if (kind_ == Kind::f16) return write(row_ + 2 * col, S::template to<Float16>(v));
      if (kind_ == Kind::bf16) return write(row_ + 2 * col, S::template to<BFloat16>(v));
    }
    S::store(row_ + col * Access::size, v);
  }

 private:
  enum class Kind : uint8_t { own, repeated, f16, bf16 };
  Byte* row_ = nullptr;
  Index row_stride_ = 0;
  Kind kind_ = Kind::own;
};

}  // namespace gemmkit
