#include "call/call.h"

#include <vector>

#include "tuning/log.h"

namespace gemmkit::runtime {
namespace {

void note(tuning::Log& log, const Problem& problem, int threads, bool strict, Nanoseconds time) {
  if (const auto shape = tuning::shape_of(problem, machine(), threads, strict))
    log.note(*shape, time);
}

}  // namespace

ThreadResources* ThreadResources::make() {
  // A product may still be called after this thread's destructors have run: from a later one, or
  // from an atexit handler.
  static constinit thread_local bool is_ending = false;
  struct Owner {
    ~Owner() {
      is_ending = true;
      delete std::exchange(mine_, nullptr);
    }
  };
  if (is_ending) return nullptr;
  thread_local Owner owner;
  return mine_ = new (std::nothrow) ThreadResources;
}

Settings Call::settings() const {
  Settings settings = current_settings();
  const int threads = options_.threads == as_blas ? blas_threads() : options_.threads;
  if (threads != unset) settings.threads = threads;
  if (options_.strict != unset) settings.strict = options_.strict;
  return settings;
}

Status Call::plan_and_execute(const Problem& problem) {
  if (!machine().backend) return Status::unsupported_types;
  Plan plan;
  const Status status = make_new_plan(problem, plan);
  return status == Status::ok ? execute(problem, plan) : status;
}

Status Call::execute(const Problem& problem, const Plan& plan) {
  if (options_.caller && is_long(plan)) begin_long_work();
  hints_ = {plan.schedule.is_brief, plan.schedule.one_per_group};
  const bool may_log = tuning::may_have_log.load(std::memory_order_relaxed);
  tuning::Log* log = may_log ? tuning::current_state().log : nullptr;
  if (!log) return execute_unlogged(problem, plan);
  const Nanoseconds start = now();
  const Status status = execute_unlogged(problem, plan);
  const Nanoseconds time = now() - start;
  if (status == Status::ok) note(*log, problem, settings().threads, plan.arithmetic.strict, time);
  return status;
}

Status Call::multiply_each(const Problem* problems, Index count) try {
  if (count == 1) return multiply(*problems);
  const Settings whole = settings();
  const Batch batch(problems, count, whole);
  if (batch.work() > long_work) begin_long_work();
  std::vector<Plan> plans(count);
  options_.strict = whole.strict;  // Another thread may change the setting meanwhile.
  for (Index i = 0; i < count; ++i) {
    options_.threads = batch.threads_for(i);
    if (const Status status = make_plan(problems[i], plans[i]); status != Status::ok) return status;
  }

  tuning::Log* log = tuning::current_state().log;
  const StrictRounding rounding(whole.strict);
  const Nanoseconds start = log ? now() : 0;
  const Status status = outcome(batch.execute(plans.data(), machine(), scratch(), *this));
  if (!log || status != Status::ok) return status;
  // The products ran side by side, so each is charged its share of the work.
  const double time_per_work = double(now() - start) / max(batch.work(), 1.0);
  for (Index i = 0; i < count; ++i)
    note(*log, problems[i], batch.threads_for(i), whole.strict,
         Nanoseconds(time_per_work * batch.work_of(i)));
  return status;
} catch (const std::bad_alloc&) {
  return Status::out_of_memory;
}

Status Call::compose(FunctionRef<Status, const CompositeHost&> operation) {
  struct OwnScratch final : Scratch {
    explicit OwnScratch(Buffer& buffer) : buffer(buffer) {}
    Byte* reserve(Index bytes) override { return buffer.grow(bytes); }
    Buffer& buffer;
  };
  Buffer lone;
  OwnScratch own(resources_ ? resources_->composite_scratch : lone);
  const auto multiply_one = [this](const Problem& problem) {
    const Status status = multiply(problem);
    hints_ = {};
    return status;
  };
  const CompositeHost host{machine(), settings(), *this,
                           options_.workspace ? *options_.workspace : own, multiply_one};
  options_.strict = host.settings.strict;  // Another thread may change the setting meanwhile.
  begin_long_work();
  const StrictRounding rounding(host.settings.strict);
  return outcome(operation(host));
}

void Call::begin_long_work() {
  if (Caller* caller = std::exchange(options_.caller, nullptr)) caller->begin_long_work(interrupt_);
}

Byte* Call::reserve(Index bytes) {
  return (resources_ ? resources_->scratch : own_scratch_).grow(bytes);
}

bool Call::reverse_next_pass() {
  static constinit thread_local bool backwards = true;
  return backwards = !backwards;
}

bool Call::finds_cached(const Series (&series)[2], Index count) {
  // L3 answers in 10 to 35 ns, and memory in 80 to 150. The clock takes as long as one more load.
  constexpr Nanoseconds slowest_cache = 55;
  constexpr int probes = 4;
  const Nanoseconds start = now();
  // A sample that stayed the same from call to call would keep itself in the cache.
  const Index chance = start % count;
  unsigned sum = 0;  // Each address waits for the load before it, though it adds nothing.
  for (int probe = 0; probe < probes; ++probe) {
    const Series& one = series[probe % 2];
    const Byte* place = one.first + (chance + probe * count / probes) % count * one.stride;
    asm volatile("" : "+r"(sum));
    sum = static_cast<unsigned>(*static_cast<const volatile Byte*>(place + (sum >> 8)));
  }
  return now() - start < (probes + 1) * slowest_cache;
}

void Call::run(int workers, Index tasks, Task task, const void* context) {
  if (options_.executor) return options_.executor->run(workers, tasks, task, context);
  run_on_pool(workers, tasks, task, context, interrupt_, hints_);
}

}  // namespace gemmkit::runtime
