// A stack of inner products, which one at a time would each wait for a single chain of sums.
#include "route/routes.h"

namespace gemmkit {

void run_pairs(const Job& job, const Plan& plan, const StackAxis& at, Index count,
               CancelPoller& poller) {
  constexpr Index together = 64;
  alignas(widest_vector) Byte sums[together * sizeof(double)];
  const Subproblem product(job, at);
  const StackAxis& next = job.inner;
  const Index kc = plan.arithmetic.kc;
  Output whole = product.output;
  whole.from.col_stride = whole.to.col_stride = next.c;
  for (Index first = 0; first < count; first += together) {
    const Index cols = min(together, count - first);
    for (Index k = 0; k < job.k; k += kc) {
      const Index depth = min(kc, job.k - k);
      if (poller.stops_before(cols * depth)) return;
      job.tiles(plan.schedule)
          .dot_pairs({product.a.at(0, k) + first * next.a, product.b.at(k, 0) + first * next.b,
                      next.a, next.b, depth, cols, 0, sums, 0});
      job.kernels->finish({sums, 0, 0, first, 1, cols},
                          chunk_output(job, whole, whole.to, k == 0, k + depth == job.k));
    }
  }
}

}  // namespace gemmkit
