// Shares a stack of small matrices out among the workers, a vector's worth at a time.
#include "linalg/stack_walk.h"

namespace gemmkit {
namespace {

// Beyond these sides a group outgrows the caches. Both are part of strict mode's definition.
constexpr Index largest_factored_side = 32, largest_spectral_side = 64;

// So that Ctrl-C is seen, and a slow worker's share is taken over, within a millisecond.
constexpr double max_task_work = 1 << 24;

// Every ISA gives the same bits, so one or two matrices take the baseline's short vectors. Those
// need a fraction of the cache, and divide sooner.
const LinalgKernels& kernels_for(const LinalgProblem& problem, const CompositeHost& host) {
  const LinalgKernels& baseline = linalg_kernels(backends[0], problem.is_complex());
  if (problem.count() <= baseline.lanes) return baseline;
  return linalg_kernels(*host.machine.backend, problem.is_complex());
}

// Gives the lanes the next of the matrices that are `left`.
void fill_lanes(LaneGroup& group, int lanes, Index left, LinalgStackWalk& walk) {
  if (min(left, walk.run()) < lanes) {
    for (int lane = 0; lane < lanes; ++lane) {
      for (int place = 0; place < operand::count; ++place)
        group.operands[place].data[lane] = walk.data(place);
      if (lane + 1 < left) walk.advance();
    }
    return;
  }
  for (int place = 0; place < operand::count; ++place) {
    Byte* const first = walk.data(place);
    const Index stride = walk.stride(place);
    for (int lane = 0; first && lane < lanes; ++lane)
      group.operands[place].data[lane] = first + lane * stride;
  }
  walk.advance(lanes);
}

bool run_groups(const LinalgProblem& problem, const LinalgKernels& kernels, Span matrices,
                Byte* scratch) {
  LaneGroup group;
  group.shape = problem.shape;
  group.scratch = scratch;
  for (int place = 0; place < operand::count; ++place) {
    const Matrix& matrix = problem.operands[place];
    group.operands[place].row_stride = matrix.row_stride;
    group.operands[place].col_stride = matrix.col_stride;
    group.operands[place].type = matrix.type;
  }
  LinalgStackWalk walk(problem, matrices.begin);
  bool has_succeeded = true;
  for (Index first = matrices.begin; first < matrices.end; first += kernels.lanes) {
    fill_lanes(group, kernels.lanes, matrices.end - first, walk);
    has_succeeded &= kernels.run_group(group);
  }
  return has_succeeded;
}

}  // namespace

bool fits_lanes(const LinalgShape& shape) {
  if (is_spectral(shape.operation))
    return saturating_product(shape.long_side(), shape.other_side()) <=
           largest_spectral_side * largest_spectral_side;
  constexpr Index side = largest_factored_side;
  if (shape.m == shape.n) return max(shape.n, shape.width) <= side;
  // Only QR is left. Its mode has no say, so that R has the same bits in all.
  return shape.long_side() <= 4 * side && shape.m * shape.n <= side * side;
}

// A lone matrix leaves the other lanes idle, so vectors down its columns soon overtake it.
bool takes_lanes(const LinalgProblem& problem, bool strict) {
  constexpr Index largest_lone_side = 16;
  const LinalgShape& shape = problem.shape;
  return fits_lanes(shape) && (strict || is_spectral(shape.operation) || problem.count() > 1 ||
                               shape.m * shape.n <= largest_lone_side * largest_lone_side);
}

double work_per_matrix(const LinalgProblem& problem) {
  const LinalgShape& shape = problem.shape;
  const double elements = double(shape.long_side()) * double(shape.other_side());
  const double steps = double(min(shape.m, shape.n));
  // A step of a lane moves an element through the cache, and an iteration waits for square roots.
  const double per_element = is_spectral(shape.operation) ? 16 * steps + 300
                             : fits_lanes(shape)          ? 2 * steps + 20
                                                          : steps + 100;
  return elements * per_element * (problem.is_complex() ? 3 : 1);
}

LinalgOutcome run_in_lanes(const LinalgProblem& problem, const CompositeHost& host) {
  const LinalgKernels& kernels = kernels_for(problem, host);
  const Index count = problem.count(), groups = ceil_div(count, kernels.lanes);
  const double work = double(count) * work_per_matrix(problem);
  const int workers = int(min<Index>(useful_workers(host.settings, work), groups));
  const double wanted_tasks = max(work / max_task_work, workers > 1 ? 8.0 * workers : 1.0);
  const Index tasks = Index(min(wanted_tasks, double(groups)));

  // A page between two workers' areas keeps one's prefetcher out of the other's.
  const Index element_bytes = size_of(problem.is_complex() ? DType::c128 : DType::f64);
  const Index area =
      round_up(lane_scratch_elements(problem.shape) * kernels.lanes * element_bytes, 4096) + 4096;
  Byte* const scratch = host.scratch.reserve(workers * area);
  if (!scratch) return {Status::out_of_memory};
  bool has_failed = false;
  for_each_task(host.executor, workers, tasks, [&](Index task, int worker) {
    const Span matrices = part_of(count, kernels.lanes, tasks, task);
    if (!run_groups(problem, kernels, matrices, scratch + worker * area))
      __atomic_store_n(&has_failed, true, __ATOMIC_RELAXED);
  });
  return {Status::ok, has_failed};
}

}  // namespace gemmkit
