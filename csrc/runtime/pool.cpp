// One call of `run_on_pool` is a parallel region. It goes through these steps.
//
// 1. The caller deals the tasks into one range per worker, opens the gate and sends the invitation.
// 2. Invited workers that are spinning come in at once. Each that comes in wakes its sleeping
//    children in a binary tree, so that nobody makes more than two system calls.
// 3. Each works through its own range from the front, then steals from the back of the others'.
// 4. Having found every range empty, the caller closes the gate and waits for those inside.
//    So it never waits for a worker that has not started.
// 5. The workers spin for a moment and sleep. If the program has a Rhythm, they wake up by
//    themselves in time for the next region.
#include "runtime/pool.h"

#include <atomic>
#include <mutex>
#include <new>

#include "core/knobs.h"
#include "runtime/float_env.h"
#include "runtime/os.h"
#include "runtime/region.h"
#include "runtime/rhythm.h"
#include "runtime/stall_budget.h"

namespace gemmkit::runtime {
namespace {

// Long enough to bridge the Python between two products; waking a sleeper takes 10 to 40 us.
constexpr Nanoseconds worker_spin = 300 * microsecond, worker_polite_after = 30 * microsecond;
// Workers that are unlikely to get a CPU at once are invited only after this much of a region.
constexpr Nanoseconds long_region = 2 * millisecond;
constexpr Nanoseconds longest_gap = 20 * millisecond;        // Between regions of one burst.
constexpr Nanoseconds resize_interval = 1000 * millisecond;  // Between tries that fell short.
constexpr Nanoseconds poll_interval = 100 * millisecond, never = INT64_MAX;

struct ParallelRegion {
  Executor::Task task = nullptr;
  const void* context = nullptr;
  int workers = 0, ranges = 0;
  FloatMode mode = ieee_mode;
  bool wakes_sleepers = true;
};

void run_alone(Index tasks, Executor::Task task, const void* context, Interrupt& interrupt) {
  if (interrupt.raised()) return;
  if (tasks == 1) return task(context, 0, 0);  // A tiny product skips the clock.
  for (Index index = 0; index < tasks && !interrupt.check(); ++index) task(context, index, 0);
}

constinit std::atomic<int> assumed_cpus{0};
constinit thread_local Interrupt* led_region = nullptr;  // Of the region that this thread leads.

class Pool {
 public:
  // False, with nothing done, if the pool is taken or has no thread.
  bool try_run(int workers, Index tasks, Executor::Task task, const void* context,
               Interrupt& interrupt, bool is_brief) {
    if (!try_take()) return false;
    const Nanoseconds start = now();
    if (workers > min(threads() + 1, cpus())) resize(workers, start);
    workers = min(workers, threads() + 1);
    if (workers == 1) {
      release();
      return false;
    }
    const int assumed = assumed_cpus.load(std::memory_order_relaxed);
    const int ranges = min(workers, assumed ? assumed : cpus());
    const bool expects_more = follow_rhythm(start - last_end_);
    lead({task, context, workers, ranges, float_mode(), !is_brief || expects_more}, tasks,
         interrupt, start);
    return true;
  }

  // Ends the threads, unless the pool is in use. The next region starts new ones.
  void try_stop() {
    if (!try_take()) return;
    stop_threads();
    release();
  }

  int threads() const { return threads_.load(std::memory_order_relaxed); }
  void abandon() { abandoned_ = true; }

 private:
  struct WorkerThread final : os::Thread {
    Pool* pool;
    uint64_t last_invitation;  // Before it started.
    void run() override { pool->serve(static_cast<int>(this - pool->workers_), last_invitation); }
  };

  bool try_take() { return !taken_.exchange(true, std::memory_order_acquire); }
  void release() {
    GEMMKIT_ASSERT(taken_.load());
    taken_.store(false, std::memory_order_release);
  }
  int cpus() const { return cpus_.load(std::memory_order_relaxed); }

