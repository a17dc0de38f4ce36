// One product of a Job's stack, and the parts into which tasks cut it.
#pragma once

#include "plan/properties.h"

namespace gemmkit {

struct Span {
  Index begin, end;
  Index size() const { return end - begin; }
};

// The `index`-th of `count` nearly equal parts of [0, size), cut at multiples of `unit`.
inline Span part_of(Index size, Index unit, Index count, Index index) {
  if (count == 1) return {0, size};
  const Index units = ceil_div(size, unit), each = units / count, spare = units % count;
  const Index first = index * each + min(index, spare);
  return {min(size, first * unit), min(size, (first + each + (index < spare)) * unit)};
}

// The same for a span that need not begin at 0.
inline Span part_of(Span all, Index unit, Index count, Index index) {
  const Span some = part_of(all.size(), unit, count, index);
  return {all.begin + some.begin, all.begin + some.end};
}

struct Region {
  Span rows, cols;
};

// Columns vary slowest, so that a worker's run of tasks keeps to its part of B. A triangle's
// tallest columns come first.
inline Region region_of(const Job& job, const Schedule& s, Index task) {
  if (s.row_tasks * s.col_tasks == 1) return {{0, job.m}, {0, job.n}};
  const Index col = task / s.row_tasks;
  const bool reverses = job.computed_part(s) == Triangle::upper;
  return {part_of(job.m, s.tile_rows, s.row_tasks, task % s.row_tasks),
          part_of(job.n, s.tile_cols, s.col_tasks, reverses ? s.col_tasks - 1 - col : col)};
}

inline Matrix moved(Matrix matrix, Index bytes) {
  if (matrix.data) matrix.data += bytes;
  return matrix;
}

// How far ahead of its use a prefetch from memory has to be.
inline constexpr Index memory_latency_bytes = 8 << 10;

// Always inlined, since GCC drops the call of a function that only prefetches.
GEMMKIT_INLINE void prefetch_bytes(const Byte* first, Index bytes) {
  for (Index offset = 0; offset < bytes; offset += cache_line) __builtin_prefetch(first + offset);
  asm volatile("");
}

// The sum over `depth` of A times B, and where it goes.
struct Subproblem {
  Subproblem(const Job& job, const StackAxis& at)
      : a(moved(job.a, at.a)),
        b(moved(job.b, at.b)),
        depth{0, job.k},
        residual_offset(at.residual) {
    const Matrix c = moved(job.c, at.c);
    const bool is_plain = job.has_plain_output() && !job.epilogue;
    output = {job.beta.is_zero() ? Matrix{} : c,       c, job.alpha, job.beta, 0, job.epilogue,
              is_plain ? nullptr : job.kernels->finish};
  }

  // The output as seen from (row, col). Its epilogue, if any, is kept in `epilogue`.
  Output output_from(Index row, Index col, Epilogue& epilogue) const {
    const auto shift = [&](Matrix& matrix) {
      if (matrix.data) matrix = matrix.from(row, col);
    };
    Output shifted = output;
    shift(shifted.from);
    shift(shifted.to);
    if (output.epilogue) {
      epilogue = *output.epilogue;
      epilogue.residual = moved(epilogue.residual, residual_offset);
      shift(epilogue.residual);
      for (const auto matrix : shared_matrices) shift(epilogue.*matrix);
      shifted.epilogue = &epilogue;
    }
    return shifted;
  }

  Matrix a, b;
  Span depth;
  Index residual_offset;
  Output output;
  const Byte* shared_rhs = nullptr;  // B's panels, if they are packed already,
  Index shared_rhs_col = 0;          // from this column on.
};

// Starting from -0 stores each sum exactly, a -0 too.
inline Output scaled_copy(const Matrix& to, Scalar factor = {1}) {
  return {Matrix{}, to, factor, {0}, -0.0, nullptr, nullptr};
}

// Where sums wait from one chunk to the next.
inline Matrix staging_or(const Matrix& c, const Job& job, const ScratchLayout& layout,
                         Byte* scratch) {
  const DType type = job.kernels->accumulator;
  return layout.staging_row
             ? Matrix{scratch + layout.staging, layout.staging_row, size_of(type), type}
             : c;
}

// The output of one chunk of a sum whose partial results wait in `partial`.
inline Output chunk_output(const Job& job, Output whole, const Matrix& partial, bool is_first,
                           bool is_last) {
  if (!is_first) {
    whole.from = partial;
    whole.beta = {1};
  }
  if (is_last) return whole;
  whole.to = partial;
  whole.epilogue = nullptr;
  whole.finish =
      !whole.from.data || whole.from.data == partial.data ? nullptr : job.kernels->finish;
  return whole;
}

}  // namespace gemmkit
