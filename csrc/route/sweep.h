// The two loops around the microkernel: the tiles of one row or one column of a block.
#pragma once

#include "route/subproblem.h"

namespace gemmkit {

// The caller sets the operands, strides and depth of `run` once; each sweep then sets the rest.
class Sweep {
 public:
  Sweep(const Problem& problem, const FamilyKernels& kernels, const TileSet& tiles, Index tile_cols)
      : tiles_(tiles),
        lanes_(kernels.lanes),
        tile_cols_(tile_cols),
        partial_sum_bytes_(lanes_ * size_of(kernels.accumulator) * kernels.parts) {
    run.repeats = run.a_repeat = run.b_repeat = run.c_repeat = 0;
    run.partial_sums = nullptr;
    run.lookahead = nullptr;
    run.resume = run.suspend = false;
    run.a_ahead = run.a_gain = run.b_ahead = run.c_ahead = 0;
    run.conj_a = problem.conj_a;
    run.conj_b = problem.conj_b;
    run.zero_point_row_sums = run.zero_point_col_sums = nullptr;
    run.zero_point_col_sums_from = run.scales_offset = run.group = run.first_group = 0;
  }

  // `rows` x `cols` elements from (row, col), at most one tile wide; `a` and `b` are theirs.
  GEMMKIT_INLINE void down(const Byte* a, const Byte* b, Index row, Index col, Index rows,
                           Index cols, const Output& output) {
    const int tallest = tallest_for(count_of(cols, lanes_), output);
    const int height = fixed ? static_cast<int>(run.steps) : tallest;
    const Index whole = rows < 2 * height ? rows >= height : rows / height;
    run.a_next = height * run.a_row;
    run.c_next = height * output.to.row_stride;
    run.row_next = height;
    run.b_next = run.col_next = 0;
    if (whole > 0) launch(a, b, row, col, height, cols, whole, output, fixed);
    // The rows that a fixed kernel leaves may still be more than one tile takes.
    const Index b_ahead = run.b_ahead;
    for (Index done = whole * height, rest; done < rows; done += rest) {
      if (done > 0) run.b_ahead = 0;
      rest = min<Index>(rows - done, tallest);
      launch(a + done * run.a_row, b, row + done, col, rest, cols, 1, output);
    }
    run.b_ahead = b_ahead;
  }

  // The same, at most one tile high; B's tiles are `b_panel` bytes apart.
  void along(const Byte* a, const Byte* b, Index b_panel, Index row, Index col, Index rows,
             Index cols, const Output& output) {
    const Index whole = cols / tile_cols_;
    run.b_next = b_panel;
    run.c_next = tile_cols_ * output.to.col_stride;
    run.col_next = tile_cols_;
    run.a_next = run.row_next = 0;
    if (whole > 0) launch(a, b, row, col, rows, tile_cols_, whole, output);
    const Index done = whole * tile_cols_;
    if (done < cols) launch(a, b + whole * b_panel, row, col + done, rows, cols - done, 1, output);
  }

  // One tile that is `tiles.panels_side_by_side[rows]` whole panels wide.
  void side_by_side(const Byte* a, const Byte* b, Index b_panel, Index col, Index rows, Index cols,
                    const Output& output) {
    run.a = a;
    run.b = b;
    run.b_col = b_panel;
    run.row = run.row_next = run.col_next = 0;
    run.col = col;
    run.cols = cols;
    run.count = 1;
    call(tiles_.side_by_side[rows], output);
  }

  void read_in_place(const Problem& problem) {
    run.a_row = problem.a.row_stride;
    run.a_step = problem.a.col_stride;
    run.b_step = problem.b.row_stride;
    run.b_col = problem.b.col_stride;
    run.steps = problem.k;
  }

  // The tile at (row, col) of each of `stack.size` products.
  void through_stack(TileKernel kernel, const Byte* a, const Byte* b, Index row, Index col,
                     Index cols, const StackAxis& stack, const Output& output) {
    run.a = a;
    run.b = b;
    run.cols = cols;
    run.count = stack.size;
    run.a_next = stack.a;
    run.b_next = stack.b;
    run.c_next = stack.c;
    run.row = row;
    run.col = col;
    run.row_next = run.col_next = 0;
    call(kernel, output);
  }

  // A whole region, one column of tiles after another, with A and B as they lie.
  GEMMKIT_INLINE void all(const Byte* a, const Matrix& b, const Region& region,
                          const Output& output) {
    const Index row = region.rows.begin, rows = region.rows.size();
    a += row * run.a_row;
    if (region.cols.size() > 2 * tile_cols_ &&
        rows <= tallest_for(count_of(tile_cols_, lanes_), output))
      return along(a, b.at(0, region.cols.begin), tile_cols_ * b.col_stride, row, region.cols.begin,
                   rows, region.cols.size(), output);
    for (Index col = region.cols.begin; col < region.cols.end; col += tile_cols_)
      down_evenly(a, b.at(0, col), row, col, rows, min(tile_cols_, region.cols.end - col), output);
  }

  TileRun run;
  TileKernel fixed = nullptr;  // If set, `down` takes as many rows at a time as there are steps.
  Launches* record = nullptr;  // If set, the kernels are only listed.

 private:
  GEMMKIT_INLINE int tallest_for(Index vectors, const Output& output) const {
    return run.is_plain(output) ? tiles_.tallest(vectors) : tiles_.rows[vectors];
  }

  // With tiles of nearly equal heights: a low last one would wait for its few sums, or its loads.
  GEMMKIT_INLINE void down_evenly(const Byte* a, const Byte* b, Index row, Index col, Index rows,
                                  Index cols, const Output& output) {
    const Index tallest = tallest_for(count_of(cols, lanes_), output);
    if (fixed || rows <= tallest) return down(a, b, row, col, rows, cols, output);
    const Index tiles = ceil_div(rows, tallest), low = rows / tiles, tall = rows % tiles;
    const auto some = [&](Index first, Index height, Index count) {
      run.a_next = height * run.a_row;
      run.c_next = height * output.to.row_stride;
      run.row_next = height;
      run.b_next = run.col_next = 0;
      launch(a + first * run.a_row, b, row + first, col, height, cols, count, output);
    };
    if (tall) some(0, low + 1, tall);
    some(tall * (low + 1), low, tiles - tall);
  }

  GEMMKIT_INLINE void call(TileKernel kernel, const Output& output) {
    if (!record) return kernel(run, output);
    if (record->count++ < Launches::capacity) record->all[record->count - 1] = {kernel, 0, 0, run};
  }

  void launch(const Byte* a, const Byte* b, Index row, Index col, Index rows, Index cols,
              Index count, const Output& output, TileKernel kernel = nullptr) {
    const Index vectors = count_of(cols, lanes_);
    GEMMKIT_ASSERT(vectors > 0 && vectors <= tiles_.max_vectors);
    GEMMKIT_ASSERT(rows > 0 && (kernel || rows <= tiles_.tallest(vectors)));
    run.a = a;
    run.b = b;
    run.row = row;
    run.col = col;
    run.cols = cols;
    run.count = count;
    call(kernel ? kernel : tiles_.tiles[vectors][rows], output);
    // Every step of a chunk visits the tiles in the same order, so each finds its own sums here.
    if (run.partial_sums) run.partial_sums += count * rows * vectors * partial_sum_bytes_;
  }

  const TileSet& tiles_;
  const int lanes_;
  const Index tile_cols_, partial_sum_bytes_;
};

}  // namespace gemmkit