  static constexpr int invited_bits = 16;
  static int invited_by(uint64_t invitation) { return invitation & ((1 << invited_bits) - 1); }

  // Whether workers that are woken now are likely to be awake for the next region.
  bool follow_rhythm(Nanoseconds pause) {
    if (pause < worker_spin) return true;
    rhythm_.note_pause(pause);
    const auto [from, until] = rhythm_.window();
    expected_from_.store(from, std::memory_order_relaxed);
    expected_until_.store(until, std::memory_order_relaxed);
    return until > 0;
  }

  // Ends the region also when the caller's thread is ended inside a poll, as Python does to a
  // daemon thread at exit: the workers are still reading its stack.
  struct Closer {
    Pool& pool;
    Interrupt& interrupt;
    bool is_closed = false, is_empty = false;
    ~Closer() { pool.end_region(*this); }
  };

  void lead(const ParallelRegion region, Index tasks, Interrupt& interrupt, Nanoseconds start) {
    GEMMKIT_ASSERT(taken_.load() && region.ranges <= region.workers &&
                   region.workers <= threads() + 1);
    for (int range = 0; range < region.ranges; ++range)
      ranges_[range].assign(ceil_div(tasks * range, region.ranges),
                            ceil_div(tasks * (range + 1), region.ranges));
    region_ = region;
    gate_.open();
    led_region = &interrupt;
    Closer closer{*this, interrupt};

    if (start - last_start_ > longest_gap) busy_since_ = start;
    last_start_ = start;
    // Only time lost during this burst counts, and not, say, while the process was stopped.
    if (displaced_.load(std::memory_order_relaxed))
      stalls_.note_displaced_worker(min(displaced_.exchange(0), start - busy_since_), start);
    int invited = stalls_.is_spent(start) ? 1 : region.ranges;
    if (invited > 1) invite(invited, region.wakes_sleepers ? min(invited, 3) : 0);
    const bool finished = work(region, 0, [&] {
      if (invited < region.workers && now() - start > long_region) {
        invited = region.workers;
        invite(invited, invited);  // Those already at work would not pass it down the tree.
      }
      return !interrupt.check();
    });
    if (!finished) return;
    closer.is_closed = true;
    if (!gate_.close()) {
      const Nanoseconds closed = now();
      while (!gate_.wait_until_empty(closed, poll_interval))
        if (interrupt.check()) return;
      const Nanoseconds end = now();
      // Less what uneven shares explain.
      stalls_.note_waiting_caller((end - closed) - (closed - start), end);
    }
    closer.is_empty = true;
  }

  void end_region(const Closer& closer) {
    led_region = nullptr;
    if (abandoned_) return;
    if (!closer.is_empty) {
      closer.interrupt.raise();
      for (int range = 0; range < region_.ranges; ++range) ranges_[range].assign(0, 0);
      if (!closer.is_closed) gate_.close();
      for (const Nanoseconds closed = now(); !gate_.wait_until_empty(closed, poll_interval);)
        continue;
    }
    if (flags_.load(std::memory_order_relaxed)) raise_float_flags(flags_.exchange(0));
    last_end_ = now();
    release();
  }

  // Runs tasks until none is left (true) or `proceed` says no after one (false).
  template <class Proceed>
  bool work(const ParallelRegion& region, int worker, Proceed proceed) {
    int range = worker % region.ranges;
    for (int visited = 0; visited < region.ranges; ++visited) {
      for (Index task; (task = ranges_[range].take(range == worker)) != TaskRange::none;) {
        region.task(region.context, task, worker);
        if (!proceed()) return false;
      }
      if (++range == region.ranges) range = 0;
    }
    return true;
  }

  void invite(int workers, int wake_below) {
    callers_cpu_.store(os::current_cpu(), std::memory_order_relaxed);
    // This store and the sleeper's are sequentially consistent, so that one sees the other.
    invitation_.store(++invitations_ << invited_bits | workers);
    wake(1, wake_below);
  }

