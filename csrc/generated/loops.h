// The loops around Tile and DotTile for one product whose sizes and strides are constants.
// `gemmkit-shapes generate` instantiates them on the user's machine; the build itself does not.
#pragma once

#include "generated/abi.h"
#include "kernel/real_family.h"

namespace gemmkit {

// One point of the search space. None of it changes a bit of the result.
struct Variant {
  int tile_rows, tile_vectors;  // In the dot form, a "vector" is dot_cols columns.
  bool pack_a, pack_b;
  int block;       // Tiles of a row of C that are done before the next row's.
  int unroll;      // Steps of k in one pass of the loop.
  int prefetch_a;  // In strips of rows.
  int prefetch_b;  // In bytes. If several strips share B, any distance means its next block.
  bool prefetch_c;
};

template <DType Type>
using ElementOf = If<Type == DType::f32, float,
                     If<Type == DType::f64, double, If<Type == DType::f16, Float16, BFloat16>>>;

template <class Isa, Signature P, Variant V>
class Generated {
  using T = If<Family(P.family) == Family::f64, double, float>;
  using S = Simd<Isa, T>;
  using StoredA = ElementOf<DType(P.a.type)>;
  using StoredB = ElementOf<DType(P.b.type)>;
  using StoredC = ElementOf<DType(P.c.type)>;
  using ReadB = If<V.pack_b, T, StoredB>;
  using F = RealFamily<S, ReadB>;

  static constexpr Index size = sizeof(T);
  static constexpr bool dots = Form(P.form) == Form::dot;
  static constexpr bool is_one_chunk = P.k <= P.kc;
  static constexpr Index depth = min(P.k, P.kc), last_depth = (P.k - 1) % P.kc + 1;
  static constexpr int tile_cols = V.tile_vectors * (dots ? dot_cols : S::lanes);
  static constexpr Index block_cols = tile_cols * V.block;
  static constexpr Index strips = ceil_div(P.m, V.tile_rows);

  // The strides that the tiles see. An odd number of lines keeps packed rows in different sets.
  static constexpr Index a_row =
      V.pack_a ? (ceil_div(depth * size, cache_line) | 1) * cache_line : P.a.row;
  static constexpr Index a_step = V.pack_a ? size : P.a.col;
  static constexpr Index b_step = V.pack_b ? tile_cols * size : P.b.row;
  static constexpr Index packed_panel = round_up(depth * tile_cols * size, cache_line);

  static constexpr bool transposes_b = !dots && !V.pack_b && P.b.col != sizeof(StoredB);
  // Then no task is worth less than a whole product, and so every loop has constant bounds.
  static constexpr bool is_small = double(P.m) * double(P.n) * double(P.k) <= 1 << 18;
  // Then the sums only have to be scaled and converted on their way to C.
  static constexpr bool stores_directly =
      P.only_scales && is_one_chunk && P.c.col == sizeof(StoredC);

  static_assert(V.pack_a || same<StoredA, T>);
  static_assert(!dots || (a_step == size && P.b.row == sizeof(StoredB) && !V.pack_b));
  static_assert(!transposes_b || (same<StoredB, T> && P.b.row == size && V.tile_vectors == 1));
  static_assert(P.panel_width % tile_cols == 0);

 public:
  static constexpr GeneratedKernel kernel(const char* name) {
    return {name,
            P,
            is_small ? P.m : V.tile_rows,
            is_small ? P.n : max<Index>(P.panel_width, tile_cols),
            V.pack_a ? a_row : 0,
            V.pack_b ? packed_panel * V.block : 0,
            multiply};
  }

 private:
  // Where one tile finds its operands, and which of the sums are its own.
  struct Place {
    const Byte *a, *b;
    const Byte* stored_b;  // The same as `b`, unless that is packed.
    Index row, col, steps;
  };

  // The two ways from sums to C. Each walks along a stack by `advance`.
  struct DirectOutput {
    GEMMKIT_INLINE DirectOutput(const Output& output, const FamilyKernels*)
        : update(output), c(output.to.data) {}
    GEMMKIT_INLINE void advance(Index bytes) { c += bytes; }

    GEMMKIT_INLINE void prefetch_tile(const Place& place, auto prefetch_at) const {
      prefetch_at(c + place.row * P.c.row + place.col * P.c.col, P.c.row);
    }

    template <int Cols, int Rows, int Vectors>
    GEMMKIT_INLINE void take(Tile<F, Rows, Vectors>& tile, const Place& place) const {
      Byte* const corner = c + place.row * P.c.row + place.col * P.c.col;
      GEMMKIT_UNROLL
      for (int n = 0; n < Rows * Vectors; ++n) {
        const int i = n / Vectors, j = n % Vectors * S::lanes;
        store(corner + i * P.c.row + j * P.c.col, tile.sum[i][n % Vectors][0], Cols - j);
      }
    }

