// Packs an 8-bit B so that each column has eight consecutive k in eight bytes.
#pragma once

#include "kernel/pack_grouped.h"

namespace gemmkit {

template <class Isa>
class EightsPacker {
  using P = Simd<Isa, uint8_t>;
  using Bytes = typename P::Vector;
  static constexpr int group = 8;
  static_assert(Isa::bytes == 16);

 public:
  // Panels are a whole number of vectors wide. Their spare columns may get any values.
  static void pack(const Matrix& source, Index rows, Index cols, const Panels& target) {
    const EightsPacker packer(source, target.row_stride);
    const bool copies = source.row_stride == 1 && source.col_stride != 1;
    const Index groups = rows / group;
    for_each_band(groups, cols, copies ? 512 : 2, target,
                  [&](Index first, Index col, Index height, Index width, Byte* to) {
                    const Byte* from = source.at(first * group, col);
                    if (copies) return packer.copy_columns(from, height, width, to);
                    packer.interleave_rows(from, height, width, to);
                  });
    const int left = rows % group;
    if (left == 0) return;
    const Panels last{target.data + groups * target.row_stride, 0, target.width, target.stride};
    for_each_band(1, cols, 1, last, [&](Index, Index col, Index, Index width, Byte* to) {
      packer.interleave_by_fours(source.at(groups * group, col), left, width, to);
    });
  }

 private:
  GEMMKIT_INLINE EightsPacker(const Matrix& source, Index target_step)
      : row_stride_(source.row_stride),
        col_stride_(source.col_stride),
        target_step_(target_step),
        recode_(source.type) {}

  // Whole groups of contiguous columns, two columns and two groups at a time.
  void copy_columns(const Byte* from, Index groups, Index cols, Byte* to) const {
    const EightsPacker self = *this;  // So that a store cannot be taken to change it.
    for (Index j = 0; j < cols; j += 2) {
      const Byte* const first = from + j * self.col_stride_;
      const Byte* const second = j + 1 < cols ? first + self.col_stride_ : first;
      Byte* step = to + j * group;
      Index k = 0;
      for (; k + 2 * group <= groups * group; k += 2 * group, step += 2 * self.target_step_) {
        const Bytes x = self.recode_(P::load(first + k)), y = self.recode_(P::load(second + k));
        P::store(step, P::template shuffle<pick::alternate<group, 0>>(x, y));
        P::store(step + self.target_step_, P::template shuffle<pick::alternate<group, 1>>(x, y));
      }
      if (groups % 2 == 0) continue;
      const VectorOf<uint64_t, 2> last{read<uint64_t>(first + k), read<uint64_t>(second + k)};
      P::store(step, self.recode_(Bytes(last)));
    }
  }

  // Whole groups of rows.
  GEMMKIT_INLINE void interleave_rows(const Byte* from, Index groups, Index cols, Byte* to) const {
    const Index wide = col_stride_ == 1 ? round_down(cols, P::lanes) : 0;
    for (; groups > 0; --groups, from += group * row_stride_, to += target_step_) {
      for (Index j = 0; j < wide; j += P::lanes) {
        Bytes rows[group];
        GEMMKIT_UNROLL
        for (int i = 0; i < group; ++i) {
          __builtin_prefetch(from + (i + 2 * group) * row_stride_ + j, 0, 2);
          rows[i] = recode_(P::load(from + i * row_stride_ + j));
        }
        store_transposed<P::lanes>(rows, to + j * group);
      }
      if (wide < cols) interleave_by_fours(from + wide, group, cols - wide, to + wide * group);
    }
  }

  // One group, of which `height` rows exist, at any strides.
  [[gnu::noinline]] void interleave_by_fours(const Byte* from, int height, Index cols,
                                             Byte* to) const {
    for (Index j = 0; j < cols; j += 4) {
      const int count = static_cast<int>(min<Index>(4, cols - j));
      Bytes rows[group];
      GEMMKIT_UNROLL
      for (int i = 0; i < group; ++i)
        rows[i] = i < height ? recode_(load_four(from + i * row_stride_ + j * col_stride_, count))
                             : Bytes{};
      store_transposed<4>(rows, to + j * group);
    }
  }

  GEMMKIT_INLINE Bytes load_four(const Byte* p, int count) const {
    if (col_stride_ == 1 && count == 4) return Bytes(typename Isa::Words{read<uint32_t>(p)});
    Bytes row{};
    GEMMKIT_UNROLL
    for (int j = 0; j < 4; ++j)
      if (j < count) row[j] = p[j * col_stride_];
    return row;
  }

  // Three perfect shuffles transpose eight rows. The compiler drops what `Cols` leaves unused.
  template <int Cols>
  GEMMKIT_INLINE static void store_transposed(Bytes (&rows)[group], Byte* to) {
    GEMMKIT_UNROLL
    for (int round = 0; round < 3; ++round) {
      Bytes zipped[group];
      GEMMKIT_UNROLL
      for (int i = 0; i < 4; ++i) {
        zipped[2 * i] = P::template shuffle<pick::zip<16, 0>>(rows[i], rows[i + 4]);
        zipped[2 * i + 1] = P::template shuffle<pick::zip<16, 1>>(rows[i], rows[i + 4]);
      }
      GEMMKIT_UNROLL
      for (int i = 0; i < group; ++i) rows[i] = zipped[i];
    }
    GEMMKIT_UNROLL
    for (int i = 0; i < Cols / 2; ++i) P::store(to + i * sizeof(Bytes), rows[i]);
  }

  const Index row_stride_, col_stride_, target_step_;
  const Recode<Isa, int8_t> recode_;
};

}  // namespace gemmkit