  void wake(int first, int end) {
    for (int worker = first; worker < end; ++worker)
      if (asleep_[worker].load() && asleep_[worker].exchange(0)) os::wake(asleep_[worker]);
  }

  // Starts missing threads. If the process has gained CPUs, it replaces the others, which are still
  // confined to the old ones.
  void resize(int workers, Nanoseconds time) {
    const bool lacks_threads = workers > threads() + 1;
    if (time < (lacks_threads ? retry_threads_at_ : recount_cpus_at_)) return;
    const int allowed = os::allowed_cpus();
    if (allowed > cpus()) stop_threads();
    cpus_.store(allowed, std::memory_order_relaxed);
    recount_cpus_at_ = time + resize_interval;
    for (int worker = threads() + 1; worker < workers; ++worker, ++threads_) {
      workers_[worker].pool = this;
      workers_[worker].last_invitation = invitation_.load();
      if (workers_[worker].start(worker)) continue;
      retry_threads_at_ = time + resize_interval;
      return;
    }
  }

  void stop_threads() {
    GEMMKIT_ASSERT(taken_.load() && !stopping_.load());
    stopping_.store(true);
    invite(threads() + 1, threads() + 1);
    for (; threads() > 0; --threads_) workers_[threads()].join();
    stopping_.store(false);
  }

  // The life of a worker.
  void serve(int worker, uint64_t seen) {
    for (Nanoseconds last_needed = now();;) {
      seen = await_invitation(worker, seen, last_needed);
      if (stopping_.load()) return;
      if (worker >= invited_by(seen)) continue;
      if (worker < cpus()) avoid_caller();
      help(worker);
      // A worker beyond the CPUs would spin at the expense of one that has work.
      if (worker < cpus()) last_needed = now();
    }
  }

  // The system often wakes a worker on its caller's CPU, and takes many milliseconds to notice
  // that another is idle.
  void avoid_caller() {
    const int cpu = callers_cpu_.load(std::memory_order_relaxed);
    if (cpu >= 0 && cpu == os::current_cpu()) os::leave_cpu(cpu);
  }

  uint64_t await_invitation(int worker, uint64_t seen, Nanoseconds last_needed) {
    const auto arrived = [&] { return invitation_.load() != seen; };
    const Nanoseconds deadline = last_needed + worker_spin;
    bool has_arrived = false;
    if (now() < deadline) {
      has_arrived = spin_until(arrived, last_needed + worker_polite_after, deadline);
      if (const Nanoseconds overrun = now() - deadline;
          overrun >= StallBudget::min_stall && worker == 1)
        displaced_.store(overrun, std::memory_order_relaxed);
    }
    if (has_arrived) return invitation_.load();
    const Nanoseconds from = last_needed + expected_from_.load(std::memory_order_relaxed),
                      until = last_needed + expected_until_.load(std::memory_order_relaxed);
    const bool anticipates =
        worker < cpus() && worker * (until - from) <= Rhythm::budget && now() < until;
    if (!anticipates || !(sleep(worker, seen, from) || spin_until(arrived, 0, until)))
      sleep(worker, seen, never);
    return invitation_.load();
  }

  // False if it was the deadline that ended the sleep.
  bool sleep(int worker, uint64_t seen, Nanoseconds deadline) {
    std::atomic<uint32_t>& asleep = asleep_[worker];
    asleep.store(1);
    if (const uint64_t latest = invitation_.load(); latest != seen && worker < invited_by(latest))
      asleep.store(0);
    for (Nanoseconds left; asleep.load() && (left = deadline - now()) > 0;)
      deadline == never ? os::wait(asleep, 1) : os::wait(asleep, 1, left);
    return !asleep.exchange(0);
  }

  void help(int worker) {
    if (!gate_.enter()) return;
    const ParallelRegion region = region_;  // Possibly a later one than it was invited to.
    if (worker < region.workers) {
      if (region.wakes_sleepers) wake(2 * worker + 1, min(2 * worker + 3, region.ranges));
      exchange_float_mode(region.mode);
      work(region, worker, [] { return true; });
      if (const FloatFlags flags = take_float_flags()) flags_.fetch_or(flags);
    }
    gate_.leave();
  }

