// What the engine needs from whoever hosts it: workers and memory. runtime/ has the hosted ones.
#pragma once

#include "core/types.h"

namespace gemmkit {

class Executor {
 public:
  using Task = void (*)(const void* context, Index task, int worker);

  // Runs each task of [0, tasks) once and returns when all are done. `worker` is below `workers`,
  // and no two running tasks share it; fewer workers, down to the caller alone, are always allowed.
  // Worker w should begin with the w-th of `workers` equal runs of tasks, in ascending order, so
  // that its cache is warm on the next call, and only then take what is left of the others' runs.
  virtual void run(int workers, Index tasks, Task task, const void* context) = 0;

  // Changes with every question, if the host can remember. See Schedule::alternates.
  virtual bool turn_around() { return false; }

 protected:
  ~Executor() = default;
};

class Scratch {
 public:
  // Memory aligned to a cache line and valid until the next call, or null. Asked only for bytes >
  // 0.
  virtual Byte* reserve(Index bytes) = 0;

 protected:
  ~Scratch() = default;
};

}  // namespace gemmkit