    GEMMKIT_INLINE void take(const Sums& sums) const {
      Byte* const corner = c + sums.row * P.c.row + sums.col * P.c.col;
      GEMMKIT_UNROLL
      for (int i = 0; i < sums.rows; ++i) {
        GEMMKIT_UNROLL
        for (int j = 0; j < sums.cols; j += S::lanes) {
          const int count = static_cast<int>(min<Index>(S::lanes, sums.cols - j));
          store(corner + i * P.c.row + j * P.c.col,
                S::load(sums.data + i * sums.row_stride + j * size, count), count);
        }
      }
    }

    GEMMKIT_INLINE void store(Byte* p, typename S::Vector sum, int count) const {
      if (count >= S::lanes)
        write(p, S::template to<StoredC>(update(sum)));
      else
        S::template store<StoredC>(p, update(sum), count);
    }

    Update<S, 1> update;
    Byte* c;
  };

  struct AnyOutput {
    GEMMKIT_INLINE AnyOutput(const Output& output, const FamilyKernels* kernels)
        : output(output), finish(kernels->finish) {}
    GEMMKIT_INLINE void advance(Index bytes) {
      output.to.data += bytes;
      if (output.from.data) output.from.data += bytes;
    }

    GEMMKIT_INLINE void prefetch_tile(const Place& place, auto prefetch_at) const {
      prefetch_at(output.to.at(place.row, place.col), output.to.row_stride);
    }

    template <int Cols, int Rows, int Vectors>
    GEMMKIT_INLINE void take(Tile<F, Rows, Vectors>& tile, const Place& place) const {
      constexpr int tail = Cols - (Vectors - 1) * S::lanes;
      if constexpr (!is_one_chunk || (same<StoredC, T> && P.c.col == size)) {
        Byte* const c = output.to.at(place.row, place.col);
        if (!output.finish && (!is_one_chunk || output.from.data))
          return tile.store(output, c, {tail});
      }
      tile.finish(output, place.row, place.col, Cols, {tail});
    }

    GEMMKIT_INLINE void take(const Sums& sums) const { finish(sums, output); }

    Output output;
    FinishKernel finish;
  };

  using Outlet = If<stores_directly, DirectOutput, AnyOutput>;

  static void multiply(const GeneratedRun& shared_run, const Output& output) {
    GeneratedRun run = shared_run;  // So that a store to C cannot be taken to change it.
    if constexpr (is_small || P.m <= V.tile_rows) run.rows = P.m;
    if constexpr (is_small || P.n <= tile_cols) run.cols = P.n;
    Outlet outlet(output, run.kernels);
    const Index steps = is_one_chunk || !run.is_last_chunk ? depth : last_depth;
    do {
      const Byte* a = run.a;
      if constexpr (V.pack_a) {
        pack<StoredA, P.a.row, P.a.col, a_row, depth, last_depth>(a, run.rows, steps, run.lhs,
                                                                  run.kernels->pack_lhs);
        a = run.lhs;
      }
#pragma GCC unroll 1
      for (Index col = 0; col < run.cols; col += block_cols)
        multiply_block(run, a, col, min(col + block_cols, run.cols), steps, outlet);
      run.a += run.a_next;
      run.b += run.b_next;
      outlet.advance(run.c_next);
    } while (--run.count);
  }

  GEMMKIT_INLINE static const Byte* column_of(const Byte* b, Index col) {
    if constexpr (P.panel_width > 0)
      return b + col / P.panel_width * P.panel_bytes + col % P.panel_width * P.b.col;
    else
      return b + col * P.b.col;
  }

  GEMMKIT_INLINE static void multiply_block(const GeneratedRun& run, const Byte* a, Index first,
                                            Index end, Index steps, const Outlet& outlet) {
    Byte* panel = run.rhs;
    if constexpr (V.pack_b)
      for (Index col = first; col < end; col += tile_cols, panel += packed_panel)
        pack<StoredB, P.b.row, P.b.col, b_step, tile_cols, P.n % tile_cols>(
            column_of(run.b, col), steps, min<Index>(tile_cols, end - col), panel,
            run.kernels->pack_rhs);
#pragma GCC unroll 1
    for (Index row = 0; row < run.rows; row += V.tile_rows) {
      Index col = first;
      panel = run.rhs;
      do {
        const Byte* stored = column_of(run.b, col);
        const Place place{a + row * a_row, V.pack_b ? panel : stored, stored, row, col, steps};
        with_extent<P.m, V.tile_rows>(run.rows - row, [&]<int Rows>() GEMMKIT_INLINE_LAMBDA {
          with_extent<P.n, tile_cols>(end - col, [&]<int Cols>() GEMMKIT_INLINE_LAMBDA {
            if constexpr (dots)
              multiply_dot_tile<Rows, Cols>(place, outlet);
            else
              multiply_tile<Rows, Cols>(place, outlet);
          });
        });
        col += tile_cols;
        panel += packed_panel;
      } while (V.block > 1 && col < end);
    }
  }

