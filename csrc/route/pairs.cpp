// Inner products, which one at a time would each wait for a single chain of sums.
#include "route/routes.h"

namespace gemmkit {

void run_pairs(const Job& job, const Plan& plan, const StackAxis& at, Index count,
               CancelPoller& poller) {
  constexpr Index together = 64;
  alignas(widest_vector) Byte sums[together * 2 * sizeof(double)];
  const Subproblem product(job, at);
  const StackAxis& next = job.inner;
  const Index kc = plan.arithmetic.kc;
  const auto sum_up = [&](Index first, Index k, Index a_next, Index b_next, Index cols) {
    job.tiles(plan.schedule)
        .dot_pairs({product.a.at(0, k) + first * next.a,
                    product.b.at(k, 0) + first * next.b,
                    a_next,
                    b_next,
                    min(kc, job.k - k),
                    cols,
                    0,
                    sums,
                    0,
                    {},
                    job.conj_a,
                    job.conj_b});
  };
  Output whole = product.output;
  for (Index k = 0; job.products == 1 && k < job.k;) {
    const Index chunks = clamp<Index>((job.k - k) / kc, 1, together);
    if (poller.stops_before(chunks * kc)) return;
    sum_up(0, k, kc * product.a.col_stride, kc * product.b.row_stride, chunks);
    for (Index j = 0; j < chunks; ++j, k += kc)
      job.kernels->finish({sums + j * size_of(job.kernels->accumulator), 0, 0, 0, 1, 1},
                          chunk_output(job, whole, whole.to, k == 0, k + kc >= job.k));
  }
  if (job.products == 1) return;
  whole.from.col_stride = whole.to.col_stride = next.c;
  for (Index first = 0; first < count; first += together) {
    const Index cols = min(together, count - first);
    for (Index k = 0; k < job.k; k += kc) {
      const Index depth = min(kc, job.k - k);
      if (poller.stops_before(cols * depth)) return;
      sum_up(first, k, next.a, next.b, cols);
      job.kernels->finish({sums, 0, 0, first, 1, cols},
                          chunk_output(job, whole, whole.to, k == 0, k + depth == job.k));
    }
  }
}

void sum_chunks_as_pairs(const Job& job, const Plan& plan, const Subproblem& product, Span depth,
                         const Matrix& sums, CancelPoller& poller) {
  alignas(widest_vector) Byte found[2 * dot_cols * 2 * sizeof(double)];
  const Index kc = plan.arithmetic.kc;
  Index row = 0;
  // All the whole chunks at once, and then a short last one.
  for (Index k = depth.begin; k < depth.end;) {
    const Index chunks = max<Index>((depth.end - k) / kc, 1);
    if (poller.stops_before(chunks * kc)) return;
    job.tiles(plan.schedule)
        .dot_pairs({.a = product.a.at(0, k),
                    .b = product.b.at(k, 0),
                    .a_row = kc * product.a.col_stride,
                    .b_col = kc * product.b.row_stride,
                    .depth = min(kc, depth.end - k),
                    .cols = chunks,
                    .b_ahead = 0,
                    .sums = found,
                    .sums_row = 0,
                    .conj_a = job.conj_a,
                    .conj_b = job.conj_b});
    for (Index j = 0; j < chunks; ++j)
      job.kernels->finish({found + j * size_of(sums.type), 0, 0, 0, 1, 1},
                          scaled_copy(sums.from(row + j, 0)));
    row += chunks;
    k += chunks * kc;
  }
}

}  // namespace gemmkit
