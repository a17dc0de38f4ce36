// What a Plan makes a processor do, as counts. A strategy adds them up, and plan/cost.h prices
// them.
#pragma once

#include "core/types.h"

namespace gemmkit {

// One number for each level of the memory beyond L1.
struct Levels {
  double l2 = 0, l3 = 0, memory = 0;

  void add(const Levels& other, double factor) {
    l2 += factor * other.l2;
    l3 += factor * other.l3;
    memory += factor * other.memory;
  }
  double dot(const Levels& other) const {
    return l2 * other.l2 + l3 * other.l3 + memory * other.memory;
  }
};

// An inner loop.
struct InnerLoop {
  double steps;
  double multiply_adds, loads;  // Of vectors, in one step.
  double broadcasts = 0;        // Of single elements.
  double other_cycles = 0;
  double chain = 0;  // How many steps in a row each wait for the sums of the one before.
};

// One pass over some bytes of an operand.
struct Pass {
  Levels from;  // The part of the bytes that each level supplies. L1 has the rest.
  double bytes;
  double jumps = 0;
  // The part of the sums that runs during this pass, and so can hide it. Packing has none.
  double cover = 1;
};

// How workers share a call.
struct Sharing {
  int workers = 1;
  double tasks = 1;
  double largest_task = 1;  // As a part of all the work.
  double meetings = 0;      // How often they all start together and wait for each other.
  double shared_lines = 0;  // Cache lines that one writes and another then uses.
  bool wakes = false;       // Whether sleeping workers are woken.
};

struct Work {
  void run(const InnerLoop& loop) {
    GEMMKIT_ASSERT(loop_count < max_loops);
    loops[loop_count] = loop;
    loop_count += loop.steps > 0;
  }
  void read(const Pass& pass) {
    covered_bytes.add(pass.from, pass.bytes * pass.cover);
    bare_bytes.add(pass.from, pass.bytes * (1 - pass.cover));
    jumps.add(pass.from, pass.jumps);
  }

  // Of one product.
  static constexpr int max_loops = 5;
  union {
    InnerLoop loops[max_loops];  // In a union, so that those not in use are never written.
  };
  int loop_count = 0;
  double bookkeeping_cycles = 0;  // Around the inner loops.
  double packing_cycles = 0;
  Levels covered_bytes, bare_bytes, jumps;

  // Of the call.
  double products = 1;
  double serial_cycles = 0;
  Sharing sharing;

  Work() {}
};

}  // namespace gemmkit
