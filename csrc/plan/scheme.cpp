#include "plan/scheme.h"

#include "plan/blocks.h"
#include "plan/tasks.h"
#include "problem/unit_layout.h"

namespace gemmkit {
namespace {

// The least side for each scheme, over the bytes of sums that the tiles update in a cycle.
constexpr double strassen_side = 30, three_products_side = 3;

const FamilyKernels& real_kernels_of(const Job& job) {
  if (job.kernels->parts == 1) return *job.kernels;
  return *job.table->families[int(job.family == Family::c64 ? Family::f32 : Family::f64)];
}

}  // namespace

SchemeLayout::SchemeLayout(const Job& job, const Plan& plan) : real(real_kernels_of(job)) {
  const Index parts = Index{1} << plan.arithmetic.strassen_levels;
  const Index size = size_of(real.accumulator), own_size = size_of(job.kernels->accumulator);
  m = ceil_div(job.m, parts);
  n = ceil_div(job.n, parts);
  k = ceil_div(job.k, parts);
  tile_rows = real.tiles.rows[real.tiles.vectors];
  tile_cols = real.tiles.vectors * real.lanes;
  lhs_row = odd_lines(plan.scheme.kc * size);
  rhs_panel = odd_lines(plan.scheme.kc * tile_cols * size);
  rhs = plan.scheme.mc * lhs_row;
  shared_bytes = rhs + ceil_div(plan.scheme.nc, tile_cols) * rhs_panel;
  band = max_terms * scheme_piece * own_size;
  worker_bytes = band + scheme_band * odd_lines(scheme_piece * size);
  // The magnitudes are looked at first, in the same memory.
  peaks = scheme_piece * own_size;
  if (!real.is_exact)
    worker_bytes =
        max(worker_bytes, peaks + round_up(max(max(job.m, job.n), job.k), scheme_piece) * own_size);
}

void choose_scheme(const PlanInputs& in, Plan& plan) {
  const Job& job = in.job;
  const FamilyKernels& kernels = *job.kernels;
  const bool is_allowed = kernels.is_exact || (in.knobs.fast_math && !plan.arithmetic.strict);
  if (!is_allowed || plan.route != Route::blocked || kernels.group > 1 || job.epilogue ||
      job.packed_a || job.packed_b || job.is_scattered() || !job.has_plain_output() ||
      job.computed_part(plan.schedule) != Triangle::all || !in.forced.is_about_workers_alone())
    return;
  // A matrix unit saves more. Whether it is used depends on the workers, and the bits must not.
  if (UnitTile::exists_for(job)) return;
  // The passes over memory grow with the areas of the three matrices, and the saving with the
  // volume. So what counts is the harmonic mean of the sides, against the speed of the tiles. Some
  // CPUs multiply integers within a cycle.
  const FamilyKernels& real = real_kernels_of(job);
  const double side = 3 / (1 / double(job.m) + 1 / double(job.n) + 1 / double(job.k));
  const double bytes_per_cycle =
      in.model.vector_bytes * in.model.fma_per_cycle / min(2 * real.cycles, 2.0);
  const double relative = side / bytes_per_cycle;
  Arithmetic& a = plan.arithmetic;
  a.three_products = kernels.parts == 2 && relative >= three_products_side;
  // Three products have errors enough with one level, and twice the bytes to sum.
  const double least = strassen_side * kernels.parts;
  a.strassen_levels = (relative >= least) + (relative >= 3 * least && kernels.parts == 1);
  if (!a.has_scheme()) return;
  plan.schedule.groups = groups_of(in, plan.schedule.workers);
  plan.seconds *= share_left_by_scheme(a);

  // Both sums are packed into L3 by all workers, so that memory is read in long runs.
  const Index parts = Index{1} << a.strassen_levels, size = size_of(real.accumulator);
  const Index width = real.tiles.vectors * real.lanes;
  // Deeper chunks pass over C less often, but only one saving leaves room for their larger errors.
  const Index deepening = a.strassen_levels + a.three_products == 1 ? 2 : 1;
  SchemeBlocks& blocks = plan.scheme;
  blocks.kc = balanced(ceil_div(job.k, parts), deepening * best_depth(in.model.caches, real));
  const Index block_row = blocks.kc * size;
  const Index lines = in.model.caches.l3 / 4 / block_row;
  blocks.mc = balanced(ceil_div(job.m, parts), lines);
  blocks.nc = balanced(ceil_div(job.n, parts), lines);
  blocks.task_cols = max(round_down(rhs_block_bytes(in.model.caches) / block_row, width), width);
  const SchemeLayout layout(job, plan);
  plan.scratch.shared_bytes = max(plan.scratch.shared_bytes, layout.shared_bytes);
  plan.scratch.worker_bytes = max(plan.scratch.worker_bytes, layout.worker_bytes);
}

}  // namespace gemmkit
