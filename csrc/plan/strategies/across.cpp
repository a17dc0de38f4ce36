// Each lane has a product of the stack, or a chunk of a sum whose order is fixed: route/across.cpp.
// It suits products too small to fill a vector.
#include "plan/tasks.h"

namespace gemmkit {
namespace {

bool takes_chunks(const Job& job) { return job.inner.size < job.kernels->lanes; }

// Of bringing one element of an operand into its lane. The lanes are `stride` bytes apart.
double moving_cycles(const Loops& l, const Matrix& x, Index stride, double elements) {
  const Constants& c = l.c;
  if (stride == size_of(x.type)) return x.type == l.kernels.accumulator ? 0 : c.copy / l.lanes;
  const bool transposes = size_of(x.type) > 1 && x.type != DType::c128 &&
                          (x.has_contiguous_rows() || x.has_contiguous_cols());
  const double gathering = l.gathering_cycles(x.type);
  return transposes ? min(gathering, c.transpose / min(elements, l.lanes)) : gathering;
}

class Across final : public Strategy {
 public:
  Prospect prospect(const PlanInputs& in, const Plan& plan) const override {
    const Job& job = in.job;
    if (max(job.m, job.n) > max_across_side || !job.kernels->runs_across || job.transposed ||
        job.epilogue || job.packed_a || job.packed_b || job.is_scattered() ||
        job.c_part != Triangle::all || plan.schedule.symmetric ||
        !in.forced.is_about_workers_alone())
      return Prospect::impossible;
    const bool has_chunks =
        has_fixed_order(job, plan) && 2 * job.k >= job.kernels->lanes * strict_kc;
    return !takes_chunks(job) || has_chunks ? Prospect::likely : Prospect::impossible;
  }

  bool arrange(const PlanInputs& in, Plan& plan) const override {
    const Job& job = in.job;
    Schedule& s = plan.schedule;
    s.across = true;
    s.depth_step = plan.arithmetic.kc;
    s.mc = s.tile_rows = static_cast<int>(job.m);
    s.nc = s.task_cols = s.tile_cols = static_cast<int>(job.n);
    if (takes_chunks(job)) s.split_k_slots = slots_for_chunks(in, plan, 1);
    return true;
  }

  bool counts(const Plan& plan) const override { return plan.schedule.across; }

  void count(const Loops& l, Work& work) const override {
    const Job& job = l.job;
    const Constants& c = l.c;
    const StackAxis chunks{0, strict_kc * job.a.col_stride, strict_kc * job.b.row_stride};
    const StackAxis& next = l.s.split_k_slots ? chunks : job.inner;
    const double elements = l.m * l.n;
    const double moving = l.m * l.k * moving_cycles(l, job.a, next.a, l.m * l.k) +
                          l.k * l.n * moving_cycles(l, job.b, next.b, l.k * l.n);
    work.packing_cycles += moving;
    // The kernel sums one vector at a time, over all of a copy, or a few steps in place.
    const double chain = l.kernels.is_exact || moving == 0 ? 0 : l.depth;
    work.run({elements * l.k / l.lanes, l.multiply_adds(), 2, 0, c.rolled_step, chain});
    const double storing = next.c == size_of(job.c.type) ? c.finish_vector / l.lanes : c.scatter;
    work.bookkeeping_cycles += elements * l.chunks * (storing + c.launch / 4 / l.lanes);
    // The products lie side by side, so there are no gaps to read.
    work.read({l.home, operand_bytes(job), 0, 0});
  }

  // Each task has whole products or whole chunks, many vectors of them.
  void cut(const PlanInputs& in, const Plan& whole, int workers, Offer offer) const override {
    const Job& job = in.job;
    const int lanes = job.kernels->lanes;
    const Index wanted = most_tasks(in, whole, workers);
    Plan plan = whole;
    Schedule& s = plan.schedule;
    if (takes_chunks(job)) {
      s.split_k_slots = slots_for_chunks(in, plan, workers);
      plan.tasks = min(wanted, count_of(s.split_k_slots, lanes));
    } else {
      s.task_products = round_up(ceil_div(job.products, max(wanted, least_tasks(whole))), lanes);
      plan.tasks = ceil_div(job.products, s.task_products);
    }
    s.workers = static_cast<int>(min<Index>(workers, plan.tasks));
    offer(plan);
  }

  void lay_out_scratch(const Job& job, Plan& plan) const override {
    plan.scratch.worker_bytes = 4 * across_bytes;
    plan.scratch.shared_bytes = bytes_of_slots(job, plan.schedule);
  }
};

constexpr Across across_lanes;

}  // namespace

constinit const Strategy* const strategy::across = &across_lanes;

}  // namespace gemmkit
