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
    traits_ = traits_of(problem);
  }

  const Problem& problem() const { return problem_; }

  // Whether the key's Plan can run `x`. It is the Plan that `x` would get itself only if they also
  // agree on whether A and B have one address.
  GEMMKIT_INLINE bool matches(const Problem& x) const {
    const Problem& y = problem_;
    if (traits_of(x) != traits_ || x.m != y.m || x.n != y.n || x.k != y.k ||
        !have_one_layout(x.a, y.a) || !have_one_layout(x.b, y.b) || !have_one_layout(x.c, y.c))
      return false;
    for (int axis = 0; axis < x.stack_rank; ++axis)
      if (x.stack[axis] != stack_[axis]) return false;
    return (!x.packed_b || x.packed_b->has_format_of(packed_b_)) &&
           (!x.epilogue || are_alike(*x.epilogue, epilogue_));
  }

 private:
  // All the small fields in one word, most of which is a constant to an inlined caller.
  GEMMKIT_INLINE static uint64_t traits_of(const Problem& p) {
    const uint64_t types = int(p.a.type) | int(p.b.type) << 4 | int(p.c.type) << 8;
    const uint64_t flags = p.alpha.is_zero() | p.beta.is_zero() << 1 | p.conj_a << 2 |
                           p.conj_b << 3 | !p.packed_a << 4 | !p.packed_b << 5 | !p.epilogue << 6 |
                           int(p.c_part) << 7 | !p.scatter_a << 9 | !p.scatter_b << 10;
    const uint64_t zero_points =
        uint32_t(uint16_t(p.a_zero_point)) << 16 | uint16_t(p.b_zero_point);
    return zero_points << 32 | uint64_t(p.stack_rank) << 24 | flags << 12 | types;
  }
  static bool have_one_layout(const Matrix& x, const Matrix& y) {
    return x.row_stride == y.row_stride && x.col_stride == y.col_stride;
  }
  static bool are_alike(const Epilogue& x, const Epilogue& y) {
    const auto agree = [](const Matrix& p, const Matrix& q) {
      return !p.data == !q.data && p.type == q.type && have_one_layout(p, q);
    };
    for (const auto matrix : shared_matrices)
      if (!agree(x.*matrix, y.*matrix)) return false;
    return agree(x.residual, y.residual) && x.activation == y.activation &&
           !x.visitor == !y.visitor;
  }

  uint64_t traits_;
  Problem problem_;
  Packed packed_a_, packed_b_;
  Epilogue epilogue_;
  union {
    StackAxis stack_[max_stack_axes];  // In a union, so that unused axes are never written.
  };
};

}  // namespace gemmkit
