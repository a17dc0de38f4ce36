#include "composite/symmetric.h"

#include "core/blas_kernels.h"
#include "problem/packed_layout.h"

namespace gemmkit {
namespace {

Status scale_only(const SymmetricProblem& p, const CompositeHost& host) {
  return host.multiply({.m = p.m, .n = p.n, .a = p.a, .b = p.b, .c = p.c, .beta = p.beta});
}

}  // namespace

void make_diagonal_real(const Matrix& matrix, Index size) {
  const Index part = size_of(matrix.type) / 2;
  for (Index i = 0; i < size; ++i) __builtin_memset(matrix.at(i, i) + part, 0, part);
}

// Each square on the diagonal is written out. The stored block below it then serves twice while it
// is in the cache: as it is for the rows below, and mirrored for the square's own rows. Squares are
// as wide as strict mode's chunks are deep, and every row of C meets them in order, so the sums are
// those of a product with the whole matrix.
Status multiply_symmetric(const SymmetricProblem& p, const CompositeHost& host) {
  if (p.m == 0 || p.n == 0 || p.alpha.is_zero()) return scale_only(p, host);
  const Index side = min(p.m, strict_kc), size = size_of(p.a.type);
  const Index row_bytes = odd_lines(side * size);
  Byte* const memory = host.scratch.reserve(side * row_bytes);
  if (!memory) return Status::out_of_memory;
  const bool is_lower = p.part == Triangle::lower, conj = p.is_hermitian && !is_lower;
  const bool conj_mirrored = conj != p.is_hermitian;
  const Matrix lower = is_lower ? p.a : p.a.transposed();
  // The square lies as C does, so that the product need not transpose it.
  const bool by_cols = !p.c.has_contiguous_rows();
  const Matrix written{memory, row_bytes, size, p.a.type};
  const Matrix square = by_cols ? written.transposed() : written;
  const auto add = [&](const Matrix& a, Span rows, Span depth, bool conj_a) {
    if (rows.size() == 0 || depth.size() == 0) return Status::ok;
    return host.multiply({.m = rows.size(),
                          .n = p.n,
                          .k = depth.size(),
                          .a = a,
                          .b = p.b.from(depth.begin, 0),
                          .c = p.c.from(rows.begin, 0),
                          .alpha = p.alpha,
                          .beta = depth.begin == 0 ? p.beta : Scalar{1},
                          .conj_a = conj_a});
  };

  for (Index top = 0; top < p.m; top += side) {
    const Span own{top, min(top + side, p.m)}, below{own.end, p.m};
    host.table().blas[int(packing_family(p.a.type))].mirror(
        {.lower = lower.from(top, top),
         .size = own.size(),
         .conj_lower = by_cols ? conj_mirrored : conj,
         .conj_upper = by_cols ? conj : conj_mirrored,
         .whole = memory,
         .whole_row = row_bytes});
    if (p.is_hermitian) make_diagonal_real(square, own.size());
    const Matrix block = lower.from(below.begin, top);
    Status status = add(square, own, own, false);
    if (status == Status::ok) status = add(block, below, own, conj);
    if (status == Status::ok) status = add(block.transposed(), own, below, conj_mirrored);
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
