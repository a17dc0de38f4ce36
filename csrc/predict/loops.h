// The extents and trip counts of the loops that route/ runs for a Plan, for one product.
#pragma once

#include "plan/planner.h"
#include "predict/costs.h"
#include "predict/hardware.h"

namespace gemmkit::predict {

// The time of two activities that overlap: the longer, plus up to `exposed` of the shorter.
inline double overlap(double a, double b, double exposed) {
  const double longer = max(a, b), shorter = min(a, b);
  return longer > 0 ? longer + exposed * shorter * shorter / longer : 0;
}

inline double parts_of(Index size, Index part) { return double(ceil_div(size, part)); }

struct Loops {
  Loops(const Job& planned, const Plan& chosen, const Hardware& target, const Costs& known)
      : job(planned), plan(chosen), hardware(target), costs(known) {}

  const Job& job;
  const Plan& plan;
  const Hardware& hardware;
  const Costs& costs;
  const Schedule& s = plan.schedule;
  const FamilyKernels& kernels = *job.kernels;
  const TileSet& tiles = job.tiles(s);
  const bool dots = plan.arithmetic.form == Form::dot, direct = runs_direct(job, plan);

  const double m = double(job.m), n = double(job.n), k = double(job.k);
  const double products = double(job.products), lanes = kernels.lanes;
  const double workers = min(s.workers, hardware.cores);

  // Bytes of an element as it is stored, as the kernel reads it, and of a sum.
  const double a_size = stored_size(job.a, job.packed_a), b_size = stored_size(job.b, job.packed_b);
  const double c_size = double(size_of(job.c.type));
  const double lhs_size = double(size_of(kernels.lhs)), rhs_size = tiles.bits / 8.0;
  const double sum_size = double(size_of(kernels.accumulator));

  // A task is rows x cols, and each of its blocks of B is depth x width.
  const double row_tasks = double(s.row_tasks), col_tasks = double(s.col_tasks);
  const double rows = m / row_tasks, cols = n / col_tasks;
  const double depth = double(min(s.depth_step, job.k));
  const double width = direct ? cols : min(double(s.nc), cols);
  const double tile_rows = s.tile_rows, tile_cols = double(min<Index>(s.tile_cols, job.n));
  const double row_tiles = parts_of(job.m, s.tile_rows), col_tiles = parts_of(job.n, s.tile_cols);
  const double col_blocks = direct ? col_tasks : col_tasks * parts_of(s.task_cols, s.nc);
  const double chunks = parts_of(job.k, plan.arithmetic.kc);
  const double depth_blocks = count_depth_blocks();
  const double passes = max(chunks, depth_blocks);  // Calls of a kernel on each tile.
  const double steps = parts_of(job.k, kernels.group), vectors = parts_of(job.n, kernels.lanes);
  // The part of the tiles that is computed.
  const double computed = s.symmetric ? min(1.0, 0.5 + (tile_cols + tile_rows) / (2 * n)) : 1;

 private:
  static double stored_size(const Matrix& matrix, const Packed* packed) {
    return packed && packed->bits ? packed->bits / 8.0 + 4 / double(packed->group)
                                  : double(size_of(matrix.type));
  }

  double count_depth_blocks() const {
    const Index kc = plan.arithmetic.kc;
    if (!keeps_partial_sums(plan)) return s.split_k_slots ? chunks : parts_of(job.k, s.depth_step);
    return double(job.k / kc) * parts_of(kc, s.depth_step) + parts_of(job.k % kc, s.depth_step);
  }
};

}  // namespace gemmkit::predict
