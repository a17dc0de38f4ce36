#include "plan/cost.h"

namespace gemmkit {
namespace {

// A virtual machine may report anything, and has only a share of a large L3.
Caches bounded(const Caches& caches) {
  constexpr Index kib = 1024;
  return {clamp(caches.l1d, 16 * kib, 128 * kib), clamp(caches.l2, 128 * kib, 4096 * kib),
          clamp(caches.l3, 2048 * kib, 32768 * kib), caches.cpus};
}

double loads_per_cycle(const Machine& machine) {
  return machine.cpu.loads_per_cycle * vector_rate(machine);
}

// The constants that count work on vectors are in the cycles of a core that loads two in each.
Constants for_vectors_of(const Machine& machine, Constants constants) {
  const double cycles = 2 / loads_per_cycle(machine);
  constants.store *= cycles;
  constants.finish_vector *= cycles;
  constants.activation *= cycles;
  constants.lane_sum *= cycles;
  constants.copy *= cycles;
  constants.transpose *= cycles;
  return constants;
}

// Of two activities at once: the longer, and more of the shorter the nearer they are to each other.
double overlap(double one, double other, double exposed) {
  const double longer = max(one, other), shorter = min(one, other);
  return shorter > 0 ? longer + exposed * shorter * shorter / longer : longer;
}

}  // namespace

CostModel::CostModel(const Machine& machine, const Constants& known)
    : constants(for_vectors_of(machine, known)),
      cpu(machine.cpu),
      caches(bounded(machine.caches.or_typical())),
      cores(machine.cores),
      vector_bytes(vector_bytes_of(*machine.backend)),
      fma_per_cycle(cpu.fma_per_cycle * vector_rate(machine)),
      cycles_per_fma_(1 / fma_per_cycle),
      cycles_per_load_(1 / loads_per_cycle(machine)),
      l1_bytes_(constants.l1_usable * double(caches.l1d)),
      l2_bytes_(constants.l2_usable * double(caches.l2)),
      l3_bytes_(constants.l3_usable * double(caches.l3)),
      cycles_per_byte_{cpu.ghz / cpu.l2_gbps, cpu.ghz / cpu.l3_gbps, cpu.ghz / cpu.memory_gbps},
      cycles_per_jump_{constants.l2_jump, constants.jump * cpu.ghz * cpu.l3_latency_ns,
                       constants.jump * cpu.ghz * cpu.memory_latency_ns} {}

// Of one product on one core. A step is bound by the multipliers, the loads or its own latency.
double CostModel::core_cycles(const Work& work) const {
  double sums = work.bookkeeping_cycles;
  for (const InnerLoop* loop = work.loops; loop < work.loops + work.loop_count; ++loop) {
    const double multiplying = loop->multiply_adds * cycles_per_fma_;
    const double loading = loop->loads * cycles_per_load_ + loop->broadcasts * constants.broadcast;
    const double waiting =
        cpu.fma_latency * loop->chain / (loop->chain + constants.overlapped_steps);
    const double issuing = overlap(multiplying, loading, constants.port_clash);
    sums += loop->steps * max(issuing + loop->other_cycles, waiting);
  }
  return overlap(sums, work.covered_bytes.dot(cycles_per_byte_), constants.exposed) +
         overlap(work.packing_cycles, work.bare_bytes.dot(cycles_per_byte_), constants.exposed) +
         work.jumps.dot(cycles_per_jump_);
}

// Until the last worker is done with what would take one core `cycles`.
double CostModel::shared_cycles(const Work& work, double cycles) const {
  const Sharing& sharing = work.sharing;
  const int workers = cores.count ? min(sharing.workers, cores.count) : sharing.workers;
  // A slow core takes fewer tasks, but the others may have to wait for half of its last one. Now
  // and then any core is slow, for another thread's sake: too seldom for a fit to see, but not to
  // matter.
  constexpr double usual_lag = 0.08;
  const int slow = slow_workers(workers);
  const double capacity = workers - slow * (1 - cores.slow_speed);
  const double last_task = usual_lag + (slow ? (1 / cores.slow_speed - 1) / 2 : 0);
  const double tasks = min(sharing.tasks, 1e15);
  const double rounds = double(ceil_div(Index(tasks), workers));
  const double other_task = (1 - sharing.largest_task) / max(tasks - 1, 1.0);
  const double busiest = max(1 / capacity, sharing.largest_task + (rounds - 1) * other_task);
  const double working =
      cycles * (1 + constants.crowding) * (busiest + last_task * sharing.largest_task);

  const double memory_bytes = work.covered_bytes.memory + work.bare_bytes.memory;
  const double streaming = work.products * memory_bytes * cpu.ghz / cpu.total_memory_gbps;

  // Workers start, wake and join in a tree.
  const double levels = 32 - __builtin_clz(unsigned(sharing.workers - 1));
  const double handoffs =
      constants.meeting * sharing.meetings * levels +
      (constants.task * sharing.tasks + constants.shared_line * sharing.shared_lines) / workers;
  const double waking_ns = sharing.wakes ? constants.evicted * cpu.wake_ns * levels : 0;
  return overlap(working, streaming, constants.exposed) +
         (handoffs * cpu.handoff_ns + waking_ns) * cpu.ghz;
}

double CostModel::seconds(const Work& work) const {
  double cycles = work.products * core_cycles(work);
  if (work.sharing.workers > 1) cycles = shared_cycles(work, cycles);
  return 1e-9 * (work.serial_cycles + cycles) / cpu.ghz;
}

}  // namespace gemmkit
