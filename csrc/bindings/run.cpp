#include "bindings/run.h"

#include <utility>

#include "bindings/float_errors.h"
#include "bindings/forced.h"
#include "bindings/options.h"
#include "bindings/plan_cache.h"
#include "bindings/repeat.h"
#include "bindings/signals.h"
#include "bindings/workspace.h"

namespace gemmkit::bindings {
namespace {

// About 5 microseconds of float32 multiply-adds.
constexpr double tiny_work = 320'000;

struct Result {
  Status status;
  bool interrupted;
  runtime::FloatFlags flags;
};

// The Call's destructor has run by the time this returns, before the GIL is taken back.
Result compute(const Job& job, const runtime::CallOptions& options) {
  runtime::Call call(options);
  if (job.reports_float_errors) runtime::take_float_flags();
  const Status status = job.plan         ? call.execute(*job.problems, *job.plan)
                        : job.count == 1 ? call.multiply(*job.problems)
                                         : call.multiply_each(job.problems, job.count);
  return {status, call.interrupted(), job.reports_float_errors ? runtime::take_float_flags() : 0};
}

Result compute_without_gil(Job job, runtime::CallOptions options) {
  Plan copy;  // Another thread may evict a cached Plan.
  if (job.plan) job.plan = &(copy = *job.plan);
  PyThreadState* thread = PyEval_SaveThread();
  options.poll = signal_poll();
  options.poll_context = thread;
  const Result result = compute(job, options);
  PyEval_RestoreThread(thread);
  return result;
}

[[gnu::cold]] Outcome run_forced(Job job, const runtime::CallOptions& options,
                                 const Arguments& arguments) {
  Plan plan;
  const Status status = runtime::Call(options).make_plan(*job.problems, plan, forced_choices());
  if (status == Status::unsupported_types) return Outcome::declined;
  if (status != Status::ok) {
    refuse_forced_choices();
    return Outcome::failed;
  }
  job.plan = &plan;
  return run(std::move(job), arguments);
}

}  // namespace

bool is_worth_releasing_gil(const Job& job) {
  const Problem* first = job.problems;
  if (job.count == 1 && first->stack_rank == 0 && (first->m | first->n | first->k) < 32)
    return false;
  double total = 0;
  for (Index i = 0; i < job.count && total <= tiny_work; ++i) {
    const Problem& problem = job.problems[i];
    // The margins stand for reading and writing the operands, which is all that thin products do.
    double work = (problem.m + 4.0) * (problem.n + 4.0) * (problem.k + 4.0);
    for (int axis = 0; axis < problem.stack_rank; ++axis) work *= problem.stack[axis].size;
    total += work;
  }
  return total > tiny_work;
}

bool read_call_options(const Arguments& arguments, runtime::CallOptions& options) {
  if (!arguments.has_any(arg::call_options)) return true;
  if (PyObject* strict = arguments[arg::strict]) {
    if (!PyBool_Check(strict)) return false;
    options.strict = strict == Py_True;
  }
  if (PyObject* workspace = arguments[arg::workspace])
    if (!(options.workspace = as_workspace(workspace))) return false;
  return read_integer(arguments[arg::threads], 1, max_threads, options.threads);
}

Outcome run(Job&& job, const Arguments& arguments) {
  runtime::CallOptions options;
  if (!read_call_options(arguments, options)) return Outcome::declined;
  if (!job.plan && job.count == 1) {
    if (forced_choices()) return run_forced(job, options, arguments);
    if (const CachedPlan* cached = find_plan(*job.problems, options)) job.plan = &cached->plan;
  }
  if (job.threads) options.threads = job.threads;
  auto* workspace = static_cast<runtime::Workspace*>(options.workspace);
  if (workspace && !workspace->try_acquire()) {
    PyErr_SetString(PyExc_RuntimeError,
                    "This Workspace is in use by another call. Give each thread its own.");
    return Outcome::failed;
  }
  const bool may_hold_trial = !job.plan && job.count == 1;
  const Result result = may_hold_trial || is_worth_releasing_gil(job)
                            ? compute_without_gil(job, options)
                            : compute(job, options);
  if (workspace) workspace->release();

  if (result.interrupted) return ensure_interrupt_error(), Outcome::failed;
  if (result.status == Status::out_of_memory) {
    PyErr_SetString(PyExc_MemoryError, "Cannot allocate scratch memory for the product.");
    return Outcome::failed;
  }
  if (result.status != Status::ok) return Outcome::declined;
  if (result.flags && !report_float_errors(result.flags)) return Outcome::failed;
  return Outcome::done;
}

PyObject* run_product(Rules rules, const Arguments& arguments, Product& product, const Plan* plan,
                      int threads) {
  PyObject* c = provide_result(arguments, product);
  if (!c) return nullptr;
  const Outcome outcome =
      run({&product.problem, 1, plan, rules == Rules::matmul, threads}, arguments);
  if (outcome != Outcome::done) {
    Py_DECREF(c);
    return outcome == Outcome::declined ? declined() : nullptr;
  }
  if (rules == Rules::matmul && !arguments.has_any(~arg::operands) && !plan &&
      product.result_rank == 2 && !is_worth_releasing_gil({&product.problem}))
    remember_matmul(arguments[arg::a], arguments[arg::b], c, product.problem);
  const bool is_scalar = product.result_rank == 0 && !arguments[arg::c];
  return is_scalar ? PyArray_Return(reinterpret_cast<PyArrayObject*>(c)) : c;
}

}  // namespace gemmkit::bindings
