#include "runtime/pool.h"

#include <doctest/doctest.h>

#if defined(_WIN32)
#include <windows.h>
#else
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <memory>
#include <thread>
#include <vector>

#include "mock_machines.h"
#include "runtime/float_env.h"
#include "runtime/linux_affinity.h"
#include "runtime/machine.h"
#include "runtime/region.h"
#include "runtime/rhythm.h"
#include "runtime/stall_budget.h"

namespace gemmkit::runtime {
namespace {

using namespace std::chrono_literals;

#if !defined(_WIN32)
// Sanitizers allow neither threads in the child of a threaded process nor a small address space.
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
constexpr bool sanitized = true;
#else
constexpr bool sanitized = false;
#endif
#endif

template <class Body>
void run(int workers, Index tasks, const Body& body, Interrupt&& interrupt = Interrupt(),
         RegionHints hints = {}) {
  const auto call = [](const void* context, Index task, int worker) {
    (*static_cast<const Body*>(context))(task, worker);
  };
  run_on_pool(workers, tasks, call, &body, interrupt, hints);
}

// The counters are plain, so that ThreadSanitizer checks the pool's ordering too.
bool runs_each_task_once(int workers, Index tasks) {
  std::vector<int> runs(tasks), occupied(workers);
  std::atomic<bool> exclusive = true;
  run(workers, tasks, [&](Index task, int worker) {
    if (occupied.at(worker)++) exclusive = false;
    if ((task + tasks) % 61 == 0) std::this_thread::yield();
    ++runs.at(task);
    --occupied[worker];
  });
  return exclusive && runs == std::vector<int>(tasks, 1);
}

// Calls `body` on each of the workers while all are in one job: this hangs unless all are woken.
template <class Body>
void on_every_worker(int workers, const Body& body, RegionHints hints = {}) {
  std::vector<std::atomic<bool>> present(workers);
  std::atomic<int> arrived = 0;
  run(
      workers, 1000,
      [&](Index task, int worker) {
        if (worker == 0 && task < 2)
          return std::this_thread::sleep_for(3ms);  // Makes it a long job.
        if (present[worker].exchange(true)) return;
        body(worker);
        for (++arrived; arrived < workers;)
          std::this_thread::sleep_for(100us * ceil_div(workers, 8));
      },
      Interrupt(), hints);
}

#if defined(_WIN32)
// std::clock is the wall clock there.
double cpu_seconds() {
  FILETIME unused, kernel, user;
  GetProcessTimes(GetCurrentProcess(), &unused, &unused, &kernel, &user);
  return 1e-7 * kernel.dwLowDateTime + 1e-7 * user.dwLowDateTime;
}
#else
double cpu_seconds() { return double(std::clock()) / CLOCKS_PER_SEC; }

template <class Check>
bool holds_in_child(Check check) {
  std::fflush(nullptr);  // Under ThreadSanitizer the child would print it again.
  const pid_t child = fork();
  if (child == 0) {
    alarm(300);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}
#endif

TEST_CASE("every task runs once, with and without more workers than CPUs") {
  for (int cpus : {64, 0}) {
    assume_cpus(cpus);
    int failures = 0;
    for (int round = 0; round < 3000; ++round) {
      failures += !runs_each_task_once(1 + round % 19, round * 7 % 101);
      if (round % 100 == 0) std::this_thread::sleep_for(1ms);  // Lets the workers fall asleep.
    }
    CHECK(failures == 0);
  }
}

TEST_CASE("a worker takes its own tasks, then its group's, and then all others") {
  const auto ranges = std::make_unique<TaskRanges>();
  const Topology topology(mock::epyc_9654().cpus());
  for (const int worker : {0, 13, 47, 95}) {
    std::vector<Index> order;
    ranges->deal(2 * 96, 96);
    ranges->drain(96, worker, Seating{}.seat_of(worker, topology), [&](Index task) {
      order.push_back(task);
      return true;
    });
    REQUIRE(order.size() == 2 * 96);
    CHECK((order[0] == 2 * worker && order[1] == 2 * worker + 1));
    for (int taken = 0; taken < 2 * 8; ++taken) CHECK(order[taken] / (2 * 8) == worker / 8);
    std::ranges::sort(order);
    CHECK(std::ranges::adjacent_find(order) == order.end());
  }
}

TEST_CASE("192 workers in 12 groups all wake, raise their flags, and run every task once") {
  std::vector<LogicalCpu> cpus = mock::epyc_9654().cpus();
  for (LogicalCpu& cpu : cpus) cpu.id += mock::beyond_any_mask;
  const Topology topology(cpus);
  assume_topology(&topology);
  for (const int assumed : {192, 40}) {
    assume_cpus(assumed);
    take_float_flags();
    on_every_worker(192, [](int worker) {
      volatile float value = 1e30f;
      if (worker == 191) value = value * value;
    });
    CHECK(take_float_flags() == float_flag::overflow);
    for (int round = 0; round < 40; ++round) CHECK(runs_each_task_once(192 - round * 4, 500));
  }
  assume_cpus(0);
  assume_topology(nullptr);
}

TEST_CASE("a rhythm is found among stray pauses, and lost again") {
  Rhythm rhythm;
  for (const Nanoseconds pause : {9'000'000, 70'000'000, 9'400'000}) {
    rhythm.note_pause(pause);
    CHECK(rhythm.window().until == 0);
  }
  rhythm.note_pause(9'200'000);
  const auto [from, until] = rhythm.window();
  CHECK((from < 9'000'000 && 9'400'000 < until && until - from <= Rhythm::budget));
  for (const Nanoseconds pause : {20'000'000, 30'000'000}) rhythm.note_pause(pause);
  CHECK(rhythm.window().until == 0);
}

TEST_CASE("workers are left alone on a busy machine, but not for a passing neighbour") {
  // How many of 100 periods begin with the budget spent, if each of the others has such a stall.
  const auto alone = [](auto note, Nanoseconds stall, Nanoseconds period) {
    StallBudget budget;
    int count = 0;
    for (Nanoseconds time = period; time <= 100 * period; time += period)
      budget.is_spent(time) ? void(++count) : (budget.*note)(stall, time);
    return count;
  };
  CHECK(alone(&StallBudget::note_displaced_worker, 4 * millisecond, 30 * millisecond) == 0);
  CHECK(alone(&StallBudget::note_displaced_worker, 4 * millisecond, 6 * millisecond) > 50);
  CHECK(alone(&StallBudget::note_waiting_caller, 4 * millisecond, 30 * millisecond) > 25);
}

TEST_CASE("workers that follow a rhythm miss no task, and rest when it ends") {
  for (int turn = 0; turn < 30; ++turn) {
    std::this_thread::sleep_for(turn % 7 ? 1ms : 6ms);
    CHECK(runs_each_task_once(4, 50));
  }
#if !defined(_WIN32)  // There, clock() is the time on the wall.
  std::this_thread::sleep_for(100ms);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(100ms);
  CHECK(std::clock() - before < CLOCKS_PER_SEC / 50);
#endif
}

TEST_CASE("concurrent and nested callers") {
  std::atomic<int> failures = 0;
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 6; ++caller)
    callers.emplace_back([&] {
      for (int round = 0; round < 300; ++round)
        run(3, 4, [&](Index, int) { failures += !runs_each_task_once(4, 9); });
    });
  for (std::thread& caller : callers) caller.join();
  CHECK(failures == 0);
}

TEST_CASE("64 sleeping workers all wake, with signals blocked, and go back to sleep") {
  for (int round = 0; round < 2; ++round) {
    std::atomic<int> deaf = 0;
    on_every_worker(64, [&]([[maybe_unused]] int worker) {
#if defined(_WIN32)
      deaf += worker > 0;  // Windows sends no signal to a thread.
#else
      sigset_t blocked;
      pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
      deaf += sigismember(&blocked, SIGINT);
#endif
    });
    CHECK(deaf == 63);
    std::this_thread::sleep_for(300ms);
  }
  const double before = cpu_seconds();
  std::this_thread::sleep_for(200ms);
  CHECK(cpu_seconds() - before < 0.005);
  CHECK(pool_thread_count() == 63);
}

TEST_CASE("workers take the caller's mode for each job") {
  std::fesetround(FE_UPWARD);
  const FloatMode upward = exchange_float_mode(ieee_mode);
  for (FloatMode mode : {upward, ieee_mode}) {
    std::atomic<int> rounded_up = 0;
    exchange_float_mode(mode);
    on_every_worker(4, [&](int) {
      volatile float one = 1, tiny = 1e-20f;
      rounded_up += one + tiny > 1;
    });
    CHECK(exchange_float_mode(ieee_mode) == mode);
    CHECK(rounded_up == (mode == upward ? 4 : 0));
  }
}

TEST_CASE("a worker's exception flags reach the caller, once") {
  for (float factor : {1e30f, 1.0f}) {
    take_float_flags();
    on_every_worker(3, [&](int worker) {
      volatile float value = 1e30f;
      if (worker == 2) value = value * factor;
    });
    CHECK(take_float_flags() == (factor > 1 ? float_flag::overflow : 0));
  }
}

TEST_CASE("an interrupt skips the remaining tasks and leaves the pool usable") {
  for (int workers : {1, 4}) {
    std::atomic<Index> done = 0;
    const auto slow = [&](Index, int) {
      std::this_thread::sleep_for(1ms);
      ++done;
    };
    run(workers, 100'000, slow, Interrupt([](void*) { return true; }, nullptr));
    CHECK(done < 100'000);
    CHECK(runs_each_task_once(4, 50));
  }
}

TEST_CASE("a caller that only waits for a worker's long task still polls") {
  struct Shared {
    Interrupt interrupt{[](void*) { return true; }, nullptr};
    std::atomic<bool> worker_came = false;
  };
  static Shared shared;
  const auto task = [](const void*, Index, int worker) {
    if (worker > 0) shared.worker_came = true;
    while (worker > 0 ? !shared.interrupt.raised() : !shared.worker_came)
      std::this_thread::sleep_for(1ms);
  };
  run_on_pool(2, 2, task, nullptr, shared.interrupt);
  CHECK(shared.interrupt.raised());
}

TEST_CASE("a caller that waits for a worker sleeps") {
  const double before = cpu_seconds();
  std::atomic<bool> worker_came = false;
  run(2, 100, [&](Index, int worker) {
    if (worker > 0 && !worker_came.exchange(true)) std::this_thread::sleep_for(500ms);
    if (!worker_came) std::this_thread::sleep_for(5ms);
  });
  CHECK(worker_came);
  CHECK(cpu_seconds() - before < 0.1);
}

#if !defined(_WIN32)
TEST_CASE("a fork ends idle workers, asleep or spinning, and the next call has new ones") {
  for (int round = 0; round < 20; ++round) {
    on_every_worker(2 + round % 5, [](int) {});
    if (round % 2) std::this_thread::sleep_for(1ms);
    CHECK(holds_in_child([] { return pool_thread_count() == 0; }));
    CHECK(pool_thread_count() == 0);
  }
}

TEST_CASE("a child forked during a job gets a pool of its own" * doctest::skip(sanitized)) {
  std::atomic<bool> stop = false;
  std::thread busy([&] {
    while (!stop) runs_each_task_once(3, 50);
  });
  for (int round = 0; round < 10; ++round)
    CHECK(holds_in_child([] {
      on_every_worker(3, [](int) {});
      return pool_thread_count() == 2 && runs_each_task_once(3, 50);
    }));
  stop = true;
  busy.join();
}
#endif

#if defined(__linux__)
// The CPUs that each worker may run on. A worker's mask lacks its caller's CPU only outside tasks.
std::vector<std::vector<int>> masks_of_workers(int workers, RegionHints hints = {}) {
  std::vector<std::vector<int>> masks(workers);
  on_every_worker(
      workers,
      [&](int worker) {
        const CpuMask mask = CpuMask::of_thread(0);
        for (int cpu = 0; cpu < std::ssize(mask.bits); ++cpu)
          if (mask.bits[cpu]) masks[worker].push_back(cpu);
      },
      hints);
  masks.erase(masks.begin());
  return masks;
}

TEST_CASE("in a forked child, workers keep to their groups and to a changing mask" *
          doctest::skip(sanitized)) {
  const std::vector<int> allowed = current_topology().cpus();
  if (allowed.size() < 2) {
    MESSAGE("It needs two CPUs.");
    return;
  }
  const std::vector<int> fast{allowed[0]}, slow{allowed[1]}, both{allowed[0], allowed[1]};
  // Each of the two CPUs stands for a group of two cores.
  const Topology topology(
      {{fast[0], 0, 0, 0, 2}, {fast[0], 1, 0, 0, 2}, {slow[0], 2, 1, 0, 1}, {slow[0], 3, 1, 0, 1}});
  using Masks = std::vector<std::vector<int>>;
  // On a busy machine the pool lets its workers loose, so each try has a new one.
  const auto sees = [&](auto steps) {
    const auto check = [&] {
      CpuMask::of_cpus(both).apply(pthread_self());
      assume_topology(&topology);
      return steps();
    };
    for (int tries = 0; tries < 20; ++tries)
      if (holds_in_child(check)) return true;
    return false;
  };
  CHECK(sees([&] { return masks_of_workers(5) == Masks{fast, slow, slow, both}; }));
  CHECK(sees([&] {
    return masks_of_workers(2) == Masks{fast} &&
           masks_of_workers(2, {.one_per_group = true}) == Masks{slow};
  }));
  CHECK(sees([&] {
    // As the user might, by the worker's id.
    on_every_worker(2, [&](int worker) {
      if (worker == 1) CpuMask::of_cpus(both).apply(pthread_self());
    });
    return masks_of_workers(2, {.one_per_group = true}) == Masks{both};
  }));
  CHECK(holds_in_child([&] {
    masks_of_workers(3);
    CpuMask::of_cpus(slow).apply(pthread_self());
    std::this_thread::sleep_for(110ms);
    return masks_of_workers(3) == Masks{slow, slow};
  }));
}

TEST_CASE("threads that cannot start just mean fewer workers" * doctest::skip(sanitized)) {
  CHECK(holds_in_child([] {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlim_t bytes = pages * getpagesize() + (1 << 20);
    const rlimit limit{bytes, bytes};
    // The child can reuse the stacks of the parent's threads, but has not this many.
    return setrlimit(RLIMIT_AS, &limit) == 0 && runs_each_task_once(500, 1000) &&
           pool_thread_count() < 499;
  }));
}
#endif

}  // namespace
}  // namespace gemmkit::runtime
