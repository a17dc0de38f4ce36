// Small products, straight on the operands: no packing, no blocking and no scratch.
#include "route/routes.h"
#include "route/sweep.h"

namespace gemmkit {
namespace {

// Of a larger product, one tile's share would be too scattered for the hardware to prefetch.
constexpr double tiny_bytes = 2560;

bool is_one_tile(const Job& job, const Schedule& s) {
  return job.m <= s.tile_rows && job.n <= s.tile_cols;
}

// Only a stack with no large gaps is worth it.
void prefetch_products(const Matrix& operand, Index first, Index count, Index next) {
  if (next <= tiny_bytes) prefetch_bytes(operand.data + first * next, count * next);
}

// Calling a kernel takes as long as a tiny tile's sums, so each call takes the same tile of as
// many products as L1 holds.
void run_tile_by_tile(const Job& job, const Schedule& s, const Subproblem& product, StackAxis stack,
                      const TileSet& tiles, Sweep& sweep) {
  const Index count = stack.size, together = ceil_div(8192, Index(operand_bytes(job)));
  Output output = product.output;
  for (Index first = 0; first < count; first += together) {
    stack.size = min(together, count - first);
    // Masked loads do not train AMD's prefetchers, and nor does this order.
    const Index next = first + stack.size, coming = min(together, count - next);
    prefetch_products(product.a, next, coming, stack.a);
    prefetch_products(product.b, next, coming, stack.b);
    prefetch_products(product.output.to, next, coming, stack.c);
    output.to.data = product.output.to.data + first * stack.c;
    for (Index col = 0; col < job.n; col += s.tile_cols) {
      const Index cols = min<Index>(s.tile_cols, job.n - col);
      for (Index row = 0; row < job.m; row += s.tile_rows)
        sweep.through_stack(
            tiles.tiles[count_of(cols, job.kernels->lanes)][min<Index>(s.tile_rows, job.m - row)],
            product.a.at(row, 0) + first * stack.a, product.b.at(0, col) + first * stack.b, row,
            col, cols, stack, output);
    }
  }
}

}  // namespace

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
  if (count > 1 && !output.finish && s.row_tasks * s.col_tasks == 1) {
    const StackAxis stack{count, job.inner.a, job.inner.b, job.inner.c};
    if (s.fixed_size && job.m == job.k)
      return sweep.through_stack(sweep.fixed, product.a.data, product.b.data, 0, 0, job.n, stack,
                                 output);
    if (!s.fixed_size && (is_one_tile(job, s) || operand_bytes(job) <= tiny_bytes))
      return run_tile_by_tile(job, s, product, stack, tiles, sweep);
  }

  const Index band = 2 * s.tile_rows,
              bands = s.prefetch_lhs ? ceil_div(region.rows.size(), band) : 0;
  StackAxis shares;
  if (bands) shares = {0, job.inner.a / bands, job.inner.b / bands, job.inner.c / bands};
  for (Index i = 0; i < count; ++i) {
    output.to.data = job.c.data + at.c + i * job.inner.c;
    if (output.from.data) output.from.data = output.to.data;
    const Byte* a = product.a.data + i * job.inner.a;
    const Matrix b = moved(product.b, i * job.inner.b);
    if (!s.prefetch_lhs) {
      sweep.all(a, b, region, output);
      continue;
    }
    // Each band of rows brings its share of the next product.
    for (Index part = 0; part < bands; ++part) {
      prefetch_bytes(a + job.inner.a + part * shares.a, shares.a);
      prefetch_bytes(b.data + job.inner.b + part * shares.b, shares.b);
      prefetch_bytes(output.to.data + job.inner.c + part * shares.c, shares.c);
      const Index top = region.rows.begin + part * band;
      sweep.all(a, b, {{top, min(top + band, region.rows.end)}, region.cols}, output);
    }
  }
}

}  // namespace gemmkit
