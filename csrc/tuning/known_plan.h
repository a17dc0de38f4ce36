// A Plan with all that it was made for, so that a like call need not plan again.
#pragma once

#include <algorithm>
#include <cstring>

#include "core/knobs.h"
#include "core/plan.h"
#include "core/problem.h"

namespace gemmkit::tuning {

// A copy of a Problem and of all that it points to. Its addresses are stale and never followed.
class Model {
 public:
  Model() {}
  Model(const Model&) = delete;

  void remember(const Problem& problem);
  const Problem& problem() const { return problem_; }
  // For a Problem that points to nothing else: the same on other operands.
  const Problem& moved_to(Byte* a, Byte* b, Byte* c) {
    problem_.a.data = a, problem_.b.data = b, problem_.c.data = c;
    return problem_;
  }

  // Whether `execute` may use the model's Plan for this Problem.
  bool matches(const Problem& problem) const;

 private:
  Problem problem_;
  Packed packed_a_, packed_b_;
  Epilogue epilogue_;
  union {
    StackAxis stack_[max_stack_axes];
  };
};

inline bool are_alike(const Matrix& x, const Matrix& y) {
  return x.row_stride == y.row_stride && x.col_stride == y.col_stride && x.type == y.type;
}

inline bool are_alike(const Packed* x, const Packed* y) {
  return x && y ? x->bits == y->bits && x->group == y->group : x == y;
}

inline bool are_alike(const Epilogue* x, const Epilogue* y) {
  if (!x || !y) return x == y;
  for (Matrix Epilogue::* part : {&Epilogue::bias, &Epilogue::residual, &Epilogue::scale})
    if (!(x->*part).data != !(y->*part).data || !are_alike(x->*part, y->*part)) return false;
  return x->activation == y->activation;
}

inline void Model::remember(const Problem& problem) {
  problem_ = problem;
  if (problem.packed_a) problem_.packed_a = &(packed_a_ = *problem.packed_a);
  if (problem.packed_b) problem_.packed_b = &(packed_b_ = *problem.packed_b);
  if (problem.epilogue) problem_.epilogue = &(epilogue_ = *problem.epilogue);
  std::copy_n(problem.stack, problem.stack_rank, stack_);
  problem_.stack = stack_;
}

inline bool Model::matches(const Problem& x) const {
  const Problem& y = problem_;
  if (x.m != y.m || x.n != y.n || x.k != y.k || x.stack_rank != y.stack_rank) return false;
  for (int axis = 0; axis < x.stack_rank; ++axis) {
    const StackAxis &p = x.stack[axis], &q = stack_[axis];
    if (p.size != q.size || p.a != q.a || p.b != q.b || p.c != q.c || p.residual != q.residual)
      return false;
  }
  return are_alike(x.a, y.a) && are_alike(x.b, y.b) && are_alike(x.c, y.c) &&
         are_alike(x.packed_a, y.packed_a) && are_alike(x.packed_b, y.packed_b) &&
         are_alike(x.epilogue, y.epilogue) && x.alpha.is_zero() == y.alpha.is_zero() &&
         x.beta.is_zero() == y.beta.is_zero() && x.conj_a == y.conj_a && x.conj_b == y.conj_b &&
         x.a_zero_point == y.a_zero_point && x.b_zero_point == y.b_zero_point;
}

// What else the planner may see. A known Plan must be the very one that it would make now, or the
// bits would depend on earlier calls.
struct Circumstances {
  int threads;
  bool strict, has_one_address, alpha_is_one, beta_is_one;

  static Circumstances of(const Problem& p, int threads, bool strict) {
    return {threads, strict, p.a.data == p.b.data, p.alpha.is_one(), p.beta.is_one()};
  }
  bool operator==(const Circumstances&) const = default;
};

struct KnownPlan {
  Circumstances circumstances{};  // No call has 0 threads, so this then serves nothing.
  Knobs knobs{};
  Plan plan;
  Model model;

  void note(const Problem& problem, const Settings& settings) {
    circumstances = Circumstances::of(problem, settings.threads, settings.strict);
    knobs = settings.knobs;
    model.remember(problem);
  }
  bool serves(const Problem& problem, int threads, bool strict, const Knobs& now) const {
    return circumstances == Circumstances::of(problem, threads, strict) && model.matches(problem) &&
           std::memcmp(&knobs, &now, sizeof knobs) == 0;
  }
};

}  // namespace gemmkit::tuning
