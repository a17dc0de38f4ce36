// One call of `run_on_pool` is a parallel region. It goes through these steps.
//
// 1. The caller deals the tasks into one range per worker, opens a gate for each team of workers,
//    and sends the invitation.
// 2. Invited workers that are spinning move to their Seat, if it has changed, and come in. Each
//    that comes in wakes its sleeping children in a binary tree, so that nobody wakes more than
//    two.
// 3. Each works through its own range from the front, then steals from the back of the others',
//    first within its group of cores.
// 4. Having found every range empty, the caller closes the gates and waits for those inside.
//    So it never waits for a worker that has not started.
// 5. The workers spin for a moment and sleep. If the program has a Rhythm, they wake up by
//    themselves in time for the next region.
#include "runtime/pool.h"

#include <atomic>
#include <mutex>
#include <new>
#include <optional>

#include "core/knobs.h"
#include "runtime/float_env.h"
#include "runtime/machine.h"
#include "runtime/os.h"
#include "runtime/region.h"
#include "runtime/rhythm.h"
#include "runtime/seating.h"
#include "runtime/stall_budget.h"

namespace gemmkit::runtime {
namespace {

// Long enough to bridge the Python between two products; waking a sleeper takes 10 to 40 us.
constexpr Nanoseconds worker_spin = 300 * microsecond, worker_polite_after = 30 * microsecond;
// Workers that are unlikely to get a CPU at once are invited only after this much of a region.
constexpr Nanoseconds long_region = 2 * millisecond;
constexpr Nanoseconds longest_gap = 20 * millisecond;       // Between regions of one burst.
constexpr Nanoseconds retry_interval = 1000 * millisecond;  // After a thread would not start.
constexpr Nanoseconds affinity_interval =
    100 * millisecond;  // Between looks at the process's CPUs.
// Callers in several groups must not drag the workers to and fro for every product.
constexpr Nanoseconds shortest_stay = 20 * millisecond;
constexpr Nanoseconds poll_interval = 100 * millisecond, never = INT64_MAX;

struct ParallelRegion {
  Executor::Task task = nullptr;
  const void* context = nullptr;
  int workers = 0, ranges = 0;
  FloatMode mode = ieee_mode;
  bool wakes_sleepers = true;
  uint64_t first_invitation = 0;  // Any lower one was to an earlier region.

  int teams() const { return static_cast<int>(ceil_div(workers, team_size)); }
};

// In one cache line, so that a worker that enters has the region without another miss.
struct alignas(unshared) Entrance {
  Gate gate;
  std::atomic<FloatFlags> flags{0};
  ParallelRegion region;
};

void run_alone(Index tasks, Executor::Task task, const void* context, Interrupt& interrupt) {
  if (interrupt.raised()) return;
  if (tasks == 1) return task(context, 0, 0);  // A tiny product skips the clock.
  for (Index index = 0; index < tasks && !interrupt.check(); ++index) task(context, index, 0);
}

constinit std::atomic<int> assumed_cpus{0};
constinit std::atomic<const Topology*> assumed_topology{nullptr};
constinit thread_local Interrupt* led_region = nullptr;  // Of the region that this thread leads.

class Pool {
 public:
  // False, with nothing done, if the pool is taken or has no thread.
  bool try_run(int workers, Index tasks, Executor::Task task, const void* context,
               Interrupt& interrupt, RegionHints hints) {
    if (!try_take()) return false;
    const Nanoseconds start = now();
    prepare(workers, hints, start);
    workers = min(workers, threads() + 1);
    if (workers == 1) {
      release();
      return false;
    }
    const int assumed = assumed_cpus.load(std::memory_order_relaxed);
    const int ranges = min(workers, assumed ? assumed : cpus());
    const bool expects_more = follow_rhythm(start - last_end_);
    lead({task, context, workers, ranges, float_mode(), !hints.is_brief || expects_more,
          (invitations_ + 1) << invited_bits},
         tasks, interrupt, start);
    return true;
  }

  // Ends the threads, unless the pool is in use. The next region starts new ones.
  void try_stop() {
    if (!try_take()) return;
    stop_threads();
    affinity_stamp_.reset();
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
    const ParallelRegion& region;
    Interrupt& interrupt;
    bool is_closed = false, is_empty = false;
    ~Closer() { pool.end_region(*this); }
  };

