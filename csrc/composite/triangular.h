// BLAS's trsm and trmm. docs/numerics.md defines their bits.
#pragma once

#include "composite/host.h"

namespace gemmkit {

// B = alpha * T * B, or alpha * inverse(T) * B. T is m x m and B is m x n, of one type.
struct TriangularProblem {
  bool solves;
  Index m, n;
  Matrix t, b;
  Triangle part;  // Of T. Nothing else of it is read, nor its diagonal if that `is_unit`.
  bool is_unit, conj;
  Scalar alpha;
};

Status run_triangular(const TriangularProblem& problem, const CompositeHost& host);

}  // namespace gemmkit
