// Small products, straight on the operands: no packing, no blocking and no scratch.
#include "route/routes.h"
#include "route/sweep.h"

namespace gemmkit {

void run_direct(const Job& job, const Plan& plan, const StackAxis& at, Index count,
                const Region& region) {
  const Schedule& s = plan.schedule;
  const TileSet& tiles = job.tiles(s);
  Product product(job, at);
  Output& output = product.output;
  Sweep sweep(job, *job.kernels, tiles, s.tile_cols);

  sweep.read_in_place(job);

  if (s.fixed_size) sweep.fixed = job.kernels->fixed_kernel(job.k, job.n);
  const bool is_one_call =
      s.fixed_size ? job.m == job.k : job.m <= s.tile_rows && job.n <= s.tile_cols;
  if (is_one_call && !output.finish && s.row_tasks * s.col_tasks == 1) {
    const Index vectors = count_of(job.n, job.kernels->lanes);
    const TileKernel kernel = s.fixed_size ? sweep.fixed : tiles.tiles[vectors][job.m];
    return sweep.through_stack(kernel, product.a.data, product.b.data, job.n,
                               {count, job.inner.a, job.inner.b, job.inner.c}, output);
  }

  for (Index i = 0; i < count; ++i) {
    output.to.data = job.c.data + at.c + i * job.inner.c;
    if (output.from.data) output.from.data = output.to.data;
    sweep.all(product.a.data + i * job.inner.a, moved(product.b, i * job.inner.b), region, output);
  }
}

}  // namespace gemmkit
