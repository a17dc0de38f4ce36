// The triangle is halved until it is small, which leaves most of the work to ordinary products.
#include "composite/triangular.h"

#include "core/blas_kernels.h"
#include "problem/packed_layout.h"

namespace gemmkit {
namespace {

constexpr Index block = triangle_block;

class Halving {
 public:
  Halving(const TriangularProblem& problem, const CompositeHost& host) : p_(problem), host_(host) {}

  Status run() {
    panels_ = host_.scratch.reserve(workers_for(min(p_.m, block)) * panel_bytes_);
    return panels_ ? halve({0, p_.m}, p_.alpha) : Status::out_of_memory;
  }

 private:
  int workers_for(Index size) const {
    const double work = double(p_.n) * double(size) * (double(size) / 2 + 16) * kernels_.cycles *
                        double(size_of(p_.b.type)) / 2;
    return useful_workers(host_.settings, work);
  }

  // The `near` rows depend on no others, and the `far` ones on those.
  Status halve(Span rows, Scalar alpha) {
    if (rows.size() <= block) {
      run_block(rows, alpha);
      return Status::ok;
    }
    const Index size = block * ceil_div(rows.size(), 2 * block);
    const Index cut = is_lower_ ? rows.begin + size : rows.end - size;
    Span near{rows.begin, cut}, far{cut, rows.end};
    if (!is_lower_) swap(near, far);
    const Problem update{.m = far.size(),
                         .n = p_.n,
                         .k = near.size(),
                         .a = p_.t.from(far.begin, near.begin),
                         .b = p_.b.from(near.begin, 0),
                         .c = p_.b.from(far.begin, 0),
                         .alpha = p_.solves ? Scalar{-1} : alpha,
                         .beta = p_.solves ? alpha : Scalar{1},
                         .conj_a = p_.conj};
    Status status = halve(p_.solves ? near : far, alpha);
    if (status == Status::ok) status = host_.multiply(update);
    if (status != Status::ok) return status;
    return p_.solves ? halve(far, {1}) : halve(near, alpha);
  }

  // Columns of B are independent, so each worker takes whole panels of them through L1.
  void run_block(Span rows, Scalar alpha) const {
    const Index size = rows.size(), last = is_lower_ ? 0 : size - 1, way = is_lower_ ? 1 : -1;
    Matrix triangle = p_.t.from(rows.begin + last, rows.begin + last);
    triangle.row_stride *= way;
    triangle.col_stride *= way;
    const int workers = workers_for(size);
    const Index tasks = min<Index>(ceil_div(p_.n, width_), workers > 1 ? 4 * workers : 1);
    for_each_task(host_.executor, workers, tasks, [&](Index task, int worker) {
      const Span cols = part_of(p_.n, width_, tasks, task);
      (p_.solves ? blas_.solve : blas_.multiply)({.triangle = triangle,
                                                  .b = p_.b.from(rows.begin, cols.begin),
                                                  .size = size,
                                                  .cols = cols.size(),
                                                  .is_unit = p_.is_unit,
                                                  .conj = p_.conj,
                                                  .is_upside_down = !is_lower_,
                                                  .alpha = alpha,
                                                  .panel = panels_ + worker * panel_bytes_});
    });
  }

  const TriangularProblem& p_;
  const CompositeHost& host_;
  const bool is_lower_ = p_.part == Triangle::lower;
  const int family_ = static_cast<int>(packing_family(p_.b.type));
  const FamilyKernels& kernels_ = *host_.table().families[family_];
  const BlasKernels& blas_ = host_.table().blas[family_];
  const Index width_ = kernels_.lanes * triangle_panel_vectors;
  const Index panel_bytes_ = block * width_ * size_of(p_.b.type);
  Byte* panels_ = nullptr;
};

}  // namespace

Status run_triangular(const TriangularProblem& p, const CompositeHost& host) {
  if (p.m == 0 || p.n == 0) return Status::ok;
  if (p.alpha.is_zero()) return host.multiply({.m = p.m, .n = p.n, .a = p.t, .b = p.b, .c = p.b});
  return Halving(p, host).run();
}

}  // namespace gemmkit
