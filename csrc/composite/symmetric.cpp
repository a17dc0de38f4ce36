#include "composite/symmetric.h"

#include "core/blas_kernels.h"
#include "plan/packed_layout.h"

namespace gemmkit {
namespace {

Status scale_only(const SymmetricProblem& p, const CompositeHost& host) {
  return host.multiply({.m = p.m, .n = p.n, .a = p.a, .b = p.b, .c = p.c, .beta = p.beta});
}

void conjugate(const Matrix& matrix, Index rows, Index cols) {
  constexpr bool is_little = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
  const Index size = size_of(matrix.type), sign = is_little ? size - 1 : size / 2;
  for (Index i = 0; i < rows; ++i)
    for (Index j = 0; j < cols; ++j) matrix.at(i, j)[sign] ^= 0x80;
}

// Writes the whole of a square whose lower triangle is `stored`, or with `conj` its conjugate.
class Mirror {
 public:
  Mirror(const FamilyKernels& kernels, bool is_hermitian, bool conj)
      : kernels_(kernels), is_hermitian_(is_hermitian), conj_(conj) {}

  void operator()(const Matrix& stored, Index size, const Matrix& whole) const {
    for (Index first = 0; first < size; first += band) {
      const Index rows = min(band, size - first);
      const Matrix strip = stored.from(first, 0);
      copy(strip, rows, first, whole.from(first, 0), conj_);
      copy(strip.transposed(), first, rows, whole.from(0, first), conj_ != is_hermitian_);
      for (Index i = first; i < first + rows; ++i) {
        copy(stored.from(i, first), 1, i + 1 - first, whole.from(i, first), conj_);
        copy(stored.from(i + 1, i).transposed(), 1, first + rows - i - 1, whole.from(i, i + 1),
             conj_ != is_hermitian_);
      }
    }
    if (is_hermitian_) make_diagonal_real(whole, size);
  }

 private:
  static constexpr Index band = 16;

  void copy(const Matrix& from, Index rows, Index cols, const Matrix& to, bool conj) const {
    if (rows == 0 || cols == 0) return;
    kernels_.pack_lhs(from, rows, cols, {to.data, to.row_stride, cols, 0});
    if (conj) conjugate(to, rows, cols);
  }

  const FamilyKernels& kernels_;
  const bool is_hermitian_, conj_;
};

}  // namespace

void make_diagonal_real(const Matrix& matrix, Index size) {
  const Index part = size_of(matrix.type) / 2;
  for (Index i = 0; i < size; ++i) __builtin_memset(matrix.at(i, i) + part, 0, part);
}

// A band of rows of A is a stored block, a square on the diagonal and a mirrored block. Bands are
// as tall as strict mode's chunks are deep, so the sums are those of a product with the whole
// matrix.
Status multiply_symmetric(const SymmetricProblem& p, const CompositeHost& host) {
  if (p.m == 0 || p.n == 0 || p.alpha.is_zero()) return scale_only(p, host);
  const Index side = min(p.m, strict_kc), size = size_of(p.a.type);
  const Index row_bytes = odd_lines(side * size), bands = ceil_div(p.m, side);
  // The squares of several bands are mirrored side by side.
  constexpr Index mirror_work = 32, max_together = 8;
  const Index together = min(bands, max_together);
  Byte* const squares = host.scratch.reserve(together * side * row_bytes);
  if (!squares) return Status::out_of_memory;
  const auto square = [&](Index band) {
    return Matrix{squares + band % together * side * row_bytes, row_bytes, size, p.a.type};
  };
  const bool is_lower = p.part == Triangle::lower, conj = p.is_hermitian && !is_lower;
  const Matrix lower = is_lower ? p.a : p.a.transposed();
  const Mirror mirror(*host.table().families[int(packing_family(p.a.type))], p.is_hermitian, conj);
  const int workers = useful_workers(host.settings, double(mirror_work * together * side * side));

  for (Index band = 0; band < bands; ++band) {
    if (band % together == 0)
      for_each_task(host.executor, workers, min(together, bands - band), [&](Index task, int) {
        const Index corner = (band + task) * side;
        mirror(lower.from(corner, corner), min(side, p.m - corner), square(task));
      });
    const Index top = band * side, end = min(top + side, p.m);
    const auto add = [&](const Matrix& a, Span depth, bool conj_a) {
      return depth.size() == 0 ? Status::ok
                               : host.multiply({.m = end - top,
                                                .n = p.n,
                                                .k = depth.size(),
                                                .a = a,
                                                .b = p.b.from(depth.begin, 0),
                                                .c = p.c.from(top, 0),
                                                .alpha = p.alpha,
                                                .beta = depth.begin == 0 ? p.beta : Scalar{1},
                                                .conj_a = conj_a});
    };
    Status status = add(lower.from(top, 0), {0, top}, conj);
    if (status == Status::ok) status = add(square(band), {top, end}, false);
    if (status == Status::ok)
      status = add(lower.from(end, top).transposed(), {end, p.m}, conj != p.is_hermitian);
    if (status != Status::ok) return status;
  }
  return Status::ok;
}

// Bands of columns are dealt in turn to a number of parts that the size alone fixes. Each part has
// sums of its own.
Status multiply_symmetric_by_vector(const SymmetricProblem& p, const CompositeHost& host) {
  if (p.m == 0 || p.alpha.is_zero()) return scale_only(p, host);
  constexpr Index band = 16, rows_for_two_parts = 256, max_parts = 16;
  const Index parts = clamp<Index>(p.m / rows_for_two_parts * 2, 1, max_parts);
  const Index vector_bytes = odd_lines(p.m * size_of(p.a.type));
  Byte* const x = host.scratch.reserve((parts + 1) * vector_bytes);
  if (!x) return Status::out_of_memory;
  const int family = static_cast<int>(packing_family(p.a.type));
  const FamilyKernels& kernels = *host.table().families[family];
  kernels.pack_lhs(p.b.transposed(), 1, p.m, {x, 0, p.m, 0});

  const bool by_rows = !p.a.has_contiguous_cols();
  const Matrix a = by_rows ? p.a.transposed() : p.a;
  const bool is_lower = (p.part == Triangle::lower) != by_rows;
  const int workers = static_cast<int>(min<Index>(host.settings.threads, parts));
  for_each_task(host.executor, workers, parts, [&](Index part, int) {
    Byte* const y = x + (part + 1) * vector_bytes;
    __builtin_memset(y, 0, vector_bytes);
    for (Index col = part * band; col < p.m; col += parts * band)
      host.table().blas[family].symmetric(
          {a.data, a.col_stride, p.m, col, min(col + band, p.m), is_lower, by_rows, x, y});
  });
  const Matrix c = p.c.transposed();
  for (Index part = 0; part < parts; ++part) {
    const Scalar beta = part == 0 ? p.beta : Scalar{1};
    kernels.finish({x + (part + 1) * vector_bytes, 0, 0, 0, 1, p.m},
                   {beta.is_zero() ? Matrix{} : c, c, p.alpha, beta, 0, nullptr, nullptr});
  }
  return Status::ok;
}

}  // namespace gemmkit
