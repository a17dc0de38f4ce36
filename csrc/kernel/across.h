// The chain form with one product of a stack in each lane. It suits products too small to fill a
// vector, and stacks whose innermost axis in memory is the stack's own.
#pragma once

#include "core/kernel_table.h"
#include "simd/shuffles.h"

namespace gemmkit {

template <class F>
void multiply_across(const AcrossRun& shared_run) {
  using S = typename F::S;
  using Vector = typename S::Vector;
  const AcrossRun run = shared_run;  // So that a store cannot be taken to change it.
  const auto sum_vector = [&](Index offset, auto load) GEMMKIT_INLINE_LAMBDA {
    Vector sum[F::parts] = {};
    GEMMKIT_UNROLL
    for (int part = 0; part < F::parts; ++part)
      if (run.resume) sum[part] = S::load(run.sums + offset + part * run.part);
    const Byte *a = run.a + offset, *b = run.b + offset;
    for (Index left = run.steps; left > 0; --left, a += run.a_step, b += run.b_step) {
      const Vector lhs = load(a), rhs = load(b);
      if constexpr (F::parts == 1) {
        sum[0] = F::multiply_add(lhs, rhs, sum[0]);
      } else {
        sum[0] = F::multiply_add(S::template shuffle<pick::alternate<1, 0>>(lhs, lhs), rhs, sum[0]);
        sum[1] = F::multiply_add(S::template shuffle<pick::alternate<1, 1>>(lhs, lhs), rhs, sum[1]);
      }
    }
    if constexpr (F::parts == 2) {
      S::store(run.sums + offset + run.part, sum[1]);
      if (!run.suspend) sum[0] = F::combine(sum, run.conj_a, run.conj_b);
    }
    S::store(run.sums + offset, sum[0]);
  };
  const int tail = static_cast<int>(run.count * F::parts % S::lanes);
  const Index whole = run.count * F::parts / S::lanes * Index{sizeof(Vector)};
  for (Index offset = 0; offset < whole; offset += sizeof(Vector))
    sum_vector(offset, [](const Byte* p) GEMMKIT_INLINE_LAMBDA { return S::load(p); });
  if (tail)
    sum_vector(whole, [tail](const Byte* p) GEMMKIT_INLINE_LAMBDA { return S::load(p, tail); });
}

}  // namespace gemmkit
