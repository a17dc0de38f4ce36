// Products side by side, one in each lane of a vector: kernel/across.h.
#include "route/routes.h"

namespace gemmkit {
namespace {

// An operand of several products: element (line, k) of each is next to that of the one before.
struct Lanes {
  const Byte* data;
  Index line, step;
};

bool lies_in_lanes(const Job& job, const Matrix& x, Index next) {
  return x.type == job.kernels->accumulator && next == size_of(x.type);
}

// `x` is `lines` x `depth` in each of `count` products, which are `next` bytes apart.
Lanes bring(const Job& job, const Matrix& x, Index next, Index lines, Index depth, Index count,
            Byte* buffer) {
  if (lies_in_lanes(job, x, next)) return {x.data, x.row_stride, x.col_stride};
  const Index row = round_up(count * size_of(job.kernels->accumulator), cache_line);
  const auto pack = [&](Byte* from, Index stride, Index rows, Byte* to) {
    job.kernels->pack_lhs({from, stride, next, x.type}, rows, count, {to, row, count, 0});
  };
  // A matrix without gaps is one run, which fills the registers that transpose it.
  if (depth == 1 || x.col_stride == lines * x.row_stride) {
    pack(x.data, x.row_stride, lines * depth, buffer);
    return Lanes{buffer, row, lines * row};
  }
  const Index together = x.row_stride == depth * x.col_stride ? lines : 1;
  for (Index line = 0; line < lines; line += together)
    pack(x.at(line, 0), x.col_stride, together * depth, buffer + line * depth * row);
  return {buffer, depth * row, row};
}

}  // namespace

void run_across(const Job& job, const Plan& plan, const Subproblem& first, const StackAxis& stack,
                Byte* scratch, CancelPoller& poller) {
  const FamilyKernels& kernels = *job.kernels;
  const Index m = job.m, n = job.n, kc = plan.arithmetic.kc, size = size_of(kernels.accumulator);
  const Span depth = first.depth;
  // In place, a few rows at a time are read in long runs. Copies have to fit their buffers.
  const bool copies =
      !lies_in_lanes(job, first.a, stack.a) || !lies_in_lanes(job, first.b, stack.b);
  constexpr Index buffer_lines = across_bytes / cache_line, rows_in_place = 8;
  const Index step =
      min(depth.size(), copies ? buffer_lines / max<Index>(max(m, n), 2) : rows_in_place);
  const Index row =
      buffer_lines / max(m * n * kernels.parts, copies ? max(m, n) * step : 1) * cache_line;
  Byte *const sums = scratch + 2 * across_bytes, *const totals = scratch + 3 * across_bytes;

  for (Index done = 0, count; done < stack.size; done += count) {
    count = min(row / size, stack.size - done);
    const Matrix a = moved(first.a, done * stack.a),
                 b = moved(first.b, done * stack.b).transposed();
    for (Index k = depth.begin, end; k < depth.end; k = end) {
      const Index chunk = round_down(k, kc), chunk_end = min(chunk + kc, depth.end);
      end = min(k + step, chunk_end);
      if (poller.stops_before(count * m * n * (end - k))) return;
      const Lanes lhs = bring(job, a.from(0, k), stack.a, m, end - k, count, scratch);
      const Lanes rhs =
          bring(job, b.from(0, k), stack.b, n, end - k, count, scratch + across_bytes);
      for (Index i = 0; i < m; ++i)
        for (Index j = 0; j < n; ++j)
          kernels.across({lhs.data + i * lhs.line, rhs.data + j * rhs.line, lhs.step, rhs.step,
                          end - k, count, sums + (i * n + j) * row, m * n * row, k > chunk,
                          end < chunk_end, job.conj_a, job.conj_b});
      if (end < chunk_end) continue;

      // To `finish`, the elements of one product are a column.
      const Matrix& c = first.output.to;
      const Index together = n == 1 || c.row_stride == n * c.col_stride ? m : 1;
      for (Index i = 0; i < m; i += together) {
        Output whole = first.output;
        whole.to = {c.at(i, 0) + done * stack.c, n == 1 ? c.row_stride : c.col_stride, stack.c,
                    c.type};
        if (whole.from.data) whole.from = whole.to;
        const Matrix partial{totals + i * n * row, row, size, kernels.accumulator};
        kernels.finish({sums + i * n * row, row, 0, 0, together * n, count},
                       chunk_output(job, whole, partial, chunk == depth.begin, end == depth.end));
      }
    }
  }
}

}  // namespace gemmkit