  void lead(const ParallelRegion region, Index tasks, Interrupt& interrupt, Nanoseconds start) {
    GEMMKIT_ASSERT(taken_.load() && region.ranges <= region.workers &&
                   region.workers <= threads() + 1);
    ranges_.deal(tasks, region.ranges);
    for (Entrance& entrance : entrances_of(region)) {
      entrance.region = region;
      entrance.gate.open();
    }
    led_region = &interrupt;
    Closer closer{*this, region, interrupt};

    if (start - last_start_ > longest_gap) busy_since_ = start;
    last_start_ = start;
    // Only time lost during this burst counts, and not, say, while the process was stopped.
    if (displaced_.load(std::memory_order_relaxed))
      stalls_.note_displaced_worker(min(displaced_.exchange(0), start - busy_since_), start);
    int invited = stalls_.is_spent(start) ? 1 : region.ranges;
    if (invited > 1) {
      invite(invited);
      if (region.wakes_sleepers) wake_roots(1, invited);
    }
    const Seat seat = seating_.load(std::memory_order_relaxed).seat_of(0, topology_);
    const bool finished = ranges_.drain(region.ranges, 0, seat, [&](Index task) {
      region.task(region.context, task, 0);
      if (invited < region.workers && now() - start > long_region) {
        invited = region.workers;
        invite(invited);
        wake_roots(1, region.ranges);
        wake_roots(region.ranges, region.workers);
      }
      return !interrupt.check();
    });
    if (!finished) return;
    closer.is_closed = true;
    if (!close_gates(region)) {
      const Nanoseconds closed = now();
      for (Entrance& entrance : entrances_of(region))
        while (!entrance.gate.wait_until_empty(closed, poll_interval))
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
      ranges_.discard(closer.region.ranges);
      if (!closer.is_closed) close_gates(closer.region);
      const Nanoseconds closed = now();
      for (Entrance& entrance : entrances_of(closer.region))
        while (!entrance.gate.wait_until_empty(closed, poll_interval)) continue;
    }
    for (Entrance& entrance : entrances_of(closer.region))
      if (entrance.flags.load(std::memory_order_relaxed))
        raise_float_flags(entrance.flags.exchange(0));
    last_end_ = now();
    release();
  }

  std::span<Entrance> entrances_of(const ParallelRegion& region) {
    return std::span(entrances_).first(region.teams());
  }

  // True if nobody is inside.
  bool close_gates(const ParallelRegion& region) {
    bool is_empty = true;
    for (Entrance& entrance : entrances_of(region)) is_empty &= entrance.gate.close();
    return is_empty;
  }

  void invite(int workers) {
    callers_cpu_.store(os::current_cpu(), std::memory_order_relaxed);
    // This store and the sleeper's are sequentially consistent, so that one sees the other.
    invitation_.store(++invitations_ << invited_bits | workers);
  }

  // The workers from `first` to `end` wake each other in two binary trees. Those beyond the CPUs
  // are invited later than the rest, and so have trees of their own.
  void wake_roots(int first, int end) { wake(first, min(first + 2, end)); }
  void wake_children(int worker, int first, int end) {
    wake_roots(first + 2 * (worker - first + 1), end);
  }

  void wake(int first, int end) {
    for (int worker = first; worker < end; ++worker)
      if (asleep_[worker].load() && asleep_[worker].exchange(0)) os::wake(asleep_[worker]);
  }

  // Sees to the threads and their seats. Nearly always there is nothing to do.
  void prepare(int workers, RegionHints hints, Nanoseconds time) {
    const bool lacks_threads = workers > threads() + 1 && time >= retry_threads_at_;
    if (!lacks_threads && time < check_affinity_at_ &&
        seating_for(hints, time) == seating_.load(std::memory_order_relaxed))
      return;
    // First, so that no worker starts on, or moves to, a CPU that the process has given up.
    follow_affinity(time);
    const Seating seating = seating_for(hints, time);
    if (seating_.exchange(seating).home != seating.home) leave_home_at_ = time + shortest_stay;
    if (time >= retry_threads_at_) start_threads(workers, time);
  }

  Seating seating_for(RegionHints hints, Nanoseconds time) const {
    if (topology_.groups().size() <= 1) return {};
    int home = seating_.load(std::memory_order_relaxed).home;
    const int callers = time < leave_home_at_ ? home : topology_.group_of(os::current_cpu());
    if (callers >= 0 && topology_.groups()[callers].core_class == 0) home = callers;
    return {static_cast<int16_t>(home), hints.one_per_group, stalls_.is_spent(time)};
  }

  // If the process's CPUs have changed, this ends the threads, which still have the old ones.
  void follow_affinity(Nanoseconds time) try {
    check_affinity_at_ = time + affinity_interval;
    const uint64_t stamp = os::affinity_stamp();
    if (stamp == affinity_stamp_) return;
    const Topology* assumed = assumed_topology.load();
    Topology topology = assumed ? *assumed : current_topology();
    affinity_stamp_ = stamp;
    if (topology == topology_) return;
    stop_threads();
    topology_ = std::move(topology);
    cpus_.store(assumed ? os::allowed_cpus() : static_cast<int>(topology_.cpus().size()),
                std::memory_order_relaxed);
    seating_.store({});
    retry_threads_at_ = 0;
    leave_home_at_ = 0;
  } catch (const std::bad_alloc&) {  // The product can still run as the last one did.
  }

  void start_threads(int workers, Nanoseconds time) {
    for (int worker = threads() + 1; worker < workers; ++worker, ++threads_) {
      workers_[worker].pool = this;
      workers_[worker].last_invitation = invitation_.load();
      if (workers_[worker].start(worker)) continue;
      retry_threads_at_ = time + retry_interval;
      return;
    }
  }

