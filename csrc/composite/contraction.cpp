#include "composite/contraction.h"

namespace gemmkit {
namespace {

// Lines beyond these make a tile no faster; with fewer than the second, a call costs more than a
// copy.
constexpr Index enough_lines = 64, few_lines = 8;
// Gathering those few pays only if each element is then used so many times.
constexpr double min_uses = 16;

bool follows(const StackAxis& outer, const StackAxis& inner, Index StackAxis::* operand) {
  return outer.*operand == inner.*operand * inner.size;
}

// Outermost in that operand first, and otherwise as they were.
void sort_by(StackAxis* axes, int count, Index StackAxis::* operand) {
  for (int next = 1; next < count; ++next)
    for (int i = next; i > 0 && magnitude(axes[i - 1].*operand) < magnitude(axes[i].*operand); --i)
      swap(axes[i - 1], axes[i]);
}

// Joins neighbours that line up in every operand, and returns how many are left.
int merge(StackAxis* axes, int count) {
  int last = 0;
  for (int next = 1; next < count; ++next) {
    StackAxis axis = axes[next];
    if (follows(axes[last], axis, &StackAxis::a) && follows(axes[last], axis, &StackAxis::b) &&
        follows(axes[last], axis, &StackAxis::c))
      axis.size *= axes[last--].size;
    axes[++last] = axis;
  }
  return min(count, last + 1);
}

// Appends an axis of a tensor, as part of the one before if it continues that.
void append(Scatter::Dimension* axes, int& rank, Index size, Index stride) {
  if (rank > 0 && axes[rank - 1].stride == size * stride) size *= axes[--rank].size;
  axes[rank++] = {size, stride};
}

}  // namespace

Index Contraction::take_depth(Stride operand, Scatter& tensor) {
  Index depth = 1;
  tensor.depth[0] = {1, 0};
  for (const StackAxis* axis = summed_; axis < summed_ + summed_count_; ++axis) {
    append(tensor.depth, tensor.depth_rank, axis->size, axis->*operand);
    depth *= axis->size;
  }
  tensor.depth_rank = max(tensor.depth_rank, 1);
  return depth;
}

// Takes from the kept indices those of one operand that make the best rows or columns. They have to
// line up in C. Contiguous ones count for more, since the kernels move them as vectors.
Index Contraction::take_lines(Stride operand, Stride other, bool gathers, Scatter& tensor,
                              Index& c_stride) {
  const Index size = size_of(operand == &StackAxis::a ? problem_.a.type : problem_.b.type);
  // Those of A are taken last, when the other operand's are gone from the list.
  double uses = operand == &StackAxis::a ? double(problem_.n) : 1;
  for (const StackAxis* axis = kept_; axis < kept_ + kept_count_; ++axis)
    if (!(axis->*operand)) uses *= double(axis->size);
  int first = 0, end = 0;
  Index best = 0, lines = 1;
  for (int last = 0; last < kept_count_; ++last) {
    if (kept_[last].*other) continue;
    const StackAxis& inner = kept_[last];
    const bool writes_runs = inner.c == size_of(problem_.c.type),
               reads_runs = inner.*operand == size;
    // With few uses, moving elements one by one costs more than even the narrowest tiles waste.
    const Index weight = writes_runs && reads_runs && uses < min_uses && !gathers
                             ? enough_lines
                             : (writes_runs ? 8 : 1) * (reads_runs ? 2 : 1);
    int from = last;
    Index count = inner.size;
    for (; from > 0 && !(kept_[from - 1].*other) &&
           follows(kept_[from - 1], kept_[from], &StackAxis::c) &&
           (gathers || (inner.size < few_lines && uses >= min_uses));
         --from)
      count *= kept_[from - 1].size;
    const Index score = weight * min(count, enough_lines);
    if (score > best || (score == best && count > lines)) {
      best = score;
      lines = count;
      first = from;
      end = last + 1;
    }
  }
  tensor.lines[0] = {1, 0};
  for (int axis = first; axis < end; ++axis)
    append(tensor.lines, tensor.line_rank, kept_[axis].size, kept_[axis].*operand);
  tensor.line_rank = max(tensor.line_rank, 1);
  c_stride = end ? kept_[end - 1].c : 0;
  for (int axis = end; axis < kept_count_; ++axis) kept_[axis - (end - first)] = kept_[axis];
  kept_count_ -= end - first;
  return lines;
}

Problem& Contraction::lower(bool in_order) {
  Problem& p = problem_;
  double a_lines = 1, b_lines = 1;
  for (const StackAxis* axis = kept_; axis < kept_ + kept_count_; ++axis) {
    if (axis->size == 0) return p;  // C is empty.
    a_lines *= axis->a ? double(axis->size) : 1;
    b_lines *= axis->b ? double(axis->size) : 1;
  }
  // The larger operand is then read in its own order, and perhaps in place.
  if (!in_order)
    sort_by(summed_, summed_count_, a_lines >= b_lines ? &StackAxis::a : &StackAxis::b);
  p.k = take_depth(&StackAxis::a, tensor_a_);
  take_depth(&StackAxis::b, tensor_b_);

  sort_by(kept_, kept_count_, &StackAxis::c);
  kept_count_ = merge(kept_, kept_count_);
  // Whatever is left to the stack would have the other operand gathered again and again.
  const bool gathers = tensor_a_.depth_rank > 1 || tensor_b_.depth_rank > 1;
  p.n = take_lines(&StackAxis::b, &StackAxis::a, gathers, tensor_b_, p.c.col_stride);
  p.m = take_lines(&StackAxis::a, &StackAxis::b, gathers, tensor_a_, p.c.row_stride);
  p.stack = kept_;
  p.stack_rank = kept_count_;

  const auto matrix = [&](Matrix x, const Scatter& tensor, const Scatter*& scatter) {
    x.row_stride = tensor.lines[tensor.line_rank - 1].stride;
    x.col_stride = tensor.depth[tensor.depth_rank - 1].stride;
    if (p.k > 0 && tensor.line_rank + tensor.depth_rank > 2) scatter = &tensor;
    return x;
  };
  p.a = with_plain_strides(matrix(p.a, tensor_a_, p.scatter_a), p.m, p.k);
  p.b = with_plain_strides(matrix(p.b, tensor_b_, p.scatter_b).transposed(), p.k, p.n);
  p.c = with_plain_strides(p.c, p.m, p.n);
  return p;
}

}  // namespace gemmkit
