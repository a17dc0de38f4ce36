#include "plan/loops.h"

#include "problem/packed_layout.h"

namespace gemmkit {
namespace {

double stored_size(const Matrix& matrix, const Packed* packed = nullptr) {
  const Index size = size_of(matrix.type);
  if (packed) return packed->bits ? packed->bits / 8.0 + 4 / double(packed->group) : double(size);
  const Index gap = min(magnitude(matrix.row_stride), magnitude(matrix.col_stride));
  return double(clamp(gap, size, cache_line));
}

Levels home_of(const Loops& l) {
  const Job& job = l.job;
  const double products = double(job.products);
  const double a = l.m * l.k * l.a_size * (job.inner.a ? products : 1);
  const double b = l.s.symmetric ? 0 : l.k * l.n * l.b_size * (job.inner.b ? products : 1);
  const double all = a + b + l.m * l.n * l.c_size * products;
  if (l.s.workers == 1 && !l.s.alternates) return l.model.home(all, all);

  // Workers that share a product read the same parts of A or of B.
  const double workers = l.s.workers, each = l.s.split_k_slots ? 1 : max(1.0, workers / products);
  const double lhs_readers = min(each, l.col_tasks);
  const double own = (all + a * (lhs_readers - 1) + b * (each / lhs_readers - 1)) / workers;
  const int per_group = l.model.cores.per_group;
  Levels from = l.model.home(own, per_group ? min(all, own * per_group) : all);
  if (l.s.alternates) {  // The call begins with what the last one left in L2.
    const double kept = min(1.0, double(l.model.caches.l2) / 2 / own) * from.l3;
    from.l3 -= kept;
    from.l2 += kept;
  }
  return from;
}

// A worker that reads an operand again, for its next task or product, may find it nearer.
Levels source_of(const Loops& l, double readings, Index next_in_stack) {
  if (l.job.products > 1 && next_in_stack == 0) return l.model.source(l.task_bytes);
  if (readings <= l.s.workers) return l.home;
  Levels from;
  from.add(l.home, l.s.workers / readings);
  from.add(l.model.source(l.task_bytes), 1 - l.s.workers / readings);
  return from;
}

// Of a block that is packed, and so read in the order in which it lies.
double overshoot_of(const Loops& l, const Matrix& source, double rows, double cols) {
  const bool by_rows = magnitude(source.col_stride) <= magnitude(source.row_stride);
  return by_rows ? l.overshoot(cols * double(magnitude(source.col_stride)), source.row_stride)
                 : l.overshoot(rows * double(magnitude(source.row_stride)), source.col_stride);
}

}  // namespace

Loops::Loops(const Job& planned, const Plan& chosen, const CostModel& prices)
    : job(planned),
      plan(chosen),
      model(prices),
      a_size(stored_size(job.a, job.packed_a)),
      b_size(stored_size(job.b, job.packed_b)),
      c_size(stored_size(job.c)),
      home(home_of(*this)) {}

double Loops::multiply_adds() const {
  constexpr double emulated = 50;  // Strict mode's fused sums, on a CPU that has none.
  const double nominal = 2 * kernels.cycles;
  if (kernels.is_exact) return kernels.group > 1 ? nominal : nominal * c.integer_multiply;
  return job.emulates_fma ? nominal * emulated : nominal;
}

double Loops::converting() const {
  if (s.pack_rhs || kernels.group > 1) return 0;
  if (job.packed_b && job.packed_b->bits) return c.decode;
  return job.b.type == kernels.rhs ? 0 : c.widen;
}

Levels Loops::lhs_source() const {
  return source_of(*this, s.shared_lhs ? 1 : col_tasks, job.inner.a);
}

Levels Loops::rhs_source() const {
  return source_of(*this, s.shared_rhs ? 1 : row_tasks, job.inner.b);
}

double Loops::packing_cycles(const Matrix& source, double lines, double length, double pieces,
                             bool interleaves) const {
  const double groups = interleaves ? lines / kernels.group : lines;
  const double across = max(length / lanes, 1.0);
  const bool is_native = source.type == kernels.accumulator;
  // Only the types that widen to the accumulator without a change of kind have vector code.
  const bool has_vectors =
      is_native || kernels.is_exact || (is_half(source.type) && kernels.accumulator == DType::f32);
  const bool is_narrow = size_of(source.type) < 4;
  const double tail = is_narrow && (!interleaves || length < lanes) ? c.narrow_end : 0;
  if (has_vectors && source.has_contiguous_rows())
    return groups * ((pieces + across * (interleaves ? kernels.group / 2 : 1)) * c.copy + tail);
  const bool transposes = source.type != DType::c128 && (interleaves || kernels.group == 1);
  if (has_vectors && source.has_contiguous_cols() && transposes) {
    // Other types are widened in whole squares of registers, however few lines there are.
    const double vectors_each = is_native ? groups : max(groups, 2 * lanes);
    return across * (c.launch + vectors_each * c.transpose);
  }
  if (is_native && source.col_stride == 2 * size_of(source.type) && source.type != DType::c128 &&
      length >= lanes)
    return lines * (pieces + 2 * across) * c.copy;
  return pieces * (c.launch + lines * (c.copy + tail)) +
         lines * length * gathering_cycles(source.type);
}

void Loops::count_lhs_packing(Work& work) const {
  const double copies = s.shared_lhs ? double(s.col_groups()) : col_tasks;
  if (needs_zero_point_row_sums(job))
    work.packing_cycles += col_tasks * m * (steps / lanes * c.copy + depth_blocks * c.lane_sum);
  if (!s.pack_lhs) return;
  double cycles = 0;
  if (!job.packed_a) {
    cycles = depth_blocks * packing_cycles(job.a, m, k / depth_blocks, 1, false);
  } else if (has_plain_panels(*job.packed_a)) {
    cycles = packing_cycles(panel_matrix(*job.packed_a, 0, 0).transposed(), m, k, 1, false);
  } else {
    cycles = m * k * 4 * c.gather;  // Each element is decoded by itself.
  }
  work.packing_cycles += copies * (cycles + row_tasks * depth_blocks * c.block);
  const double fetched = job.packed_a ? 1 : overshoot_of(*this, job.a, rows, depth);
  work.read({lhs_source(), copies * m * k * a_size * fetched, 0, 0});
  work.read({model.source(2 * lhs_block + rhs_block), copies * m * k * lhs_size, 0, 0});
}

void Loops::count_rhs_packing(Work& work) const {
  const double copies =
      s.shared_rhs ? double(s.row_groups()) : row_tasks * (row_tasks > 1 ? computed : 1);
  double cycles = 0;
  if (job.packed_b)
    cycles = k * (vectors * (c.copy + (job.packed_b->bits ? c.decode : 0)) + col_tiles * c.copy);
  else if (plan.arithmetic.form == Form::dot)
    cycles = depth_blocks * packing_cycles(job.b.transposed(), n, k / depth_blocks, 1, false);
  else
    cycles = packing_cycles(job.b, k, n, col_tiles, kernels.group > 1);
  work.packing_cycles += copies * (cycles + col_blocks * depth_blocks * c.block);
  const double fetched =
      job.packed_b ? 1 : overshoot_of(*this, job.b, depth, s.shared_rhs ? n : width);
  work.read({rhs_source(), copies * k * n * b_size * fetched, 0, 0});
  const double written = s.shared_rhs ? k * n * rhs_size : rhs_block;
  work.read({model.source(written * (1 + b_size / rhs_size)), copies * k * n * rhs_size, 0, 0});
}

double Loops::finishing_cycles() const {
  const double elements = n / vectors;
  double cycles = c.finish_vector;
  if (job.transposes_output(job.c) && !job.c.has_contiguous_rows())
    cycles += c.column_store * elements * max(sum_size / 16, 1 / tile_rows);
  else if (!job.c.has_contiguous_rows())
    cycles += c.scatter * elements + c.finish_vector;
  if (const Epilogue* epilogue = job.epilogue) {
    const bool is_slow = epilogue->activation >= Activation::gelu || epilogue->scale.data;
    cycles += is_slow ? c.activation : c.finish_vector;
    // A bias that differs from row to row of a column-major C is gathered.
    if (epilogue->residual.data && !epilogue->residual.has_contiguous_rows())
      cycles += c.gather * elements;
  }
  return cycles;
}

void Loops::count_output(double side_by_side, double visit_cols, Work& work) const {
  const bool by_rows = magnitude(job.c.col_stride) <= magnitude(job.c.row_stride);
  const Index stride = by_rows ? job.c.row_stride : job.c.col_stride;
  // For a column-major C the two directions change places.
  const double runs = by_rows ? side_by_side : s.sweep_down ? visit_cols : width;
  const double visit = (by_rows ? visit_cols : tile_rows) * c_size;
  const double bytes = m * n * c_size * computed;
  const double jumps =
      bytes / visit * lost_visits(runs, visit, stride) * (s.prefetch_c ? c.prefetched_jump : 1);
  work.read({home, bytes * overshoot((by_rows ? width : rows) * c_size, stride), jumps});
  if (depth_blocks == 1) return;
  // The sums are read and written again for each block of k.
  const double between = rows * cols * sum_size + (rows * a_size + cols * b_size) * depth;
  const double again = depth_blocks - 1;
  work.read({model.source(between), again * m * n * sum_size * computed,
             keeps_partial_sums(plan) ? 0 : again * jumps});
}

}  // namespace gemmkit
