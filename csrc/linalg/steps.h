// What the recursive factorisations are made of: copies, products, triangular solves and panels.
#pragma once

#include "linalg/stack_walk.h"

namespace gemmkit {

// Hands out the memory of a factorisation. Without any, it only adds up how much that takes.
class FactorMemory {
 public:
  FactorMemory(DType type, Byte* memory) : type_(type), memory_(memory) {}

  Byte* take(Index count, Index size);
  Matrix take_matrix(Index rows, Index cols);
  Byte* take_panel(Index rows, Index cols);
  // Room for a result that cannot be computed where it belongs. Otherwise it has no data.
  Matrix take_stand_in(const Matrix& result, Index rows, Index cols);

  Index used() const { return used_; }  // `largest_index` if that is too much.

 private:
  const DType type_;
  Byte* const memory_;
  Index used_ = 0;
};

// Once a step has failed or been interrupted, the others do nothing.
class FactorSteps {
 public:
  FactorSteps(const LinalgProblem& problem, const CompositeHost& host)
      : type(problem.is_complex() ? DType::c128 : DType::f64),
        kernels(linalg_kernels(*host.machine.backend, problem.is_complex())),
        host_(host) {}

  // It converts between the precisions. The part of `to` outside the triangle becomes zero.
  void copy(const Matrix& from, const Matrix& to, Index rows, Index cols,
            Triangle part = Triangle::all);
  void set_identity(const Matrix& to, Index rows, Index cols);
  void set_nan(const Matrix& to, Index rows, Index cols);
  void set_diagonal_to_one(const Matrix& to, Index size);

  void multiply(const Problem& problem);
  // b = inverse(t) * b, where b is m x n.
  void divide(const Matrix& t, Triangle part, bool is_unit, const Matrix& b, Index m, Index n,
              bool conj = false);

  // Calls body(rows) for all the rows, on as many workers as so many bytes are worth.
  void for_rows(Index rows, Index row_bytes, FunctionRef<void, Span> body);

  // Counts work that is about to be done outside a product, and says whether to leave it undone.
  bool stops_before(Index work);
  Status status() const { return status_; }

  const DType type;
  const LinalgKernels& kernels;

 private:
  const CompositeHost& host_;
  CancelPoller poller_{host_.executor};
  Status status_ = Status::ok;
};

// Where to halve so many columns, so that only the last leaf is narrow.
inline Index first_half(Index width, Index leaf) { return leaf * ceil_div(width, 2 * leaf); }

// A Method takes its memory as it is made. Its `run` factors one matrix, and is false if that
// fails.
template <class Method>
LinalgOutcome run_each(const LinalgProblem& problem, Span matrices, const CompositeHost& host,
                       Scratch& copies) {
  FactorSteps steps(problem, host);
  FactorMemory needs(steps.type, nullptr);
  Method(problem, steps, needs);
  Byte* const reserved = needs.used() < largest_index ? copies.reserve(needs.used()) : nullptr;
  if (!reserved) return {Status::out_of_memory};
  FactorMemory memory(steps.type, reserved);
  Method method(problem, steps, memory);
  LinalgStackWalk walk(problem, matrices.begin);
  bool has_failed = false;
  for (Index left = matrices.size(); left > 0 && steps.status() == Status::ok; --left) {
    has_failed |= !method.run(walk);
    walk.advance();
  }
  return {steps.status(), has_failed};
}

LinalgOutcome run_lu(const LinalgProblem&, Span matrices, const CompositeHost&, Scratch& copies);
LinalgOutcome run_cholesky(const LinalgProblem&, Span matrices, const CompositeHost&,
                           Scratch& copies);
LinalgOutcome run_qr(const LinalgProblem&, Span matrices, const CompositeHost&, Scratch& copies);

}  // namespace gemmkit
