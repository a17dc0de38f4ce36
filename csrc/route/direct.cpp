// Small products, straight on the operands: no packing, no blocking and no scratch.
#include "route/routes.h"
#include "route/sweep.h"

namespace gemmkit {
namespace {

// Brings the products that lie `memory_latency_bytes` ahead in a stack.
class StackPrefetcher {
 public:
  // The tiles spread the prefetches over the `steps` that one product takes.
  StackPrefetcher(const Job& job, Index steps)
      : strides_{job.inner.a, job.inner.b, job.inner.c},
        ahead_(ceil_div(memory_latency_bytes, Index(operand_bytes(job)))) {
    lookahead.pace = ceil_div(max(max(strides_[0], strides_[1]), strides_[2]), steps);
  }

  void aim_beyond(const Subproblem& product) {
    const Byte* const operands[] = {product.a.data, product.b.data, product.output.to.data};
    for (int x = 0; x < 3; ++x) firsts_[x] = operands[x] + ahead_ * strides_[x];
    lookahead.a = firsts_[0];
    lookahead.to_b = firsts_[1] - firsts_[0];
    lookahead.to_c = firsts_[2] - firsts_[0];
  }

  // For the kernels that follow no Lookahead. A long burst would only stall them.
  void fetch_at_once(Index count) const {
    for (int x = 0; x < 3 && ahead_ > 1; ++x) prefetch_bytes(firsts_[x], count * strides_[x]);
  }

  Lookahead lookahead;

 private:
  const Index strides_[3], ahead_;
  const Byte* firsts_[3];
};

// Calling a kernel takes as long as a tiny tile's sums, so each call takes its tiles of a group of
// products. If one call does all of a product, memory is still read in order. Otherwise the group
// has to stay in L1, where a stack that is prefetched leaves less room.
Index products_per_call(const Job& job, const Schedule& s, bool takes_one_call) {
  constexpr Index group_bytes = 24 << 10;
  const Index bytes = s.prefetch_lhs ? memory_latency_bytes : group_bytes;
  return max<Index>(1, (takes_one_call ? 4 * bytes : bytes) / Index(operand_bytes(job)));
}

}  // namespace

bool is_cached(const Job& job, Executor& executor) {
  // From the caller's own share, and far from where a loop over the stack begins or ends.
  const StackAxis& next = job.inner;
  const Index first = next.size / 8;
  return executor.finds_cached(
      {{job.a.data + first * next.a, next.a}, {job.b.data + first * next.b, next.b}},
      next.size / 4 + 1);
}

void run_direct(const Job& job, const Plan& plan, const StackAxis& at, Index count,
                const Region& region) {
  const Schedule& s = plan.schedule;
  GEMMKIT_ASSERT(job.computed_part(s) == Triangle::all && !job.epilogue);
  Subproblem product(job, at);
  Output& output = product.output;
  const TileSet& tiles = job.tiles(s);
  Sweep sweep(job, *job.kernels, tiles, s.tile_cols);
  sweep.read_in_place(job);
  if (s.fixed_size) sweep.fixed = job.kernels->fixed[job.k][job.n == 1];
  const StackAxis& next = job.inner;
  const bool has_groups = count > 1 && !output.finish && s.row_tasks * s.col_tasks == 1;
  if (has_groups && s.fixed_size && job.m == job.k)
    return sweep.through_stack(sweep.fixed, product.a.data, product.b.data, 0, 0, job.n,
                               {count, next.a, next.b, next.c}, output);

  if (job.products == 1) return sweep.all(product.a.data, product.b, region, output);

  const Index tile_cols = min<Index>(job.n, s.tile_cols);
  const Index down = ceil_div(job.m, tiles.tallest(count_of(tile_cols, job.kernels->lanes)));
  const bool takes_one_call = job.n == tile_cols && job.m % down == 0;
  const Index together =
      has_groups && !s.fixed_size ? products_per_call(job, s, takes_one_call) : 1;
  StackPrefetcher prefetcher(job, job.k * down * ceil_div(job.n, tile_cols));
  if (s.prefetch_lhs && tiles.has_plain_runs() && !output.finish && !s.fixed_size)
    sweep.run.lookahead = &prefetcher.lookahead;
  sweep.run.a_repeat = next.a;
  sweep.run.b_repeat = next.b;
  sweep.run.c_repeat = next.c;
  for (Index left = count, size; left > 0; left -= size) {
    size = min(together, left);
    prefetcher.aim_beyond(product);
    if (s.prefetch_lhs && !sweep.run.lookahead) prefetcher.fetch_at_once(size);
    sweep.run.repeats = size - 1;
    sweep.all(product.a.data, product.b, region, output);
    product.a.data += size * next.a;
    product.b.data += size * next.b;
    output.to.data += size * next.c;
    if (output.from.data) output.from.data = output.to.data;
  }
}

}  // namespace gemmkit
