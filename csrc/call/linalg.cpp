#include "call/linalg.h"

#include <memory>
#include <new>

namespace gemmkit::runtime {
namespace {

// Unlike a thread's scratch, this is given back when the call ends: it may be as large as a matrix.
// The heap can hand the next call the same pages, where a Buffer would have new ones cleared.
class FactorCopies final : public Scratch {
 public:
  Byte* reserve(Index bytes) override {
    if (bytes > size_) {
      heap_.reset();
      pages_ = bytes > largest_on_heap ? Buffer(bytes) : Buffer();
      if (bytes <= largest_on_heap) heap_.reset(new (std::nothrow) Byte[bytes + cache_line]);
      size_ = heap_ || pages_.data() ? bytes : 0;
    }
    if (!heap_) return pages_.data();
    return heap_.get() + -reinterpret_cast<uintptr_t>(heap_.get()) % cache_line;
  }

 private:
  // Larger blocks glibc maps afresh anyway, and without huge pages.
  static constexpr Index largest_on_heap = 30 << 20;

  std::unique_ptr<Byte[]> heap_;
  Buffer pages_;
  Index size_ = 0;
};

// Whether each worker takes whole matrices. The thread count has no say, since these products
// bypass the tuning table, which may choose other bits.
bool runs_side_by_side(const LinalgProblem& problem) {
  constexpr double work_to_share = 1 << 22, longest_queue = 64;
  const double count = double(problem.count());
  return count > 1 && work_per_matrix(problem) <= work_to_share * min(count, longest_queue);
}

LinalgOutcome run_side_by_side(const LinalgProblem& problem, const CompositeHost& host) {
  struct WorkerMemory {
    FactorCopies copies, triangles, products;
    LinalgOutcome outcome;
  };
  const Index count = problem.count();
  const double work = double(count) * work_per_matrix(problem);
  const int workers = int(min<Index>(useful_workers(host.settings, work), count));
  const std::unique_ptr<WorkerMemory[]> memories(new (std::nothrow) WorkerMemory[workers]);
  if (!memories) return {Status::out_of_memory};
  Settings settings = host.settings;
  settings.threads = 1;
  const Index tasks = min<Index>(count, workers > 1 ? 8 * workers : 1);
  for_each_task(host.executor, workers, tasks, [&](Index task, int worker) {
    WorkerMemory& own = memories[worker];
    LoneWorker alone(&host.executor, worker);
    const auto product = [&](const Problem& p) {
      return multiply(p, host.machine, settings, own.products, alone);
    };
    const CompositeHost own_host{host.machine, settings, alone, own.triangles, product};
    own.outcome.add(
        run_by_recursion(problem, part_of(count, 1, tasks, task), own_host, own.copies));
  });
  LinalgOutcome outcome;
  for (int worker = 0; worker < workers; ++worker) outcome.add(memories[worker].outcome);
  return outcome;
}

}  // namespace

LinalgOutcome run_linalg(Call& call, const LinalgProblem& problem) {
  LinalgOutcome outcome;
  outcome.status = call.compose([&](const CompositeHost& host) {
    FactorCopies copies;
    if (takes_lanes(problem, host.settings.strict))
      outcome = run_in_lanes(problem, host);
    else if (runs_side_by_side(problem))
      outcome = run_side_by_side(problem, host);
    else
      outcome = run_by_recursion(problem, {0, problem.count()}, host, copies);
    return outcome.status;
  });
  return outcome;
}

}  // namespace gemmkit::runtime
