// A Problem without its memory: what tells one Plan's problems from another's.
#pragma once

#include "core/problem.h"

namespace gemmkit {

// It holds a copy of a Problem and of all that it points to, which can be planned but never run:
// the addresses say only which operands are there, and whether B is A itself.
class ProblemKey {
 public:
  explicit ProblemKey(const Problem& problem) { assign(problem); }
  ProblemKey(const ProblemKey&) = delete;

  void assign(const Problem& problem) {
    problem_ = problem;
    if (problem.packed_a) problem_.packed_a = &(packed_a_ = *problem.packed_a);
    if (problem.packed_b) problem_.packed_b = &(packed_b_ = *problem.packed_b);
    if (problem.epilogue) problem_.epilogue = &(epilogue_ = *problem.epilogue);
    for (int axis = 0; axis < problem.stack_rank; ++axis) stack_[axis] = problem.stack[axis];
    problem_.stack = stack_;
  }

  const Problem& problem() const { return problem_; }

  // Whether the key's Plan can run `x`. It is the Plan that `x` would get itself only if they also
  // agree on whether A and B have one address.
  GEMMKIT_INLINE bool matches(const Problem& x) const {
    const Problem& y = problem_;
    if (x.m != y.m || x.n != y.n || x.k != y.k || x.stack_rank != y.stack_rank) return false;
    for (int axis = 0; axis < x.stack_rank; ++axis)
      if (x.stack[axis] != stack_[axis]) return false;
    return are_alike(x.a, y.a) && are_alike(x.b, y.b) && are_alike(x.c, y.c) &&
           are_alike(x.packed_a, y.packed_a) && are_alike(x.packed_b, y.packed_b) &&
           are_alike(x.epilogue, y.epilogue) && x.alpha.is_zero() == y.alpha.is_zero() &&
           x.beta.is_zero() == y.beta.is_zero() && x.conj_a == y.conj_a && x.conj_b == y.conj_b &&
           x.c_part == y.c_part && x.a_zero_point == y.a_zero_point &&
           x.b_zero_point == y.b_zero_point;
  }

 private:
  static bool are_alike(const Matrix& x, const Matrix& y) {
    return x.row_stride == y.row_stride && x.col_stride == y.col_stride && x.type == y.type;
  }
  static bool are_alike(const Packed* x, const Packed* y) {
    return x && y ? x->bits == y->bits && x->group == y->group : x == y;
  }
  static bool are_alike(const Epilogue* x, const Epilogue* y) {
    if (!x || !y) return x == y;
    const auto agree = [](const Matrix& p, const Matrix& q) {
      return !p.data == !q.data && are_alike(p, q);
    };
    return agree(x->bias, y->bias) && agree(x->residual, y->residual) &&
           agree(x->scale, y->scale) && x->activation == y->activation;
  }

  Problem problem_;
  Packed packed_a_, packed_b_;
  Epilogue epilogue_;
  union {
    StackAxis stack_[max_stack_axes];  // In a union, so that unused axes are never written.
  };
};

}  // namespace gemmkit
