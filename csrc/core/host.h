// What the engine needs from whoever hosts it: workers and memory. runtime/ has the hosted ones.
#pragma once

#include "core/types.h"

namespace gemmkit {

// A callable that outlives this reference to it: std::function without the library.
template <class Result, class... Arguments>
class FunctionRef {
 public:
  template <class Function>
  FunctionRef(const Function& function) : function_(&function), call_(call<Function>) {}
  Result operator()(Arguments... arguments) const { return call_(function_, arguments...); }

 private:
  template <class Function>
  static Result call(const void* function, Arguments... arguments) {
    return (*static_cast<const Function*>(function))(arguments...);
  }

  const void* function_;
  Result (*call_)(const void*, Arguments...);
};

// How long work learns that its caller has given up.
class CancelSource {
 public:
  // Once true, it stays true. Worker 0 is the caller's own thread.
  virtual bool wants_stop(int /*worker*/) { return false; }

 protected:
  ~CancelSource() = default;
};

// One worker's way to ask a CancelSource so rarely that asking costs nothing.
class CancelPoller {
 public:
  // In multiply-adds or elements: 30 microseconds at the fastest, a tenth of a second at worst.
  static constexpr Index interval = 1 << 22;

  explicit CancelPoller(CancelSource& source, int worker = 0) : source_(source), worker_(worker) {}

  // Counts work that is about to be done, and says whether to leave it undone.
  bool stops_before(Index work) {
    if ((credit_ -= work) >= 0) [[likely]]
      return false;
    credit_ = source_.wants_stop(worker_) ? -1 : interval;
    return has_stopped();
  }
  bool has_stopped() const { return credit_ < 0; }

 private:
  CancelSource& source_;
  const int worker_;
  Index credit_ = interval;
};

class Executor : public CancelSource {
 public:
  using Task = void (*)(const void* context, Index task, int worker);

  // Runs each task of [0, tasks) once and returns when all are done. `worker` is below `workers`,
  // and no two running tasks share it; fewer workers, down to the caller alone, are always allowed.
  // Worker w should begin with the w-th of `workers` equal runs of tasks, in ascending order, so
  // that its cache is warm on the next call, and only then take what is left of the others' runs.
  virtual void run(int workers, Index tasks, Task task, const void* context) = 0;

  // Changes with every question, if the host can remember. See Schedule::alternates.
  virtual bool reverse_next_pass() { return false; }

  // Whether two series of `count` bytes, each `stride` apart, are in a cache now, if the host can
  // tell. It may read a sample of them.
  struct Series {
    const Byte* first;
    Index stride;
  };
  virtual bool finds_cached(const Series (&)[2], Index /*count*/) { return false; }

 protected:
  ~Executor() = default;
};

class Scratch {
 public:
  // Memory aligned to a cache line and valid until the next call, or null. `bytes` is not 0.
  virtual Byte* reserve(Index bytes) = 0;

 protected:
  ~Scratch() = default;
};

// One worker on its own, with scratch that is reserved already, or with none.
class LoneWorker final : public Executor, public Scratch {
 public:
  explicit LoneWorker(CancelSource* outer = nullptr, int worker = 0, Byte* memory = nullptr)
      : outer_(outer), worker_(worker), memory_(memory) {}

  void run(int, Index tasks, Task task, const void* context) override {
    for (Index index = 0; index < tasks && (index == 0 || !wants_stop(0)); ++index)
      task(context, index, 0);
  }
  bool wants_stop(int) override { return outer_ && outer_->wants_stop(worker_); }
  Byte* reserve(Index) override { return memory_; }

 private:
  CancelSource* const outer_;
  const int worker_;
  Byte* const memory_;
};

}  // namespace gemmkit
