// An element of a bool product is settled by its first true term. On dense data a search for that
// term beats the kernels, which sum all of k; on sparse data it soon gives way to them.
#include "route/routes.h"

namespace gemmkit {
namespace {

constexpr uint64_t high_bits = 0x8080'8080'8080'8080;

// The high bit of each of eight bytes that is not zero.
uint64_t truths_at(const Byte* p) {
  uint64_t word;
  __builtin_memcpy(&word, p, sizeof word);
  return (((word & ~high_bits) + ~high_bits) | word) & high_bits;
}

// Roughly, in cycles for each element of C: the kernels' sums, and their packing of A and B.
double kernel_cycles(const Job& job) {
  return double(job.k) * (1. / 256 + 0.25 / double(job.m) + 0.25 / double(job.n));
}

// Searches a run of the rows of a stack. A step, which takes about two cycles, reads up to eight
// terms. The search may take a quarter of the kernels' time, and an eighth of that in advance.
class TrueTermSearch {
 public:
  TrueTermSearch(const Job& job, Index rows, CancelPoller poller)
      : job_(job),
        poller_(poller),
        steps_per_element_(kernel_cycles(job) / 8),
        credit_(steps_per_element_ * double(rows) * double(job.n) / 8) {}

  // False if it gave up.
  bool settle_row(const Byte* a, const Matrix& b, const Matrix& c) {
    Index j = 0;
    if (!runs_along_k_ && b.has_contiguous_rows())
      for (; j + 8 <= job_.n; j += 8)
        if (!settle_eight(a, b.at(0, j), c.from(0, j))) return false;
    for (; j < job_.n; ++j)
      if (!settle_one(a, b.at(0, j), c.at(0, j))) return false;
    return true;
  }

 private:
  // The terms that may be read now, `per_step` at a time.
  Index affordable(Index elements, Index per_step) {
    credit_ += steps_per_element_ * double(elements);
    const Index steps = Index(clamp(credit_, 0., double(CancelPoller::interval)));
    return min(job_.k, steps * per_step);
  }

  bool pay(Index steps) {
    credit_ -= double(steps);
    return !poller_.stops_before(steps);
  }

  bool settle_one(const Byte* a, const Byte* b, Byte* c) {
    const Index a_step = job_.a.col_stride, b_step = job_.b.row_stride;
    const Index end = affordable(1, runs_along_k_ ? 8 : 1);
    Index k = 0, steps = 0;
    bool is_true = false;
    for (; runs_along_k_ && !is_true && k + 8 <= end; k += 8, ++steps)
      is_true = truths_at(a + k) & truths_at(b + k);
    for (; !is_true && k < end; ++k, ++steps) is_true = (a[k * a_step] != 0) & (b[k * b_step] != 0);
    *c = is_true;
    return (is_true || k == job_.k) && pay(steps);
  }

  bool settle_eight(const Byte* a, const Byte* b, const Matrix& c) {
    const Index a_step = job_.a.col_stride, b_step = job_.b.row_stride;
    const Index end = affordable(8, 1);
    uint64_t truths = 0;
    Index k = 0;
    for (; truths != high_bits && k < end; ++k)
      truths |= truths_at(b + k * b_step) & -uint64_t{a[k * a_step] != 0};
    for (int j = 0; j < 8; ++j) *c.at(0, j) = truths >> (8 * j + 7) & 1;
    return (truths == high_bits || k == job_.k) && pay(k);
  }

  const Job& job_;
  CancelPoller poller_;
  const bool runs_along_k_ = job_.a.has_contiguous_rows() && job_.b.has_contiguous_cols();
  const double steps_per_element_;
  double credit_;
};

}  // namespace

bool finds_true_terms(const Job& job, const Plan& plan, Executor& executor) {
  constexpr double least_search_cycles = 16;      // For an element: a branch that is mispredicted.
  constexpr Index elements_per_worker = 1 << 14;  // Fewer are done before a worker has woken.
  if (job.a.type != DType::boolean || job.b.type != DType::boolean || job.is_scattered() ||
      job.epilogue || !job.beta.is_zero() || job.c_part != Triangle::all ||
      kernel_cycles(job) < least_search_cycles)
    return false;
  const Index rows = job.products * job.m;
  const Index tasks =
      clamp<Index>(rows * job.n / elements_per_worker, 1, min<Index>(rows, plan.schedule.workers));
  bool has_given_up = false;
  for_each_task(executor, plan.schedule.workers, tasks, [&](Index task, int worker) {
    const Span own = part_of(rows, 1, tasks, task);
    TrueTermSearch search(job, own.size(), CancelPoller(executor, worker));
    for (Index row = own.begin; row < own.end;) {
      const StackAxis at = job.locate(row / job.m);
      const Matrix a = moved(job.a, at.a), b = moved(job.b, at.b), c = moved(job.c, at.c);
      for (Index i = row % job.m; i < job.m && row < own.end; ++i, ++row)
        if (!search.settle_row(a.at(i, 0), b, c.from(i, 0)))
          return __atomic_store_n(&has_given_up, true, __ATOMIC_RELAXED);
    }
  });
  return !has_given_up;
}

}  // namespace gemmkit