  void stop_threads() {
    GEMMKIT_ASSERT(taken_.load() && !stopping_.load());
    stopping_.store(true);
    invite(threads() + 1);
    wake(1, threads() + 1);
    for (; threads() > 0; --threads_) workers_[threads()].join();
    stopping_.store(false);
  }

  // Where a worker is.
  struct WorkerPlace {
    std::optional<Seating> seating;
    Seat seat;
    int group = Seat::anywhere;  // Its seat's, unless it could not move.
  };

  // The life of a worker.
  void serve(int worker, uint64_t seen) {
    WorkerPlace place;
    for (Nanoseconds last_needed = now();;) {
      seen = await_invitation(worker, seen, last_needed);
      if (stopping_.load()) return;
      if (worker >= invited_by(seen)) continue;
      take_seat(worker, place);  // Outside the gate, so that the caller does not wait for a move.
      if (worker < cpus()) avoid_caller();
      help(worker, place.seat, seen);
      // A worker beyond the CPUs would spin at the expense of one that has work.
      if (worker < cpus()) last_needed = now();
    }
  }

  void take_seat(int worker, WorkerPlace& place) const {
    const Seating seating = seating_.load(std::memory_order_relaxed);
    if (seating == place.seating) return;
    place.seating = seating;
    place.seat = seating.seat_of(worker, topology_);
    const int group = place.seat.group;
    if (group != place.group && os::move_thread(cpus_of(place.group), cpus_of(group)))
      place.group = group;
  }

  std::span<const int> cpus_of(int group) const {
    return group == Seat::anywhere ? topology_.cpus() : topology_.groups()[group].cpus;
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

  void help(int worker, Seat seat, uint64_t& seen) {
    Entrance& entrance = entrances_[worker / team_size];
    if (!entrance.gate.enter()) return;
    // The region may be a later one than the worker came for. If it joined before its children are
    // invited too, nobody would wake them.
    const ParallelRegion region = entrance.region;
    if (seen < region.first_invitation) seen = invitation_.load();
    if (seen >= region.first_invitation && worker < invited_by(seen)) {
      if (worker >= region.ranges)
        wake_children(worker, region.ranges, region.workers);
      else if (region.wakes_sleepers)
        wake_children(worker, 1, region.ranges);
      exchange_float_mode(region.mode);
      ranges_.drain(region.ranges, worker, seat, [&](Index task) {
        region.task(region.context, task, worker);
        return true;
      });
      if (const FloatFlags flags = take_float_flags()) entrance.flags.fetch_or(flags);
    }
    entrance.gate.leave();
  }

  // Only its holder touches the plain members of this group.
  alignas(unshared) std::atomic<bool> taken_{false};
  bool abandoned_ = false;  // This process is a child that was forked inside a poll.
  uint64_t invitations_ = 0;
  Nanoseconds retry_threads_at_ = 0, check_affinity_at_ = 0, leave_home_at_ = 0;
  Nanoseconds last_start_ = 0, busy_since_ = 0, last_end_ = 0;
  std::optional<uint64_t> affinity_stamp_;
  Rhythm rhythm_;
  StallBudget stalls_;
  std::atomic<int> threads_{0};
  std::atomic<Nanoseconds> displaced_{0};  // How long worker 1 last lost its CPU while spinning.

  // Idle workers spin on this line, so it is written once per region and is apart from the gates.
  alignas(unshared) std::atomic<uint64_t> invitation_{0};  // A serial number and the head count.
  std::atomic<int> cpus_{1}, callers_cpu_{-1};
  std::atomic<Seating> seating_{};
  std::atomic<bool> stopping_{false};
  std::atomic<Nanoseconds> expected_from_{0}, expected_until_{0};  // The Rhythm's window.

  alignas(unshared) Topology topology_;  // It changes only while there are no threads.

  alignas(unshared) std::atomic<uint32_t> asleep_[max_threads]{};
  Entrance entrances_[max_teams];
  TaskRanges ranges_;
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
                 Interrupt& interrupt, RegionHints hints) {
  workers = static_cast<int>(min<Index>(min(workers, max_threads), tasks));
  // A range counts in 32 bits. No plan comes near that, so more tasks simply run on the caller.
  if (workers > 1 && tasks <= TaskRange::max_tasks && !interrupt.raised())
    if (Pool* shared = pool();
        shared && shared->try_run(workers, tasks, task, context, interrupt, hints))
      return;
  run_alone(tasks, task, context, interrupt);
}

int pool_thread_count() {
  const Pool* existing = the_pool.load(std::memory_order_acquire);
  return existing ? existing->threads() : 0;
}

void assume_cpus(int cpus) { assumed_cpus.store(cpus); }

void assume_topology(const Topology* topology) {
  assumed_topology.store(topology);
  stop_idle_pool();
}

}  // namespace gemmkit::runtime