  // Only its holder touches the plain members of this group.
  alignas(unshared) std::atomic<bool> taken_{false};
  bool abandoned_ = false;  // This process is a child that was forked inside a poll.
  uint64_t invitations_ = 0;
  Nanoseconds retry_threads_at_ = 0, recount_cpus_at_ = 0, last_start_ = 0, busy_since_ = 0;
  Nanoseconds last_end_ = 0;
  Rhythm rhythm_;
  StallBudget stalls_;
  std::atomic<int> threads_{0};
  std::atomic<Nanoseconds> displaced_{0};  // How long worker 1 last lost its CPU while spinning.

  // Idle workers spin on this line, so it is written once per region and is apart from the gate.
  alignas(unshared) std::atomic<uint64_t> invitation_{0};  // A serial number and the head count.
  std::atomic<int> cpus_{1}, callers_cpu_{-1};
  std::atomic<bool> stopping_{false};
  std::atomic<Nanoseconds> expected_from_{0}, expected_until_{0};  // The Rhythm's window.

  // In the gate's cache line, so that a worker that enters has the region without another miss.
  alignas(unshared) Gate gate_;
  std::atomic<FloatFlags> flags_{0};
  ParallelRegion region_;

  alignas(unshared) std::atomic<uint32_t> asleep_[max_threads]{};
  TaskRange ranges_[max_threads];
  WorkerThread workers_[max_threads];  // The first is unused: worker 0 is the caller.
};

// Never destroyed, so that exit cannot pull it from under a thread that is inside a call.
constinit std::atomic<Pool*> the_pool{nullptr};
constinit std::once_flag fork_handlers_are_set;

// Python 3.12 and later warn when a process forks with other threads, even idle ones.
void stop_idle_pool() {
  if (Pool* existing = the_pool.load()) existing->try_stop();
}

// The child has none of the threads, and the pool may be in any state: it starts a new one.
void forget_pool() {
  if (Pool* old = the_pool.exchange(nullptr)) old->abandon();
  if (led_region)
    led_region->raise();  // Forked inside a poll: the others' tasks will never be done.
}

// Null if there can be no workers.
Pool* pool() {
  if (os::has_killed_threads()) return nullptr;
  Pool* existing = the_pool.load(std::memory_order_acquire);
  if (existing) return existing;
  std::call_once(fork_handlers_are_set, [] {
    os::call_before_fork(stop_idle_pool);
    os::call_in_forked_child(forget_pool);
  });
  Pool* fresh = new (std::nothrow) Pool;
  if (the_pool.compare_exchange_strong(existing, fresh)) return fresh;
  delete fresh;
  return existing;
}

}  // namespace

bool Interrupt::check_clock() {
  const Nanoseconds time = now();
  if (time < next_poll_) return false;
  if (next_poll_ != 0 && poll_(context_)) raise();
  next_poll_ = time + poll_interval;
  return raised();
}

void run_on_pool(int workers, Index tasks, Executor::Task task, const void* context,
                 Interrupt& interrupt, bool is_brief) {
  workers = static_cast<int>(min<Index>(min(workers, max_threads), tasks));
  // A range counts in 32 bits. No plan comes near that, so more tasks simply run on the caller.
  if (workers > 1 && tasks <= TaskRange::max_tasks && !interrupt.raised())
    if (Pool* shared = pool();
        shared && shared->try_run(workers, tasks, task, context, interrupt, is_brief))
      return;
  run_alone(tasks, task, context, interrupt);
}

int pool_thread_count() {
  const Pool* existing = the_pool.load(std::memory_order_acquire);
  return existing ? existing->threads() : 0;
}

void assume_cpus(int cpus) { assumed_cpus.store(cpus); }

}  // namespace gemmkit::runtime
