// What the suite and the fuzzer share: a host that is hard on the engine, and the check of C.
#pragma once

#include "case.h"
#include "core/plan.h"

namespace gemmkit::conformance {

// Runs the tasks backwards and under every worker's name, which no result may depend on.
class AwkwardExecutor final : public Executor {
  void run(int workers, Index tasks, Task task, const void* context) override {
    while (tasks-- > 0) task(context, tasks, static_cast<int>(tasks % workers));
  }
  bool reverse_next_pass() override { return true; }
};

// Full of NaN, and against a guard page. It refuses more than `limit`.
class GuardedScratch final : public Scratch {
 public:
  explicit GuardedScratch(const Platform& platform, Index limit = region_bytes,
                          bool at_start = false)
      : region_(platform.regions[for_scratch]), limit_(limit), at_start_(at_start) {}

  Byte* reserve(Index bytes) override {
    if (bytes > limit_) return nullptr;
    Byte* memory = at_start_ ? region_ : region_ + region_bytes - round_up(bytes, cache_line);
    __builtin_memset(memory, 0xff, bytes);
    return memory;
  }

 private:
  Byte* region_;
  Index limit_;
  bool at_start_;
};

// FNV-1a.
struct Digest {
  uint64_t value = 0xcbf29ce484222325;

  void add(const Byte* data, Index bytes) {
    for (Index i = 0; i < bytes; ++i) value = (value ^ data[i]) * 0x100000001b3;
  }
};

// Null if every element is right and nothing else was written; C is then as it began.
const char* find_fault_in_c(const Case& one, bool strict, Digest* digest = nullptr);

// Undoes a whole product where the case asks for no result.
void restore_other_triangle(const Case& one);

// Gives a Plan to the backend's matrix unit, in random blocks and tasks, if the unit can keep its
// arithmetic. The planner would find these products too small for it.
void move_to_matrix_unit(const Problem& problem, const Machine& machine, Random& random,
                         Plan& plan);

class Printer {
 public:
  explicit Printer(const Platform& platform) : print_(platform.print) {}

  void operator()(auto... parts) const { (print(parts), ...); }
  void failure(const Backend& backend, uint64_t seed, const char* fault, const Case& one,
               const Plan& plan) const;

 private:
  void print(const char* text) const { print_(text); }
  void print(Index number) const;
  void print(bool flag) const { print(Index{flag}); }

  void (*print_)(const char* text);
};

}  // namespace gemmkit::conformance
