#include "plan/workers.h"

#include "plan/tasks.h"

namespace gemmkit {
namespace {

constexpr double never = __builtin_inf();

// How many times the product holds what the knobs ask for a worker.
double shares_of(const PlanInputs& in, const Plan& whole) {
  const double bytes = double(in.job.products) * operand_bytes(in.job);
  const double least_bytes = double(max<Index>(in.knobs.gemv_parallel_bytes, 1));
  const double by_bytes = bytes >= least_bytes ? 2 * bytes / least_bytes : 0;
  if (whole.route == Route::gemv && in.knobs.parallel_threshold > 0) return by_bytes;
  return max(by_bytes, shares_of_work(in.knobs, in.model.work_of(whole.seconds)));
}

// Groups of workers then lie each under one cache.
Index whole_groups(const Cores& cores, Index workers) {
  const bool has_equal_groups = cores.per_group > 0 && cores.count % cores.per_group == 0;
  return has_equal_groups && workers > cores.per_group ? round_down(workers, cores.per_group)
                                                       : workers;
}

class WorkerSearch {
 public:
  WorkerSearch(const Strategy& strategy, const PlanInputs& in, Plan& plan)
      : strategy_(strategy), in_(in), whole_(plan), best_(plan) {}

  void take(Index workers) {
    best_.seconds = never;
    insists_ = true;
    try_cuts(clamp<Index>(workers, 1, max_threads));
  }

  // Tries all threads, half of them, a quarter and so on. So more threads are never slower.
  void choose(Index threads, double shares) {
    const Cores& cores = in_.model.cores;
    const bool must_be_cut = least_tasks(whole_) > 1;
    if (must_be_cut) best_.seconds = never;
    bool has_tried_fast_cores = cores.slow == 0;
    for (Index workers = threads; workers > 1; workers = ceil_div(workers, 2)) {
      if (!pays_for(workers, shares)) continue;
      if (const Index fast = cores.count - cores.slow; !has_tried_fast_cores && fast < workers)
        try_cuts(fast);
      has_tried_fast_cores = true;
      if (try_cuts(whole_groups(cores, workers)) > 1.25 * best_.seconds) break;
    }
    // A lone worker may still gain by alternating.
    const double bytes = double(in_.job.products) * operand_bytes(in_.job);
    if (best_.schedule.workers == 1 && (must_be_cut || gains_by_alternating(in_, bytes, 1)))
      try_cuts(1);
  }

 private:
  // Returns the time of the cheapest cut for so many workers.
  double try_cuts(Index workers) {
    double cheapest = never;
    strategy_.cut(in_, whole_, static_cast<int>(workers), [&](Plan& cut) {
      cut.schedule.is_brief = cut.schedule.workers > 1 && is_brief(in_, whole_);
      cut.seconds = strategy_.seconds(in_.job, cut, in_.model);
      const int gain = insists_ ? (cut.schedule.workers > 1) - (best_.schedule.workers > 1) : 0;
      if (gain > 0 || (gain == 0 && cut.seconds < best_.seconds)) best_ = cut;
      if (cut.seconds >= cheapest) return false;
      cheapest = cut.seconds;
      return true;
    });
    return cheapest;
  }

  const Strategy& strategy_;
  const PlanInputs& in_;
  const Plan whole_;
  Plan& best_;
  bool insists_ = false;  // On several workers, if any cut has them.
};

}  // namespace

void share_out(const Strategy& strategy, const PlanInputs& in, int threads, Plan& plan) {
  WorkerSearch search(strategy, in, plan);
  if (in.forced.workers != PlanOverrides::unset) return search.take(in.forced.workers);
  const double shares = threads > 1 ? shares_of(in, plan) : 0;
  if (in.knobs.parallel_threshold == 0) return search.take(Index(min(shares, double(threads))));
  // A worker beyond the CPUs only makes the tasks smaller, so it needs a hundred shares of sums.
  const Index cpus = in.model.caches.cpus ? in.model.caches.cpus : threads;
  const double sums = double(in.job.products) * work_of_sums(in.job);
  const Index spare = Index(min(shares_of_work(in.knobs, sums) / 100, double(threads - cpus)));
  if (spare > 0) return search.take(cpus + spare);
  search.choose(min<Index>(threads, cpus), shares);
}

}  // namespace gemmkit