  // Calls body<extent>() for a whole tile, or for what tiles leave of the product's own size.
  template <Index Size, int Whole, class Body>
  GEMMKIT_INLINE static void with_extent(Index left, Body body) {
    if constexpr (Size >= Whole)
      if (Size % Whole == 0 || left >= Whole) return body.template operator()<Whole>();
    if constexpr (Size % Whole != 0) body.template operator()<Size % Whole>();
  }

  // Converts `rows` rows of `cols` elements, which is either Cols or OtherCols.
  template <class Source, Index RowStride, Index ColStride, Index TargetRow, Index Cols,
            Index OtherCols>
  GEMMKIT_INLINE static void pack(const Byte* from, Index rows, Index cols, Byte* to,
                                  PackKernel any_strides) {
    if constexpr (is_small && same<Source, T> && RowStride == size && ColStride != size)
      cols == Cols ? pack_columns<ColStride, TargetRow, Cols>(from, rows, to)
                   : pack_columns<ColStride, TargetRow, OtherCols>(from, rows, to);
    else if constexpr (ColStride != sizeof(Source))
      any_strides({const_cast<Byte*>(from), RowStride, ColStride, dtype_of<Source>}, rows, cols,
                  {to, TargetRow, cols, 0});
    else
      for (; rows > 0; --rows, from += RowStride, to += TargetRow)
        cols == Cols ? pack_row<Source, Cols>(from, to) : pack_row<Source, OtherCols>(from, to);
  }

  template <Index ColStride, Index TargetRow, Index Cols>
  GEMMKIT_INLINE static void pack_columns(const Byte* from, Index rows, Byte* to) {
#pragma GCC unroll 1
    for (Index j = 0; j < Cols; j += S::lanes) {
      with_extent<Cols, S::lanes>(Cols - j, [&]<int Count>() GEMMKIT_INLINE_LAMBDA {
        BlockTransposer<S, Count != S::lanes>(ColStride, Count)
            .for_each_row(from + j * ColStride, rows,
                          [&](Index i, typename S::Vector v) GEMMKIT_INLINE_LAMBDA {
                            S::store(to + i * TargetRow + j * size, v);
                          });
      });
    }
  }

  template <class Source, Index Cols>
  GEMMKIT_INLINE static void pack_row(const Byte* from, Byte* to) {
    constexpr Index whole = round_down(Cols, S::lanes);
#pragma GCC unroll 8
    for (Index j = 0; j < whole; j += S::lanes)
      S::store(to + j * size, S::template load<Source>(from + j * sizeof(Source)));
    if constexpr (whole < Cols)
      S::store(to + whole * size,
               S::template load<Source>(from + whole * sizeof(Source), Cols - whole));
  }

  template <int Rows, int Cols>
  GEMMKIT_INLINE static void multiply_tile(const Place& place, const Outlet& outlet) {
    if constexpr (V.prefetch_c)
      outlet.prefetch_tile(place, [](const Byte* c, Index stride) GEMMKIT_INLINE_LAMBDA {
        prefetch<Rows, Cols * sizeof(StoredC) + cache_line - 1, 1, 3>(c, stride);
      });
    Tile<F, Rows, ceil_div(Cols, S::lanes)> tile;
    tile.clear();
    if constexpr (transposes_b)
      accumulate_transposing<Cols>(tile, place);
    else
      accumulate<Cols>(tile, place);
    outlet.template take<Cols>(tile, place);
  }

  template <int Cols, int Rows>
  GEMMKIT_INLINE static void accumulate_transposing(Tile<F, Rows, 1>& tile, const Place& place) {
    BlockTransposer<S, Cols != S::lanes>(P.b.col, Cols)
        .for_each_row(place.b, place.steps,
                      [&](Index k, typename S::Vector rhs) GEMMKIT_INLINE_LAMBDA {
                        GEMMKIT_UNROLL
                        for (int i = 0; i < Rows; ++i) {
                          const auto lhs = F::load_lhs(place.a + i * a_row + k * a_step, 0);
                          tile.sum[i][0][0] = F::multiply_add(lhs, rhs, tile.sum[i][0][0]);
                        }
                      });
  }

