// The one cost function: a roofline that turns counts of work into seconds on some machine.
#pragma once

#include "core/kernel_table.h"
#include "core/machine.h"
#include "plan/work.h"

namespace gemmkit {

struct Constants {
#define CONSTANT(name, value) double name = value;
#include "plan/constants.h"
#undef CONSTANT
};
inline constexpr Constants fitted_constants;

inline double vector_bytes_of(const Backend& backend) {
  return 4.0 * backend.kernels->families[static_cast<int>(Family::f32)]->lanes;
}

// Below 1 if the CPU takes the backend's vectors in several pieces.
inline double vector_rate(const Machine& machine) {
  return min(1.0, machine.cpu.vector_bytes / vector_bytes_of(*machine.backend));
}

class CostModel {
 public:
  explicit CostModel(const Machine& machine, const Constants& constants = fitted_constants);

  // Of one call in a program that repeats it, from Python.
  double seconds(const Work& work) const;

  // Where a byte comes from if so many others have been touched since its last use. Lines that
  // crowd into a few sets take more of L1 and L2 than their size, and all of a group's workers fill
  // L3.
  Levels source(double private_bytes, double shared_bytes) const {
    const double per_byte = 1 / (private_bytes + 1);
    const double l3 = shared_bytes > l3_bytes_ ? 1 - l3_bytes_ / shared_bytes : 0;
    const double l2 = max(1 - l2_bytes_ * per_byte, l3);
    const double l1 = max(1 - l1_bytes_ * per_byte, l2);
    return {l1 - l2, l2 - l3, l3};
  }
  Levels source(double bytes) const { return source(bytes, bytes); }

  // The same for the operands as a call finds them, after the rest of the program has run.
  Levels home(double private_bytes, double shared_bytes) const {
    const Levels left = source(private_bytes, shared_bytes);
    const double cached = 1 - left.memory, kept = 1 - constants.cooled - constants.evicted;
    return {left.l2 * kept, left.l3 * kept + cached * constants.cooled,
            left.memory + cached * constants.evicted};
  }

  // Whether a core reads so many bytes so slowly that it gains by several streams in place of one.
  bool is_slow(double bytes) const {
    return bytes > l2_bytes_ && source(bytes).dot(cycles_per_byte_) > 1. / 8;
  }
  // Whether they are worth the instructions of software prefetches. A program's other data and its
  // neighbours take most of L3.
  bool is_far(double bytes) const { return 5 * bytes > double(caches.l3) || is_slow(bytes); }

  // Fast cores are taken first.
  int slow_workers(int workers) const {
    return clamp(workers - (cores.count - cores.slow), 0, cores.slow);
  }

  // In the unit of the knobs: the float32 multiply-adds of a core with 512-bit vectors.
  double work_of(double seconds) const { return 32 * seconds * cpu.ghz * 1e9; }

  const Constants constants;
  const Cpu& cpu;
  const Caches caches;  // Within sane bounds.
  const Cores& cores;
  const double vector_bytes;  // Of the backend.
  const double fma_per_cycle;

 private:
  double core_cycles(const Work& work) const;
  double shared_cycles(const Work& work, double cycles) const;

  const double cycles_per_fma_, cycles_per_load_;
  const double l1_bytes_, l2_bytes_, l3_bytes_;
  const Levels cycles_per_byte_, cycles_per_jump_;
};

}  // namespace gemmkit
