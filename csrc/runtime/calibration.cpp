// The engine's own kernels are the probes, so that the rates are those that a product can reach.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <thread>

#include "core/kernel_table.h"
#include "runtime/machine.h"
#include "runtime/memory.h"
#include "runtime/once.h"
#include "runtime/pool.h"
#include "runtime/settings.h"
#include "runtime/spin.h"

namespace gemmkit::runtime {
namespace {

constexpr Index kib = 1024, mib = 1024 * kib;

// The shortest of the runs that fit `span`, in nanoseconds: other programs can only add time.
template <class Prepare, class Run>
double shortest(Nanoseconds span, Prepare prepare, Run run) {
  Nanoseconds best = INT64_MAX;
  const Nanoseconds end = now() + span;
  for (int round = 0; round < 2 || now() < end; ++round) {
    prepare();
    const Nanoseconds start = now();
    run();
    best = min(best, now() - start);
  }
  return double(max<Nanoseconds>(best, 1));
}

template <class Run>
double shortest(Run run) {
  return shortest(2 * millisecond, [] {}, run);
}

template <class Body>
void on_workers(int workers, const Body& body) {
  Interrupt never;
  run_on_pool(
      workers, workers,
      [](const void* context, Index task, int) { (*static_cast<const Body*>(context))(task); },
      &body, never);
}

#if defined(__x86_64__) || (defined(__aarch64__) && defined(__linux__))
constexpr bool can_evict = true;
#else
constexpr bool can_evict = false;
#endif

// Far cheaper than reading a buffer larger than the last cache, which may hold hundreds of MiB.
void evict([[maybe_unused]] const Byte* data, [[maybe_unused]] Index bytes) {
#if defined(__x86_64__)
  for (Index i = 0; i < bytes; i += cache_line) __builtin_ia32_clflush(data + i);
#elif defined(__aarch64__) && defined(__linux__)
  for (Index i = 0; i < bytes; i += cache_line) asm volatile("dc civac, %0" ::"r"(data + i));
#endif
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

class Calibration {
 public:
  Machine measure() {
    // A program that has asked for one thread gets no others.
    const int workers = min(cores_, current_settings().threads);
    // A neighbour on the same core or cache comes and goes, so each rate is the best of several.
    measure_core();
    measure_memory(workers);
    cpu_.fma_per_cycle = fma_per_ns_ / cpu_.ghz;
    cpu_.fma_latency = fma_ns_ * cpu_.ghz;
    // A core has whole ports, of which the probe reaches at least two thirds.
    cpu_.loads_per_cycle = std::ceil(loads_per_ns_ / cpu_.ghz - 0.2);
    Machine measured = machine();
    if (workers > 1) cpu_.wake_ns = wake_ns();
    for (const predict::CpuQuantity& quantity : predict::cpu_quantities) {
      double& value = cpu_.*quantity.value;
      if (value == never_measured) value = measured.cpu.*quantity.value;
      measured.cpu.*quantity.value = clamp(value, quantity.lowest, quantity.highest);
    }
    measured.cpu.vector_bytes = widest_vector;
    return measured;
  }

 private:
  static constexpr double never_measured = 1e9;
  static constexpr int rounds_over_memory = 5;
  static constexpr Nanoseconds patience = 300 * millisecond;
  static constexpr Index row_bytes = 2 * kib;

  static void keep_best(double& rate, double measured) { rate = max(rate, measured); }

  void measure_core() {
    constexpr Index rounds = 4096;
    keep_best(cpu_.ghz,
              8 * rounds / shortest([] {
                Index sum = 0, step = 1;
                asm volatile("" : "+r"(step));  // Some cores add a constant in no time at all.
                for (Index round = 0; round < rounds; ++round) {
#pragma GCC unroll 8
                  for (int i = 0; i < 8; ++i) asm volatile("" : "+r"(sum += step));
                }
              }));

    const double vectors = double(kernels_.peak(rounds)) / (2 * kernels_.lanes);
    keep_best(fma_per_ns_, vectors / shortest([&] { kernels_.peak(rounds); }));

    alignas(widest_vector) Byte sum[widest_vector];
    const Output output{{}, {sum, 0, sizeof(float)}, {1}, {0}, 0, nullptr, nullptr};
    TileRun one_chain{};
    one_chain.a = one_chain.b = zeros_;
    one_chain.a_step = sizeof(float);
    one_chain.steps = rounds;
    one_chain.cols = kernels_.lanes;
    one_chain.count = 1;
    fma_ns_ =
        min(fma_ns_, shortest([&] { kernels_.tiles.tiles[1][1](one_chain, output); }) / rounds);

    // A dot product of one row loads a vector of A for every eight of B.
    const double loads = double(sizeof zeros_) / (4.0 * kernels_.lanes) * 9 / 8;
    keep_best(loads_per_ns_, 64 * loads / shortest([&] {
                               for (int i = 0; i < 64; ++i) read(zeros_, sizeof zeros_);
                             }));
  }

  void measure_memory(int workers) {
    const Caches caches = machine().caches.or_typical();
    const Index part = round_up(clamp<Index>(4 * caches.l2, 4 * mib, 16 * mib), unit_bytes);
    const Index share = round_up(min(part, 64 * mib / workers), unit_bytes);
    const Index size = max(part, workers * share);
    const Buffer buffer(size);
    Byte* const data = buffer.data();
    if (!data) return assume_memory();
    std::memset(data, 0, size);

    const auto cached_gbps = [&](Index bytes) {
      const Index repeats = ceil_div(part, bytes);
      return double(repeats * bytes) / shortest([&] {
               for (Index i = 0; i < repeats; ++i) read(data, bytes);
             });
    };
    const auto uncached_gbps = [&](int readers, Index bytes) {
      const auto each = [&](auto act) {
        return [=] { on_workers(readers, [&](Index task) { act(data + task * bytes, bytes); }); };
      };
      const auto reading = each([this](const Byte* from, Index count) { read(from, count); });
      return double(readers * bytes) / shortest(8 * millisecond, each(evict), reading);
    };
    const double discount = can_evict ? 1 : 0.5;
    double together = 0;
    for (int round = 0; round < rounds_over_memory; ++round) {
      keep_best(cpu_.l2_gbps, cached_gbps(round_up(min(caches.l2 / 2, part), unit_bytes)));
      keep_best(cpu_.l3_gbps, cached_gbps(part));
      keep_best(cpu_.memory_gbps, discount * uncached_gbps(1, part));
      if (workers > 1) {
        keep_best(together, discount * uncached_gbps(workers, share));
        cpu_.handoff_ns = min(cpu_.handoff_ns, handoff_ns());
      }
      measure_core();
      if (now() - start_ > patience) break;
    }
    measure_latencies(data, part);
    // The cores that took no part are assumed to add less and less.
    cpu_.total_memory_gbps = max(together, cpu_.memory_gbps) * std::sqrt(double(cores_) / workers);
  }

  // Each load gives the place of the next, in an order that no prefetcher can follow. They keep to
  // one stretch of pages after another, so that few of them miss the TLB as well.
  void measure_latencies(Byte* data, Index bytes) {
    constexpr Index stretch = 128 * kib, spacing = 2 * cache_line, places = stretch / spacing;
    const Index count = round_down(bytes, stretch) / spacing;
    const auto place = [](Index i) {
      return i / places * stretch + (i * (i + 1) / 2) % places * spacing;
    };
    for (Index i = 0; i < count; ++i) {
      const Index next = place((i + 1) % count);
      std::memcpy(data + place(i), &next, sizeof next);
    }
    const auto chase = [&] {
      Index at = 0;
      for (Index i = 0; i < count; ++i) std::memcpy(&at, data + at, sizeof at);
      asm volatile("" : "+r"(at));
    };
    cpu_.l3_latency_ns = shortest(20 * millisecond, [] {}, chase) / double(count);
    if (can_evict)
      cpu_.memory_latency_ns =
          shortest(8 * millisecond, [&] { evict(data, bytes); }, chase) / double(count);
  }

  // From the start of a region to the start of a second task, after a pause that nothing foretells.
  static double wake_ns() {
    constexpr Nanoseconds longest = 2 * millisecond;
    std::array<Nanoseconds, 7> times;
    Nanoseconds pause = millisecond;
    for (Nanoseconds& time : times) {
      std::this_thread::sleep_for(std::chrono::nanoseconds(pause));
      pause += 4 * millisecond;
      std::atomic<Nanoseconds> begun = 0;
      const Nanoseconds start = now();
      on_workers(2, [&](Index task) {
        if (task == 1) begun = now();
        while (!begun && now() < start + longest) continue;
      });
      time = begun - start;
    }
    std::ranges::sort(times);
    return times[2] < longest ? double(times[2]) : never_measured;
  }

  void assume_memory() {
    cpu_.l2_gbps = 32 * cpu_.ghz;
    cpu_.l3_gbps = 12 * cpu_.ghz;
    cpu_.memory_gbps = 6 * cpu_.ghz;
    cpu_.total_memory_gbps = cpu_.memory_gbps * std::sqrt(cores_);
  }

  // What two tasks side by side take longer than one.
  static double handoff_ns() {
    constexpr Nanoseconds task = 5 * microsecond;
    const auto time_of = [](int workers) {
      std::array<Nanoseconds, 301> times;
      for (Nanoseconds& time : times) {
        const Nanoseconds start = now();
        on_workers(workers, [](Index) {
          for (const Nanoseconds end = now() + task; now() < end;) continue;
        });
        time = now() - start;
      }
      std::ranges::sort(times);
      return double(times[times.size() / 4]);
    };
    const double together = time_of(2);  // First, while the other worker is still awake.
    const double extra = together - time_of(1);
    // If the tasks ran one after the other, no second core was free and nothing was measured.
    return extra > 0.9 * task ? never_measured : extra;
  }

  // Reads eight streams side by side. `bytes` is a multiple of `unit_bytes`.
  void read(const Byte* data, Index bytes) const {
    constexpr Index streams = 2 * dot_cols;
    alignas(widest_vector) Byte sums[streams * sizeof(float)];
    const Index stream = bytes / streams;
    for (Index offset = 0; offset < stream; offset += row_bytes)
      kernels_.tiles.dots[1](
          {zeros_, data + offset, 0, stream, row_bytes / 4, streams, 0, sums, sizeof sums});
  }

  static constexpr Index unit_bytes = 2 * dot_cols * row_bytes;

  const FamilyKernels& kernels_ = *machine().backend->kernels->families[int(Family::f32)];
  alignas(widest_vector) const Byte zeros_[unit_bytes] = {};
  const Nanoseconds start_ = now();
  const int cores_ = usable_cores();
  Cpu cpu_ = [] {
    Cpu cpu{};
    cpu.l3_latency_ns = cpu.memory_latency_ns = cpu.handoff_ns = cpu.wake_ns = never_measured;
    return cpu;
  }();
  double fma_per_ns_ = 0, loads_per_ns_ = 0, fma_ns_ = never_measured;
};

constinit Once<Machine> measured;

}  // namespace

const Machine& measured_machine() {
  return measured.get([] { return Calibration().measure(); });
}

}  // namespace gemmkit::runtime
