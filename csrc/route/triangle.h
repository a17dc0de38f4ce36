// Keeps the work, and every access to C, within one triangle of it.
#pragma once

#include "route/subproblem.h"

namespace gemmkit {

// The part of `region` that a triangle touches. It still begins at a whole number of tiles.
inline Region clip(Triangle part, Region region, Index tile_cols) {
  auto& [rows, cols] = region;
  if (part == Triangle::upper) {
    rows.end = min(rows.end, cols.end);
    cols.begin += round_down(max<Index>(rows.begin - cols.begin, 0), tile_cols);
  } else if (part == Triangle::lower) {
    rows.begin = max(rows.begin, cols.begin);
    cols.end = min(cols.end, rows.end);
  }
  return region;
}

// Of a row of tiles, the columns of those that the diagonal crosses and of those wholly inside.
struct DiagonalSplit {
  Span crossed, inside;
};

inline DiagonalSplit split_at_diagonal(Triangle part, Span rows, Span cols, Index tile_cols) {
  const auto tile_at = [&](Index col) {
    return clamp(cols.begin + round_down(col - cols.begin, tile_cols), cols.begin, cols.end);
  };
  if (part == Triangle::upper) {
    const Index first_inside = tile_at(rows.end - 1 + tile_cols - 1);
    return {{tile_at(rows.begin), first_inside}, {first_inside, cols.end}};
  }
  const Index first_crossed = tile_at(rows.begin + 1);
  return {{first_crossed, min(rows.end, cols.end)}, {cols.begin, first_crossed}};
}

// The family's finish, on a part of C alone. The diagonal meets the output's first row in column
// `diagonal`.
inline void finish_part(const FamilyKernels& kernels, Triangle part, Index diagonal,
                        const Sums& sums, const Output& output) {
  if (part == Triangle::all) return kernels.finish(sums, output);
  for (Index i = 0; i < sums.rows; ++i) {
    const Index row = sums.row + i, col = row + diagonal;
    const Span cols = clip(part, {{col, col + 1}, {sums.col, sums.col + sums.cols}}, 1).cols;
    if (cols.size() <= 0) continue;
    const Index offset =
        i * sums.row_stride + (cols.begin - sums.col) * size_of(kernels.accumulator);
    kernels.finish({sums.data + offset, 0, row, cols.begin, 1, cols.size()}, output);
  }
}

// Makes tiles hand their sums to `finish_part`, where they would store them whole.
struct MaskedOutput : Output {
  MaskedOutput(const Output& whole, const Job& job, Index diagonal)
      : Output(whole), job(job), diagonal(diagonal) {
    finish = [](const Sums& sums, const Output& output) {
      const auto& self = static_cast<const MaskedOutput&>(output);
      finish_part(*self.job.kernels, self.job.c_part, self.diagonal, sums, output);
    };
  }

  const Job& job;
  const Index diagonal;
};

}  // namespace gemmkit
