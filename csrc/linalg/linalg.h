// np.linalg's factorisations, on a stack of matrices. docs/linalg.md has their contracts.
#pragma once

#include "composite/host.h"
#include "core/linalg_kernels.h"

namespace gemmkit {

struct LinalgAxis {
  Index size;
  Index strides[operand::count];
};

// No size is zero. The operands are float32, float64 or their complex types, all real or all
// complex but for results that are always real. An operand that the operation lacks has no data.
struct LinalgProblem {
  LinalgShape shape;
  Matrix operands[operand::count];
  const LinalgAxis* axes = nullptr;  // Outermost first.
  int rank = 0;

  Index count() const {
    Index matrices = 1;
    for (int axis = 0; axis < rank; ++axis) matrices *= axes[axis].size;
    return matrices;
  }
  bool is_complex() const { return gemmkit::is_complex(operands[operand::a].type); }
};

// Whether the matrices are small enough to take a lane each.
bool fits_lanes(const LinalgShape& shape);
// Whether they do. That decides the bits, so in strict mode only the shape has a say.
bool takes_lanes(const LinalgProblem& problem, bool strict);

inline bool is_spectral(LinalgOperation operation) {
  return operation == LinalgOperation::eigh || operation == LinalgOperation::svd;
}

// For one matrix, roughly in the multiply-adds of a float32 product that would take as long.
double work_per_matrix(const LinalgProblem& problem);

struct LinalgOutcome {
  Status status = Status::ok;
  // Some matrix was singular or indefinite, or did not converge. Only its own results are NaN.
  bool has_failed = false;

  void add(const LinalgOutcome& part) {
    if (status == Status::ok) status = part.status;
    has_failed |= part.has_failed;
  }
};

// The whole stack, of a shape that `fits_lanes`.
LinalgOutcome run_in_lanes(const LinalgProblem& problem, const CompositeHost& host);

// Some matrices of the stack, one after the other, by recursion around products. Not for an
// operation that `is_spectral`. `copies` holds the factors, since the host's scratch serves trsm.
LinalgOutcome run_by_recursion(const LinalgProblem& problem, Span matrices,
                               const CompositeHost& host, Scratch& copies);

}  // namespace gemmkit
