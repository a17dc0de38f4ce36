// Small products, straight on the operands: no packing, no blocking and no scratch.
#include "route/routes.h"
#include "route/sweep.h"

namespace gemmkit {
namespace {

// Calling a kernel takes as long as a tiny tile's sums, so each call takes the same tile of a group
// of products with about so many bytes.
constexpr Index group_bytes = 24 << 10, largest_grouped = group_bytes / 3;
constexpr Index lookahead_bytes = 8 << 10;

void run_tile_by_tile(const Job& job, const Schedule& s, const TileSet& tiles, Sweep& sweep,
                      const Byte* a, const Matrix& b, const StackAxis& group,
                      const Output& output) {
  for (Index col = 0; col < job.n; col += s.tile_cols) {
    const Index cols = min<Index>(s.tile_cols, job.n - col);
    const Index vectors = count_of(cols, job.kernels->lanes);
    const auto& by_rows = tiles.tiles[vectors];
    const Index count = ceil_div(job.m, tiles.rows[vectors]), low = job.m / count,
                tall = job.m % count;
    for (Index tile = 0, row = 0; tile < count; row += low + (tile++ < tall))
      sweep.through_stack(by_rows[low + (tile < tall)], a + row * job.a.row_stride, b.at(0, col),
                          row, col, cols, group, output);
  }
}

}  // namespace

bool is_cached(const Job& job, Executor& executor) {
  // From the caller's own share, and far from where a loop over the stack begins or ends.
  const Index first = job.inner.size / 8, second = job.inner.size / 3;
  return executor.finds_cached({job.a.data + first * job.inner.a, job.b.data + first * job.inner.b,
                                job.a.data + second * job.inner.a,
                                job.b.data + second * job.inner.b});
}

void run_direct(const Job& job, const Plan& plan, const StackAxis& at, Index count,
                const Region& region) {
  const Schedule& s = plan.schedule;
  GEMMKIT_ASSERT(job.computed_part(s) == Triangle::all && !job.epilogue);
  Subproblem product(job, at);
  Output& output = product.output;
  const TileSet& tiles = output.finish ? job.tiles(s) : direct_or(job.tiles(s), *job.table);
  Sweep sweep(job, *job.kernels, tiles, s.tile_cols);
  sweep.read_in_place(job);
  if (s.fixed_size) sweep.fixed = job.kernels->fixed[job.k][job.n == 1];
  const StackAxis& next = job.inner;
  const bool has_groups = count > 1 && !output.finish && s.row_tasks * s.col_tasks == 1;
  if (has_groups && s.fixed_size && job.m == job.k)
    return sweep.through_stack(sweep.fixed, product.a.data, product.b.data, 0, 0, job.n,
                               {count, next.a, next.b, next.c}, output);

  const Index bytes = Index(operand_bytes(job)), strides[] = {next.a, next.b, next.c};
  const Index together = has_groups && !s.fixed_size && bytes < largest_grouped
                             ? (s.prefetch_lhs ? lookahead_bytes : group_bytes) / bytes
                             : 1;
  Lookahead later;
  if (s.prefetch_lhs && &tiles != &job.tiles(s)) {
    const Index steps =
        job.k *
        ceil_div(region.rows.size(),
                 tiles.rows[count_of(min<Index>(job.n, s.tile_cols), job.kernels->lanes)]) *
        ceil_div(region.cols.size(), s.tile_cols);
    for (int x = 0; x < 3; ++x) later.pace[x] = strides[x] / steps + (strides[x] > 0);
    sweep.run.lookahead = &later;
  }
  const Index ahead = max(together, ceil_div(lookahead_bytes, bytes));
  Matrix a = product.a, b = product.b;
  for (Index left = count, size; left > 0; left -= size) {
    size = min(together, left);
    const Byte* const operands[] = {a.data, b.data, output.to.data};
    for (int x = 0; s.prefetch_lhs && x < 3; ++x) {
      later.next[x] = operands[x] + ahead * strides[x];
      // Other tiles cannot spread the prefetches out, and a long burst would stall them.
      if (!sweep.run.lookahead && bytes < largest_grouped)
        prefetch_bytes(later.next[x], size * strides[x]);
    }
    if (together > 1)
      run_tile_by_tile(job, s, tiles, sweep, a.data, b, {size, next.a, next.b, next.c}, output);
    else
      sweep.all(a.data, b, region, output);
    a.data += size * next.a, b.data += size * next.b, output.to.data += size * next.c;
    if (output.from.data) output.from.data = output.to.data;
  }
}

}  // namespace gemmkit
