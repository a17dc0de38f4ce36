// The time model. estimate.cpp adds up the cycles of a Plan's instructions (instructions.cpp) and
// of its memory traffic (traffic.cpp), and shares them out among the workers.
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

// The extents and trip counts of the loops that route/ runs for a Plan, for one product.
struct Loops {
  Loops(const Job& planned, const Plan& chosen, const Hardware& target, const Costs& known)
      : job(planned), plan(chosen), hardware(target), costs(known) {}

  const Job& job;
  const Plan& plan;
  const Hardware& hardware;
  const Costs& costs;
  const Schedule& s = plan.schedule;
  const FamilyKernels& kernels = *job.kernels;
  const TileSet& tiles =
      plan.arithmetic.quantizes_lhs ? *job.table->quantized[job.packed_b->bits == 4] : job.tiles(s);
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

// The sums alone, bound by the multiply-add units, the load ports, the latency of a chain, or the
// cycles that L2 takes to deliver each operand.
double summing_cycles(const Loops& loops, double lhs_from_l2, double rhs_from_l2);

// All of one inner product that runs side by side with others of its stack.
double pair_cycles(const Loops& loops);

// Starting and ending tiles, and the epilogue.
double output_cycles(const Loops& loops);

// The loops around the kernels.
double driver_cycles(const Loops& loops);

double lhs_packing_cycles(const Loops& loops);
double rhs_packing_cycles(const Loops& loops);

struct Transfer {
  double near = 0;          // From L2 into L1.
  double far = 0;           // From L3 or memory.
  double memory_bytes = 0;  // These take their part of what all cores share.
};

struct Traffic {
  Transfer lhs, rhs, output;  // While the kernels run.
  Transfer packing_lhs, packing_rhs;
};

Traffic traffic_of(const Loops& loops);

// Of one call among many like it, so with whatever fits a cache still there. The Job has adopted
// the Plan.
double estimate_seconds(const Job& job, const Plan& plan, const Hardware& hardware,
                        const Costs& costs = {});

}  // namespace gemmkit::predict
