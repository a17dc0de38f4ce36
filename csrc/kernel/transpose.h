// Between vectors along the rows of a block, and memory in which its columns are contiguous.
#pragma once

#include "simd/shuffles.h"

namespace gemmkit {

// Calls use(vector) for each row in turn of a block of `rows` x `cols`, at most a vector wide.
template <class S, class Source, class Use>
GEMMKIT_INLINE void transpose_strip(const Byte* from, Index col_stride, Index rows, int cols,
                                    Use use) {
  const auto square = [&]<bool Whole>(int height) GEMMKIT_INLINE_LAMBDA {
    typename S::Vector block[S::lanes];
    const Byte* p = from;
    GEMMKIT_UNROLL
    for (int j = 0; j < S::lanes; ++j) {
      S::Isa::pin(p);  // Or each column gets a pointer of its own, on the stack.
      if constexpr (Whole) {
        block[j] = S::template load<Source>(p);
        __builtin_prefetch(p + S::lanes * col_stride, 0, 2);
      } else {
        block[j] = S::template load<Source>(p, height);
      }
      p += Whole || j + 1 < cols ? col_stride : 0;  // Spare columns repeat the last.
    }
    transpose<S>(block);
    GEMMKIT_UNROLL
    for (int i = 0; i < S::lanes; ++i)
      if (Whole || i < height) use(block[i]);
    from += S::lanes * sizeof(Source);
    rows -= S::lanes;
  };
  if (cols == S::lanes)
    while (rows >= S::lanes) square.template operator()<true>(S::lanes);
  while (rows > 0) square.template operator()<false>(static_cast<int>(min<Index>(S::lanes, rows)));
}

// The same, 16 bytes of each column at a time. The loads do half of the shuffling, and short
// columns pay for no whole square.
template <class S, bool Partial>
class BlockTransposer {
  using T = typename S::Scalar;
  using Vector = typename S::Vector;
  static constexpr int block = block_lanes<S>, blocks = S::lanes / block;
  using Block = VectorOf<T, block>;

 public:
  GEMMKIT_INLINE BlockTransposer(Index col_stride, int cols)
      : col_stride_(col_stride), cols_(cols) {}

  template <class Use>
  GEMMKIT_INLINE void for_each_row(const Byte* from, Index rows, Use use) const {
    if constexpr (!Partial && block > 2) {
      // Points in the plane or in space, without a gap, load as whole vectors.
      if (rows == 2 && col_stride_ == 2 * sizeof(T)) return use_dense(from, use, UpTo<2>{});
      if (rows == 3 && col_stride_ == 3 * sizeof(T)) return use_dense(from, use, UpTo<3>{});
    }
    const auto whole = [](const Byte* p) GEMMKIT_INLINE_LAMBDA { return read<Block>(p); };
    Vector v[block];
    Index row = 0;
    for (; row + block <= rows; row += block) {
      load(from + row * sizeof(T), v, whole);
      GEMMKIT_UNROLL
      for (int i = 0; i < block; ++i) use(row + i, v[i]);
    }
    if (row == rows) return;
    // The last block overlaps the one before it, if there is one, and so needs no mask.
    const Index first = row > 0 ? rows - block : 0;
    if (row > 0)
      load(from + first * sizeof(T), v, whole);
    else
      load(from, v, [count = static_cast<int>(rows)](const Byte* p) GEMMKIT_INLINE_LAMBDA {
        return S::Isa::template load_first<T, block>(p, count, Block{});
      });
    GEMMKIT_UNROLL
    for (int i = 0; i < block; ++i)
      if (first + i >= row && first + i < rows) use(first + i, v[i]);
  }

 private:
  template <class Use, int... Row>
  GEMMKIT_INLINE static void use_dense(const Byte* from, Use& use, Sequence<Row...>) {
    const Vector v[] = {S::load(from + Row * sizeof(Vector))...};
    (use(Row, deinterleave<S, Row>(v, v[0])), ...);
  }

  // Spare columns repeat others, so that they raise no floating-point flag of their own.
  template <class Load>
  GEMMKIT_INLINE void load(const Byte* from, Vector (&v)[block], Load load_block) const {
    const auto gather = [&](auto column) GEMMKIT_INLINE_LAMBDA {
      GEMMKIT_UNROLL
      for (int i = 0; i < block; ++i) {
        const Byte* base = from + (Partial ? 0 : i * col_stride_);
        if (!Partial) S::Isa::pin(base);
        VectorOf<uint32_t, 4> parts[blocks];
        GEMMKIT_UNROLL
        for (int q = 0; q < blocks; ++q)
          parts[q] = VectorOf<uint32_t, 4>(load_block(base + column(q * block, i) * col_stride_));
        v[i] = Vector(S::Isa::join(parts));
      }
    };
    if constexpr (!Partial)
      gather([](int first, int) { return first; });
    else if (blocks > 2 && cols_ <= block)
      gather([&](int, int i) { return min(i, cols_ - 1); });
    else
      gather([&](int first, int i) { return min(first + i, cols_ - 1); });
    transpose_within_blocks<S>(v);
  }

  const Index col_stride_;
  const int cols_;
};

// The other way: writes the first `Rows` vectors as `cols` columns.
template <class S, int Rows>
GEMMKIT_INLINE void store_columns(Byte* to, Index col_stride,
                                  typename S::Vector (&v)[block_lanes<S>], int cols) {
  constexpr int block = block_lanes<S>;
  transpose_within_blocks<S>(v);
  GEMMKIT_UNROLL
  for (int j = 0; j < S::lanes; ++j, to += col_stride) {
    if (j == cols) return;
    __builtin_memcpy(to, reinterpret_cast<const Byte*>(&v[j % block]) + j / block * 16,
                     Rows * sizeof(typename S::Scalar));
  }
}

}  // namespace gemmkit