  template <int Cols, int Rows, int Vectors>
  GEMMKIT_INLINE static void accumulate(Tile<F, Rows, Vectors>& tile, const Place& place) {
    constexpr int tail = Cols - (Vectors - 1) * S::lanes;
    constexpr bool partial = tail != S::lanes;
    const Byte *a = place.a, *b = place.b;
    const Byte* next_b = place.stored_b + rhs_distance + place.row / V.tile_rows % turns * P.b.row;
    const Index steps = place.steps;
#pragma GCC unroll 1
    for (Index k = 0; k + V.unroll <= steps; k += V.unroll) {
      if constexpr (V.prefetch_a > 0) prefetch_lhs<Rows>(a, k);
      GEMMKIT_UNROLL
      for (int u = 0; u < V.unroll; ++u) {
        if constexpr (V.prefetch_b > 0)
          if (u % turns == 0)
            prefetch<1, Cols * P.b.col, 0, strips == 1 ? 3 : 2>(next_b + u * P.b.row, 0);
        tile.template step<partial>(F{}, rows_from(a + u * a_step, a_row), b + u * b_step, {tail});
      }
      Isa::pin(a += V.unroll * a_step);
      Isa::pin(b += V.unroll * b_step);
      next_b += V.unroll * P.b.row;
    }
    if constexpr (depth % V.unroll != 0 || last_depth % V.unroll != 0) {
#pragma GCC unroll 1
      for (Index left = steps % V.unroll; left > 0; --left, a += a_step, b += b_step) {
        tile.template step<partial>(F{}, rows_from(a, a_row), b, {tail});
      }
    }
  }

  template <int Rows, int Cols>
  GEMMKIT_INLINE static void multiply_dot_tile(const Place& place, const Outlet& outlet) {
    constexpr int padded = round_up(Cols, dot_cols);
    constexpr Index sums_row = round_up(padded, S::lanes) * size;
    DotTile<S, StoredB, Rows, padded> tile{};
    const Byte* b[padded];
    GEMMKIT_UNROLL
    for (int j = 0; j < padded; ++j) b[j] = place.b + min(j, Cols - 1) * P.b.col;
    constexpr Index span = S::lanes * sizeof(StoredB);
    Index k = 0;
    if (Isa::rotates && P.b.col % span == 0 && place.steps >= 8 * S::lanes) {
      k = -reinterpret_cast<uintptr_t>(place.b) % span / sizeof(StoredB);
      if (k > 0) tile.align(place.a, a_row, b, static_cast<int>(k));
    }
    const Index steps = place.steps, whole = steps - (steps - k) % S::lanes;
#pragma GCC unroll 1
    while (k + V.unroll * S::lanes <= whole) {
      GEMMKIT_UNROLL
      for (int u = 0; u < V.unroll; ++u, k += S::lanes) {
        if constexpr (V.prefetch_b > 0)
          prefetch<Cols, 1, 0, 3>(place.b + k * P.b.row + V.prefetch_b, P.b.col);
        tile.template step<false>(place.a, a_row, b, k, S::lanes);
      }
    }
#pragma GCC unroll 1
    for (; k < whole; k += S::lanes) tile.template step<false>(place.a, a_row, b, k, S::lanes);
    if (whole < steps) tile.template step<true>(place.a, a_row, b, whole, int(steps - whole));

    alignas(widest_vector) Byte sums[Rows * sums_row];
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * padded; n += 4) {
      const auto* four = &tile.sum[n / padded][n % padded];
      store_lane_sums<S>(sums + n / padded * sums_row + n % padded * size,
                         {four[0], four[1], four[2], four[3]});
    }
    outlet.take({sums, sums_row, place.row, place.col, Rows, Cols});
  }

  // Strips that share a block of B take turns to prefetch the rows of the next one.
  static constexpr Index turns = min<Index>(strips, V.unroll);
  static constexpr Index rhs_distance = strips == 1 ? V.prefetch_b
                                        : P.panel_width
                                            ? ceil_div(block_cols, P.panel_width) * P.panel_bytes
                                            : block_cols * P.b.col;

  // A later strip, a line of each row whenever this strip begins one.
  template <int Rows>
  GEMMKIT_INLINE static void prefetch_lhs(const Byte* a, Index k) {
    if (k * a_step % cache_line < V.unroll * a_step)
      prefetch<Rows, V.unroll * a_step, 0, 2>(a + V.prefetch_a * V.tile_rows * a_row, a_row);
  }

  template <int Rows, Index Bytes, int ForWriting, int Locality>
  GEMMKIT_INLINE static void prefetch(const Byte* p, Index stride) {
    GEMMKIT_UNROLL
    for (int i = 0; i < Rows; ++i) {
      GEMMKIT_UNROLL
      for (Index line = 0; line < Bytes; line += cache_line)
        __builtin_prefetch(p + i * stride + line, ForWriting, Locality);
    }
  }
};

}  // namespace gemmkit
