// Products with a symmetric or Hermitian A of which one triangle is stored: BLAS's symm, hemm, symv
// and hemv. docs/numerics.md defines their bits.
#pragma once

#include "composite/host.h"

namespace gemmkit {

// C = alpha * A * B + beta * C. A is m x m, and all three have one type.
struct SymmetricProblem {
  Index m, n;
  Matrix a, b, c;
  Triangle part;      // Of A. Nothing else of it is read,
  bool is_hermitian;  // and then no imaginary part of its diagonal is used.
  Scalar alpha, beta;
};

Status multiply_symmetric(const SymmetricProblem& problem, const CompositeHost& host);

// For an n of 1, and an A with contiguous rows or columns that is Hermitian if it is complex.
Status multiply_symmetric_by_vector(const SymmetricProblem& problem, const CompositeHost& host);

// Gives the first `size` elements of a complex matrix's diagonal an imaginary part of +0.
void make_diagonal_real(const Matrix& matrix, Index size);

}  // namespace gemmkit
