// The extents and trip counts of the loops that route/ runs for a Plan, and the counts of work that
// several strategies share.
#pragma once

#include "core/knobs.h"
#include "plan/cost.h"
#include "plan/properties.h"

namespace gemmkit {

inline constexpr Index page_bytes = 4096;  // The hardware's prefetcher stops at the end of each.

inline double parts_of(Index size, Index part) {
  return double((uint64_t(size) + uint64_t(part) - 1) / uint64_t(part));
}

// All of it is of one product of the stack.
struct Loops {
  Loops(const Job& job, const Plan& plan, const CostModel& model);

  // The bytes that are fetched for each that is read, in runs of `length` that are `stride` apart.
  double overshoot(double length, Index stride) const {
    const double gap = double(magnitude(stride)) - length;
    return gap > 0 && length > 0 ? 1 + min(gap / length, c.overshoot / (length + c.overshoot)) : 1;
  }
  // The jumps at the start of a run that is read beside others, `stride` apart.
  double restart(Index stride) const {
    return c.restart * double(min(magnitude(stride), page_bytes)) * (1. / page_bytes);
  }
  // The cycles of loading from so many lines in turn, if they fall into one set of L1.
  double aliasing(double lines, Index stride) const {
    const double ways = double(model.caches.l1d / page_bytes);
    return stride % page_bytes == 0 && lines + 2 > ways ? min(lines, ways) * c.aliased_load : 0;
  }
  // The part of the visits that are jumps, if so many runs are read side by side.
  double lost_visits(double runs, double visit, Index stride) const {
    const double pages = runs * double(min(magnitude(stride), page_bytes)) * (1. / page_bytes);
    return visit < double(magnitude(stride)) ? pages / (pages + c.followed_pages) : 0;
  }
  // The room in L1 or L2 for each of many runs. If they lie a multiple of a large power of two
  // apart, the sets between them stay empty.
  static double room_for(double length, Index stride) {
    const Index distance = magnitude(stride);
    const double whole_lines = min(length + cache_line / 2, max(length, double(distance)));
    return max(whole_lines, double(min(distance & -distance, page_bytes)));
  }
  // Of copying one element by itself. A narrow one has to be widened too.
  double gathering_cycles(DType type) const { return c.gather * (size_of(type) < 4 ? 2 : 1); }
  // One step of one vector of C, in float32 multiply-adds.
  double multiply_adds() const;
  // The same for converting a vector of B as it is stored.
  double converting() const;

  // Of the first pass over A or B by each task.
  Levels lhs_source() const;
  Levels rhs_source() const;

  void count_lhs_packing(Work& work) const;
  void count_rhs_packing(Work& work) const;
  // Of `lines` x `length` elements in `pieces` along each line, so that lines become contiguous.
  double packing_cycles(const Matrix& source, double lines, double length, double pieces,
                        bool interleaves) const;
  // Of one vector of C on its way through kernel/finish.h.
  double finishing_cycles() const;
  // C is written `visit` bytes at a time from so many rows side by side.
  void count_output(double rows, double visit, Work& work) const;

  const Job& job;
  const Plan& plan;
  const CostModel& model;
  const Constants& c = model.constants;
  const Schedule& s = plan.schedule;
  const FamilyKernels& kernels = *job.kernels;

  const double m = double(job.m), n = double(job.n), k = double(job.k), lanes = kernels.lanes;
  const double vectors = double(count_of(job.n, kernels.lanes));
  const double steps = double(count_of(job.k, kernels.group));
  // The k in one lane of the dot and stream kernels. Only the tiles can take more in a step.
  const int lane_depth = min(kernels.group, 4);

  // The bytes that an element takes where it lies, gaps included; and as the kernels read it.
  const double a_size, b_size, c_size;
  const double lhs_size = double(size_of(kernels.lhs));
  const double rhs_size = s.pack_rhs ? double(size_of(kernels.rhs)) : b_size;
  const double sum_size = double(size_of(kernels.accumulator));

  // A task is rows x cols, and each of its blocks of B is depth x width.
  const double row_tasks = double(s.row_tasks), col_tasks = double(s.col_tasks);
  const double rows = double(s.mc), cols = double(s.task_cols);
  const double depth = double(min(s.depth_step, job.k)), width = double(min(s.nc, s.task_cols));
  const double tile_rows = s.tile_rows, tile_cols = double(min<Index>(s.tile_cols, job.n));
  const double row_tiles = parts_of(job.m, s.tile_rows), col_tiles = parts_of(job.n, s.tile_cols);
  const double col_blocks = col_tasks * parts_of(s.task_cols, s.nc);
  const double chunks = parts_of(job.k, plan.arithmetic.kc);
  const double depth_blocks = max(parts_of(job.k, s.depth_step), s.split_k_slots ? chunks : 1);
  const double visits = max(chunks, depth_blocks);  // Of the kernels to each tile.
  // The part of the tiles that is computed.
  const double computed =
      job.computed_part(s) == Triangle::all ? 1 : min(1.0, 0.5 + (tile_cols + tile_rows) / (2 * n));

  const double lhs_block = rows * depth * lhs_size, rhs_block = depth * width * rhs_size;
  const double task_bytes = (rows * a_size + cols * b_size) * k + rows * cols * c_size;
  const Levels home;  // Where a call finds its operands.
};

}  // namespace gemmkit
