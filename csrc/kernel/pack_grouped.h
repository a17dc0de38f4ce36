// Packing for instructions that take a group of consecutive k in each 32-bit lane.
#pragma once

#include "kernel/pack.h"

namespace gemmkit {

// Maps a source's raw elements onto `Stored`. For bytes: any true value becomes 1, and the top bit
// flips when the signedness differs, a shift by 128 that the route adds back.
template <class Isa, class Stored>
class Recode {
 public:
  GEMMKIT_INLINE explicit Recode(DType type)
      : is_boolean_(type == DType::boolean),
        flip_(type == (same<Stored, uint8_t> ? DType::i8 : DType::u8) ? 0x80 : 0) {}

  template <class V>
  GEMMKIT_INLINE V operator()(V raw) const {
    if constexpr (same<Stored, BFloat16>) return raw;
    using Bytes = VectorOf<uint8_t, sizeof(V)>;
    const auto bytes = __builtin_bit_cast(Bytes, raw);
    return __builtin_bit_cast(V, is_boolean_ ? Bytes(bytes != 0) & 1 : bytes ^ flip_);
  }

 private:
  bool is_boolean_;
  uint8_t flip_;
};

// B: for each group of rows, one word a column.
template <class Isa, class Stored, int Group>
class GroupedPacker {
  using S = Simd<Isa, uint32_t>;
  using Vector = typename S::Vector;
  using Unit = If<sizeof(Stored) == 1, uint8_t, uint16_t>;
  using Word = If<sizeof(Unit) * Group == 4, uint32_t, uint16_t>;
  static constexpr int bits = 8 * sizeof(Unit);

  // One group of `height` rows, of which only `count` columns exist.
  GEMMKIT_INLINE static Vector interleave(const Matrix& source, const Byte* p, int height,
                                          int count) {
    Vector words{};
    GEMMKIT_UNROLL
    for (int i = 0; i < Group; ++i, p += source.row_stride) {
      if (i >= height) break;
      Vector units{};
      if (source.col_stride != sizeof(Unit))
        for (int j = 0; j < count; ++j) units[j] = read<Unit>(p + j * source.col_stride);
      else
        units = count == S::lanes ? S::template load<Unit>(p) : S::template load<Unit>(p, count);
      words |= units << (bits * i);
    }
    return words;
  }

  template <class Part, int High>
  GEMMKIT_INLINE static Vector zip(Vector a, Vector b) {
    using P = Simd<Isa, Part>;
    using Parts = typename P::Vector;
    return Vector(P::template shuffle<pick::zip<16 / sizeof(Part), High>>(Parts(a), Parts(b)));
  }

  // Zips work within 16-byte blocks, so the pieces of each row are dealt out to the blocks first.
  static constexpr int deal(int i, int lanes) {
    constexpr int piece = 4 / Group;
    return (i % 4 / piece * (lanes / 4) + i / 4) * piece + i % piece;
  }

  // `groups` whole groups of `cols` contiguous columns, a whole number of vectors of each row.
  static void interleave_vectors(Matrix source, Index groups, Index cols, Panels target,
                                 Recode<Isa, Stored> recode) {
    constexpr Index span = Isa::bytes / sizeof(Unit), piece = span / Group,
                    band = rows_in_flight * 2 / Group;
    const Index ahead = band * Group * source.row_stride;
    for (Index first = 0; first < groups; first += band) {
      Byte* panel = target.data + first * target.row_stride;
      for (Index col = 0, within = 0; col < cols; col += span) {
        Byte* to[Group];
        GEMMKIT_UNROLL
        for (int i = 0; i < Group; ++i) {
          to[i] = panel + within * sizeof(Word);
          if ((within += piece) == target.width) {
            within = 0;
            panel += target.stride;
          }
        }
        const Byte* from = source.at(first * Group, col);
        for (Index group = 0; group < min(band, groups - first); ++group) {
          Vector v[Group];
          GEMMKIT_UNROLL
          for (int i = 0; i < Group; ++i, from += source.row_stride) {
            __builtin_prefetch(from + ahead, 0, 2);
            v[i] = recode(S::load(from));
            v[i] = S::template shuffle<deal>(v[i], v[i]);
          }
          const auto store = [&](int i, Vector words) {
            S::store(to[i] + group * target.row_stride, words);
          };
          if constexpr (Group == 2) {
            store(0, zip<Unit, 0>(v[0], v[1]));
            store(1, zip<Unit, 1>(v[0], v[1]));
          } else {
            const Vector low01 = zip<Unit, 0>(v[0], v[1]), high01 = zip<Unit, 1>(v[0], v[1]);
            const Vector low23 = zip<Unit, 0>(v[2], v[3]), high23 = zip<Unit, 1>(v[2], v[3]);
            store(0, zip<uint16_t, 0>(low01, low23));
            store(1, zip<uint16_t, 1>(low01, low23));
            store(2, zip<uint16_t, 0>(high01, high23));
            store(3, zip<uint16_t, 1>(high01, high23));
          }
        }
      }
    }
  }

