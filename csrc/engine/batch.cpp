#include "engine/engine.h"
#include "route/routes.h"

namespace gemmkit {

Batch::Batch(const Problem* problems, Index count, const Settings& settings)
    : problems_(problems), count_(count), threads_(settings.threads) {
  for (Index i = 0; i < count; ++i) work_ += work_of(i);
  workers_ = useful_workers(settings, work_);
  large_work_ = max(work_ / (4 * workers_), double(settings.knobs.parallel_threshold));
}

double Batch::work_of(Index product) const {
  constexpr double store_work = 8, call_work = 2000;
  const Problem& p = problems_[product];
  double work = double(p.m) * double(p.n) * (double(p.k) + store_work) + call_work;
  for (int axis = 0; axis < p.stack_rank; ++axis) work *= double(p.stack[axis].size);
  return work;
}

Status Batch::execute(const Plan* plans, const Machine& machine, Scratch& scratch,
                      Executor& executor) const {
  // Everything that can fail comes before the first write.
  Index each = 0, largest = 0, frugal = 0;
  for (Index i = 0; i < count_; ++i) {
    Index& bytes = is_large(i) ? largest : each;
    bytes = max(bytes, plans[i].scratch_bytes());
    frugal = max(frugal, plans[i].worker_offset(0) + plans[i].scratch.worker_bytes);
  }
  if (each > 0 && workers_ > 1) each += worker_gap;
  const Index bytes = max(largest, workers_ * each);
  Byte* memory = bytes > 0 ? scratch.reserve(bytes) : nullptr;
  const bool is_short = bytes > 0 && !memory;
  if (is_short && !(memory = scratch.reserve(frugal))) return Status::out_of_memory;

  LoneWorker caller(&executor, 0, memory);
  for (Index i = 0; i < count_; ++i)
    if (is_large(i) && !executor.wants_stop(0))
      gemmkit::execute(problems_[i], plans[i], machine, caller, is_short ? caller : executor);
  const Index tasks = min<Index>(count_, 64 * workers_);
  if (tasks == 0) return Status::ok;
  for_each_task(is_short ? caller : executor, workers_, tasks, [&](Index task, int worker) {
    LoneWorker alone(&executor, worker, memory + worker * each);
    CancelPoller poller(alone);
    const Span some = part_of(count_, 1, tasks, task);
    for (Index i = some.begin; i < some.end; ++i)
      if (!is_large(i) && !poller.stops_before(Index(min(work_of(i), 1e18))))
        gemmkit::execute(problems_[i], plans[i], machine, alone, alone);
  });
  return Status::ok;
}

}  // namespace gemmkit
