// Small products, straight on the operands: no packing, no blocking and no scratch.
#include "route/routes.h"
#include "route/sweep.h"

namespace gemmkit {
namespace {

// Calling a kernel takes as long as a tiny tile's sums, so each call takes the same tile of a group
// of products that L1 holds. A stack that is prefetched has room for a smaller one.
constexpr Index group_bytes = 24 << 10;

Index tiles_down(const Job& job, const TileSet& tiles, Index rows, Index cols) {
  return ceil_div(rows, tiles.rows[count_of(cols, job.kernels->lanes)]);
}

void run_tile_by_tile(const Job& job, const Schedule& s, const TileSet& tiles, Sweep& sweep,
                      const Subproblem& first, Index count) {
  const StackAxis group{count, job.inner.a, job.inner.b, job.inner.c};
  for (Index col = 0; col < job.n; col += s.tile_cols) {
    const Index cols = min<Index>(s.tile_cols, job.n - col),
                down = tiles_down(job, tiles, job.m, cols);
    for (Index tile = 0; tile < down; ++tile) {
      const Span rows = part_of(job.m, 1, down, tile);
      sweep.through_stack(tiles.tiles[count_of(cols, job.kernels->lanes)][rows.size()],
                          first.a.at(rows.begin, 0), first.b.at(0, col), rows.begin, col, cols,
                          group, first.output);
    }
  }
}

// Brings the products that lie `memory_latency_bytes` ahead in a stack.
class StackPrefetcher {
 public:
  // The direct tiles spread the prefetches over the `steps` that one product takes.
  StackPrefetcher(const Job& job, Index steps)
      : strides_{job.inner.a, job.inner.b, job.inner.c},
        ahead_(ceil_div(memory_latency_bytes, Index(operand_bytes(job)))) {
    for (int x = 0; x < 3; ++x) lookahead.pace[x] = strides_[x] / steps + (strides_[x] > 0);
  }

  void aim_beyond(const Subproblem& product) {
    const Byte* const operands[] = {product.a.data, product.b.data, product.output.to.data};
    for (int x = 0; x < 3; ++x) lookahead.next[x] = operands[x] + ahead_ * strides_[x];
  }

  // For other tiles. A long burst would only stall them.
  void fetch_at_once(Index count) const {
    for (int x = 0; x < 3 && ahead_ > 1; ++x)
      prefetch_bytes(lookahead.next[x], count * strides_[x]);
  }

  Lookahead lookahead;

 private:
  const Index strides_[3], ahead_;
};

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

  if (job.products == 1) return sweep.all(product.a.data, product.b, region, output);

  const Index bytes = Index(operand_bytes(job));
  const Index together = has_groups && !s.fixed_size && bytes < memory_latency_bytes
                             ? (s.prefetch_lhs ? memory_latency_bytes : group_bytes) / bytes
                             : 1;
  StackPrefetcher prefetcher(job,
                             job.k * ceil_div(job.n, s.tile_cols) *
                                 tiles_down(job, tiles, job.m, min<Index>(job.n, s.tile_cols)));
  if (s.prefetch_lhs && &tiles != &job.tiles(s)) sweep.run.lookahead = &prefetcher.lookahead;
  for (Index left = count, size; left > 0; left -= size) {
    size = min(together, left);
    prefetcher.aim_beyond(product);
    if (s.prefetch_lhs && !sweep.run.lookahead) prefetcher.fetch_at_once(size);
    together > 1 ? run_tile_by_tile(job, s, tiles, sweep, product, size)
                 : sweep.all(product.a.data, product.b, region, output);
    product.a.data += size * next.a, product.b.data += size * next.b,
        output.to.data += size * next.c;
    if (output.from.data) output.from.data = output.to.data;
  }
}

}  // namespace gemmkit