 public:
  static void pack(const Matrix& source, Index rows, Index cols, const Panels& target) {
    constexpr Index span = Isa::bytes / sizeof(Unit);
    const bool has_vectors =
        source.col_stride == sizeof(Unit) && target.width % (span / Group) == 0;
    // The rest starts at a panel's edge.
    Index wide = has_vectors ? round_down(cols, span) : 0;
    while (wide % target.width != 0) wide -= span;
    const Index groups = wide > 0 ? rows / Group : 0;
    interleave_vectors(source, groups, wide, target, Recode<Isa, Stored>(source.type));
    pack_any(
        source.from(groups * Group, 0), rows - groups * Group, wide,
        {target.data + groups * target.row_stride, target.row_stride, target.width, target.stride});
    pack_any(source.from(0, wide), rows, cols - wide,
             {target.data + wide / target.width * target.stride, target.row_stride, target.width,
              target.stride});
  }

 private:
  [[gnu::noinline]] static void pack_any(const Matrix& shared_source, Index rows, Index cols,
                                         const Panels& shared_target) {
    const Matrix source = shared_source;
    const Panels target = shared_target;
    const Recode<Isa, Stored> recode(source.type);
    const auto store = [&](Byte* p, Vector words) { S::template store<Word>(p, words, S::lanes); };
    const bool transposes = source.row_stride == sizeof(Unit) && source.col_stride != sizeof(Unit);
    const Index groups = rows / Group;

    const Index band = transposes ? 1024 : 2 * rows_in_flight / Group;
    for_each_band(
        groups, cols, band, target,
        [&](Index first, Index col, Index height, Index width, Byte* to) {
          for (Index j = 0; j < width; j += S::lanes, to += S::lanes * sizeof(Word)) {
            const int count = static_cast<int>(min<Index>(S::lanes, width - j));
            const Byte* from = source.at(first * Group, col + j);
            if (transposes) {
              transpose_strip<S, Word>(from, source.col_stride, height, count,
                                       [&, p = to, stride = target.row_stride](Vector v) mutable {
                                         store(p, recode(v));
                                         p += stride;
                                       });
              continue;
            }
            for (Index i = 0; i < height; ++i, from += Group * source.row_stride) {
              store(to + i * target.row_stride, recode(interleave(source, from, Group, count)));
            }
          }
        });

    const int left = rows % Group;
    if (left == 0) return;
    const Panels last{target.data + groups * target.row_stride, 0, target.width, target.stride};
    for_each_band(1, cols, 1, last, [&](Index, Index col, Index, Index width, Byte* to) {
      for (Index j = 0; j < width; j += S::lanes) {
        const int count = static_cast<int>(min<Index>(S::lanes, width - j));
        const Vector words = interleave(source, source.at(groups * Group, col + j), left, count);
        store(to + j * sizeof(Word), recode(words) & ((1u << bits * left) - 1));
      }
    });
  }
};

// A: row-major, each row padded with zeros to a whole group.
template <class Isa, class Stored, int Group>
void pack_grouped_lhs(const Matrix& shared_source, Index rows, Index cols,
                      const Panels& shared_target) {
  using Unit = If<same<Stored, BFloat16>, uint16_t, int8_t>;
  using Packed = If<same<Stored, BFloat16>, uint16_t, Stored>;
  constexpr int lanes = Isa::bytes / sizeof(Packed);
  using Units = VectorOf<Unit, lanes>;
  const Matrix source = shared_source;
  const Panels target = shared_target;
  const Recode<Isa, Stored> recode(source.type);
  // A few rows at a time, so that a transposed source is read line by line.
  for (Index first = 0; first < rows; first += cache_line) {
    for (Index col = 0; col < cols; col += lanes) {
      const int count = static_cast<int>(min<Index>(lanes, cols - col));
      for (Index row = first; row < min(first + cache_line, rows); ++row) {
        const Byte* from = source.at(row, col);
        Units units{};
        if (source.col_stride == sizeof(Unit))
          units = Isa::template load_first<Unit, lanes>(from, count, units);
        else
          for (int j = 0; j < count; ++j) units[j] = read<Unit>(from + j * source.col_stride);
        Isa::template store_first<Packed, lanes>(
            target.data + row * target.row_stride + col * sizeof(Packed),
            __builtin_convertvector(recode(units), VectorOf<Packed, lanes>), count);
      }
    }
  }
  for (Index col = cols; col % Group != 0; ++col)
    for (Index row = 0; row < rows; ++row)
      write(target.data + row * target.row_stride + col * sizeof(Packed), Packed{});
}

}  // namespace gemmkit
