// The process's one pool of worker threads.
#pragma once

#include <atomic>

#include "core/host.h"

namespace gemmkit::runtime {

class Topology;

// Lets a caller give up a long product.
class Interrupt {
 public:
  using Poll = bool (*)(void* context);

  explicit Interrupt(Poll poll = nullptr, void* context = nullptr)
      : poll_(poll), context_(context) {}
  void poll_with(Poll poll, void* context) { poll_ = poll, context_ = context; }

  // Polls, unless the last poll or the first check was a moment ago. Once true, it stays true.
  // Only the caller's thread may check, but any may ask whether it is raised.
  bool check() { return raised() || (poll_ && check_clock()); }
  bool raised() const { return raised_.load(std::memory_order_relaxed); }
  void raise() { raised_.store(true, std::memory_order_relaxed); }

 private:
  bool check_clock();

  Poll poll_;
  void* context_;
  int64_t next_poll_ = 0;
  std::atomic<bool> raised_{false};
};

// What a Schedule says of its parallel regions.
struct RegionHints {
  bool is_brief = false;
  bool one_per_group = false;
};

// Executor::run. The caller is worker 0 and checks `interrupt` between its tasks and while it
// waits; once that is raised, tasks are skipped. The others work in the caller's floating-point
// mode and their exception flags become the caller's. A caller that finds the pool taken works
// alone. Brief work wakes no sleeper, unless more is likely to follow while it is awake.
void run_on_pool(int workers, Index tasks, Executor::Task task, const void* context,
                 Interrupt& interrupt, RegionHints hints = {});

// Threads that the pool has now. It ends them before a fork, if it is idle.
int pool_thread_count();

// For tests: the pool treats this as the number of CPUs, and so uses more workers at once.
void assume_cpus(int cpus);
// For tests: an idle pool seats its workers by this, until it is given null.
void assume_topology(const Topology* topology);

}  // namespace gemmkit::runtime
