#include "generated/run.h"

#include "problem/packed_layout.h"

namespace gemmkit {
namespace {

// Several products at once need a single chunk and no epilogue.
void run_products(const Job& job, const Plan& plan, const Subproblem& product, Index count,
                  const Region& region, Byte* scratch, CancelPoller& poller) {
  const ScratchLayout& layout = plan.scratch;
  const Index kc = plan.arithmetic.kc, row = region.rows.begin, col = region.cols.begin;
  Epilogue epilogue;
  const Output whole = product.output_from(row, col, epilogue);
  const Matrix partial = staging_or(whole.to, job, layout, scratch);
  for (Index k = 0; k < job.k; k += kc) {
    if (k > 0 && poller.stops_before(region.rows.size() * region.cols.size() * kc)) return;
    const bool is_last = k + kc >= job.k;
    const Byte* b = job.packed_b ? panel_matrix(*job.packed_b, k, col).data : product.b.at(k, col);
    plan.generated->multiply(
        {product.a.at(row, k), b, region.rows.size(), region.cols.size(), is_last, count,
         job.inner.a, job.inner.b, job.inner.c, scratch + layout.lhs, scratch, job.kernels},
        chunk_output(job, whole, partial, k == 0, is_last));
  }
}

}  // namespace

void run_generated(const Job& job, const Plan& plan, const StackAxis& at, Index count,
                   const Region& region, Byte* scratch, CancelPoller& poller) {
  const Index together = job.k <= plan.arithmetic.kc && !job.epilogue ? count : 1;
  const StackAxis& next = job.inner;
  for (Index i = 0; i < count; i += together) {
    const StackAxis here{1, at.a + i * next.a, at.b + i * next.b, at.c + i * next.c,
                         at.residual + i * next.residual};
    run_products(job, plan, Subproblem(job, here), together, region, scratch, poller);
  }
}

void run_generated_without_driver(const Problem& p, const Plan& plan,
                                  const FamilyKernels& kernels) {
  alignas(cache_line) Byte scratch[stack_scratch_bytes];
  const Signature& signature = plan.generated->signature;
  const Matrix c{p.c.data, signature.c.row, signature.c.col, p.c.type};
  const bool is_plain = c.type == kernels.accumulator && c.has_contiguous_rows();
  const Byte *a = p.a.data, *b = p.b.data;
  if (plan.schedule.transposed) swap(a, b);
  plan.generated->multiply({a, b, signature.m, signature.n, true, 1, 0, 0, 0,
                            scratch + plan.scratch.lhs, scratch, &kernels},
                           {p.beta.is_zero() ? Matrix{} : c, c, p.alpha, p.beta, 0, nullptr,
                            is_plain ? nullptr : kernels.finish});
}

}  // namespace gemmkit
