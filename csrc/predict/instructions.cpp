// Cycles that one product would take on one core if none of its data were farther than L2.
#include "predict/model.h"

namespace gemmkit::predict {
namespace {

// In place of one instruction, on a CPU that has to emulate strict mode's fused sums.
constexpr double emulated_fmas = 50;

// Cycles that L2 takes for one step of one row of A, and of one column of B.
struct Feed {
  double lhs, rhs;
};

// Of one multiply-add of the family, in those of float32.
double fmas_per_sum(const Loops& l) {
  const Costs& c = l.costs;
  if (l.kernels.group > 1 && !l.kernels.is_exact) return c.bf16_dot_fmas;
  if (l.kernels.group > 1) return l.kernels.cycles > 0.5 ? c.widening_dot_fmas : 1;
  if (l.kernels.is_exact) return 2 * l.kernels.cycles * c.integer_fmas;
  return 2 * l.kernels.cycles *
         (l.job.table == l.hardware.machine.backend->kernels ? 1 : emulated_fmas);
}

// What it takes to turn a vector of B as it is stored into one that can be multiplied.
double fmas_per_rhs(const Loops& l) {
  if (&l.tiles == &l.kernels.tiles || l.s.transposes_rhs) return 0;
  return l.tiles.bits == 16  ? l.costs.widen_fmas
         : l.tiles.bits == 8 ? l.costs.decode8_fmas
                             : l.costs.decode4_fmas;
}

// The share of loads that straddle two lines. NumPy aligns its arrays to 16 bytes only.
double straddling(double vector_bytes) { return max(0.0, vector_bytes - 16) / (cache_line - 16); }

// The extra loads of a partial vector. Only AVX-512 has free masks, and masks for 16-bit elements.
double partial_loads(const Loops& l) {
  if (l.lanes * l.sum_size == widest_vector || l.kernels.group > 1) return 0;
  return l.rhs_size == 2 ? l.costs.partial_half_loads : l.costs.partial_loads;
}

double bound_by_ports(const Loops& l, double fmas, double loads, double latency) {
  const Hardware& h = l.hardware;
  const double clash = l.costs.port_clash;
  return l.costs.step + overlap(overlap(fmas / h.fma_per_cycle, loads / h.loads_per_cycle, clash),
                                latency * h.fma_latency, clash);
}

double step_cycles(const Loops& l, double rows, double vectors, bool is_partial) {
  const Costs& c = l.costs;
  const Schedule& s = l.s;
  const bool in_place = !s.pack_rhs && !l.job.packed_b;
  const double vector_bytes = l.lanes * l.rhs_size * l.kernels.group;
  double loads = rows * l.kernels.parts * c.broadcast_loads + vectors;
  if (in_place && !s.aligns_rhs) loads += vectors * straddling(vector_bytes) * c.straddle_loads;
  if (is_partial && !l.job.packed_b) loads += partial_loads(l);
  // A tile one vector wide that prefetches, or strides along A, loses its unrolled loop.
  const bool is_bare_loop = !s.rhs_lookahead && (s.pack_lhs || l.job.a.has_contiguous_rows());
  // Tiles that share a panel of B prefetch it once.
  const double prefetching = !s.rhs_lookahead ? 0 : s.sweep_down ? l.row_tasks / l.row_tiles : 1;
  loads += prefetching * max(1.0, vectors * vector_bytes / cache_line) * c.prefetch_loads;
  const bool is_grouped = l.kernels.group > 1;
  const double latency = l.kernels.is_exact ? (is_grouped ? 1 : 0.25)
                         : is_grouped       ? c.bf16_dot_latency
                                            : 1;
  return bound_by_ports(l, vectors * (rows * fmas_per_sum(l) + fmas_per_rhs(l)), loads,
                        s.fixed_size ? 0 : latency) +
         prefetching * (c.prefetching_step + rows * c.prefetching_row) +
         (vectors == 1) * rows * (is_bare_loop ? c.narrow_row : c.strided_narrow_row);
}

// Calls each(height) for the tiles that cover `rows`, and adds up what it returns.
template <class Each>
double down_the_rows(Index rows, Index height, Each each) {
  const Index rest = rows % height;
  return (rows >= height ? double(rows / height) * each(double(height)) : 0) +
         (rest ? each(double(rest)) : 0);
}

// Every 16 bytes of each column of B take a load and a share of the shuffles.
double transposing_step_cycles(const Loops& l, double rows, bool is_partial) {
  const Costs& c = l.costs;
  const double pieces = l.lanes * l.rhs_size / 16;
  return bound_by_ports(
      l, rows * fmas_per_sum(l) + pieces * c.transposing_fmas,
      rows * c.broadcast_loads + pieces * (c.transposing_loads + is_partial * c.clamping_loads), 1);
}

// A step also waits for its vectors of B and its elements of A, if those come from L2.
double fed_step(const Loops& l, const Feed& feed, double step, double rows, double cols) {
  return overlap(step, rows * feed.lhs + cols * feed.rhs, l.costs.l2_exposed);
}

double chain_cycles(const Loops& l, const Feed& feed) {
  const auto column = [&](Index cols) {
    const Index vectors = ceil_div(cols, l.kernels.lanes);
    const Index height = l.s.sweep_down ? l.tiles.rows[vectors] : l.s.tile_rows;
    return down_the_rows(l.job.m, height, [&](double rows) {
      const bool is_partial = cols % l.kernels.lanes != 0;
      const double step = l.s.transposes_rhs ? transposing_step_cycles(l, rows, is_partial)
                                             : step_cycles(l, rows, double(vectors), is_partial);
      return fed_step(l, feed, step, rows, double(cols));
    });
  };
  const Index whole = l.job.n / l.s.tile_cols, rest = l.job.n % l.s.tile_cols;
  // To align B, each task computes its first few columns separately.
  const double heads = l.s.aligns_rhs ? l.costs.aligning_columns * l.col_tasks * column(1) : 0;
  return l.steps *
         ((whole ? double(whole) * column(l.s.tile_cols) : 0) + (rest ? column(rest) : 0) + heads);
}

double dot_cycles(const Loops& l, const Feed& feed) {
  const Costs& c = l.costs;
  const Index span = l.kernels.lanes * l.kernels.group;
  const double steps = parts_of(l.job.k, span), vector_bytes = double(span) * l.lhs_size;
  const bool aligns_rhs =
      l.s.pack_rhs || (l.job.b.col_stride % (span * Index(l.rhs_size)) == 0 &&
                       l.depth >= 8 * double(span) && !l.job.shifts_rhs_in_place());
  const double lhs_load = 1 + straddling(vector_bytes) * c.straddle_loads * !l.s.pack_lhs;
  const double rhs_load = 1 +
                          straddling(double(span) * l.rhs_size) * c.straddle_loads * !aligns_rhs +
                          (l.s.rhs_lookahead ? c.prefetch_loads / l.row_tiles : 0);
  return down_the_rows(l.job.m, l.s.tile_rows, [&](double rows) {
    const Index cols = rows == 1 && !l.job.shifts_rhs_in_place() ? 2 * dot_cols : dot_cols;
    const double sums = (rows + needs_zero_point_col_sums(l.job)) * double(cols);
    const double step =
        bound_by_ports(l, sums * fmas_per_sum(l) + double(cols) * fmas_per_rhs(l),
                       (rows * lhs_load + double(cols) * rhs_load) * c.dot_loads, 1);
    const double tails = (l.job.k % span != 0) + (aligns_rhs && !l.s.pack_rhs);
    const double groups = l.col_blocks * parts_of(ceil_div(l.job.n, Index(l.col_blocks)), cols);
    // The tallest tile leaves no register to load ahead into.
    const double crowded = rows == l.tiles.dot_rows ? c.tallest_dot_step * sums : 0;
    const double fed = fed_step(l, feed, step + crowded, rows * l.lanes, double(cols) * l.lanes);
    return groups * (steps * fed + l.chunks * sums * (c.lane_sum + tails * c.dot_tail));
  });
}

// The sums go through L1 once for every eight rows of B.
double stream_cycles(const Loops& l, const Feed& feed) {
  const Costs& c = l.costs;
  const double group = l.kernels.group, rows = l.m + needs_zero_point_col_sums(l.job);
  const double vector_bytes = l.lanes * l.rhs_size * group;
  const bool is_aligned = group == 1 && l.job.b.row_stride % Index(vector_bytes) == 0;
  const double loads = c.stream_loads + !is_aligned * straddling(vector_bytes) * c.straddle_loads;
  const double shuffles = group > 1 ? c.interleaving_fmas : fmas_per_rhs(l);
  const double step = bound_by_ports(l, rows * (fmas_per_sum(l) + c.stream_fmas) + shuffles,
                                     loads + rows * group / 8, 1 / l.vectors);
  return l.steps * (l.vectors * overlap(step, l.lanes * feed.rhs, c.l2_exposed) +
                    l.col_blocks * l.m * c.stream_row);
}

// Of one vector of C on its way through kernel/finish.h, on average.
double finish_cycles(const Loops& l) {
  const Costs& c = l.costs;
  const Matrix& output = l.job.c;
  const double elements = l.n / l.vectors;
  double cycles = c.finish_vector;
  bool is_dense = output.has_contiguous_rows();
  if (output.type != l.kernels.accumulator) cycles += c.narrow_vector;
  if (!is_dense)
    cycles += (l.job.transposes_output(output) ? c.transposed_element : c.scatter_element) *
              elements * (l.job.beta.is_zero() ? 1 : 2);
  if (const Epilogue* e = l.job.epilogue) {
    const Matrix* const addends[] = {&e->bias, &e->residual, &e->scale};
    for (const Matrix* addend : addends) {
      if (!addend->data) continue;
      const bool is_strided = magnitude(addend->col_stride) > size_of(addend->type);
      cycles += c.addend_vector + is_strided * c.scatter_element * elements;
      is_dense = is_dense && !is_strided && addend != &e->scale;
    }
    if (e->activation >= Activation::gelu || e->scale.data) cycles += c.activation_vector;
  }
  // All but whole vectors of dense rows take a slower loop.
  const double general =
      is_dense ? (l.job.n % l.kernels.lanes != 0) / l.vectors : !l.job.transposes_output(output);
  return cycles + general * (c.general_vector + (l.job.epilogue ? c.general_fused_vector : 0) +
                             c.general_column * l.row_tiles / l.m);
}

// `lines` x `length` elements, so that each line becomes contiguous.
double copying_cycles(const Loops& l, const Matrix& source, double lines, double length,
                      double pieces, bool interleaves) {
  const Costs& c = l.costs;
  const auto whole = [&](double count) { return max(count, l.lanes); };
  const double group = l.kernels.group;
  if (source.has_contiguous_rows())
    return lines *
           (pieces * c.pack_row +
            whole(length) / l.lanes * (interleaves ? c.group_vector : c.copy_vector) / group);
  const bool can_transpose = source.type != DType::c128 && (interleaves || group == 1);
  if (source.has_contiguous_cols() && can_transpose)
    return whole(lines / group) * double(ceil_div(Index(length), l.kernels.lanes)) *
           (interleaves ? c.group_transpose_vector : c.transpose_vector);
  if (source.type == l.kernels.accumulator && source.col_stride == 2 * size_of(source.type))
    return lines * (pieces * c.pack_row + whole(length) / l.lanes * 2 * c.copy_vector);
  return lines * length * c.gather_element;
}

}  // namespace

double summing_cycles(const Loops& l, double lhs_from_l2, double rhs_from_l2) {
  const Feed feed{lhs_from_l2 / (l.m * l.steps * l.col_tiles * l.computed),
                  rhs_from_l2 / (l.n * l.steps * l.row_tiles * l.computed)};
  if (l.s.streams_rhs) return stream_cycles(l, feed);
  return l.computed * (l.dots ? dot_cycles(l, feed) : chain_cycles(l, feed));
}

double pair_cycles(const Loops& l) {
  const double steps = parts_of(l.job.k, l.kernels.lanes * l.kernels.group);
  return steps * bound_by_ports(l, fmas_per_sum(l),
                                2 + straddling(l.lanes * l.sum_size) * l.costs.straddle_loads,
                                1.0 / dot_cols) +
         l.chunks * 2 * l.costs.lane_sum;
}

double output_cycles(const Loops& l) {
  const Costs& c = l.costs;
  const double vectors = l.m * l.vectors, tiles = l.row_tiles * l.col_tiles;
  const bool finishes = !l.job.has_plain_output() || l.job.epilogue;
  double cycles = finishes ? vectors * finish_cycles(l) : 0;
  if (l.dots || l.s.streams_rhs) {
    cycles += l.row_tiles * l.col_blocks * l.chunks * c.dot_launch +
              vectors * (l.chunks - finishes) * c.summed_vector;
  } else if (l.s.fixed_size) {
    cycles += l.m / l.k * c.fixed_tile + vectors * c.tile_vector;
  } else {
    cycles += tiles * (l.passes * c.tile + finishes * (c.finish + l.tile_rows * c.finish_row)) +
              l.m * l.col_tiles * l.passes * c.tile_row +
              vectors * l.kernels.parts *
                  (l.chunks * c.tile_vector + (l.passes - l.chunks) * c.partial_sum_vector);
  }
  if (l.s.split_k_slots) cycles += l.chunks * (l.m * c.finish + vectors * c.summed_vector);
  return l.computed * cycles + (l.s.symmetric ? vectors / 2 * c.mirror_vector : 0);
}

double driver_cycles(const Loops& l) {
  const Costs& c = l.costs;
  const auto with_remainder = [](Index size, Index tile) { return size > tile && size % tile; };
  const double launches =
      l.dots || l.s.streams_rhs ? 0
      : l.s.sweep_down ? l.col_tiles * (l.row_tasks + with_remainder(l.job.m, l.s.tile_rows))
                       : l.row_tiles * (l.col_blocks + with_remainder(l.job.n, l.s.tile_cols));
  if (l.direct) {  // One call of a kernel may run through a whole stack.
    const bool is_one_call = launches == 1 && (l.s.fixed_size ? l.m == l.k : l.row_tiles == 1) &&
                             l.job.has_plain_output();
    return launches * c.launch / (is_one_call ? double(l.job.inner.size) : 1);
  }
  return l.row_tasks *
             (l.col_tasks * (l.s.split_k_slots ? l.chunks : 1 / double(l.s.task_products)) *
                  c.driver +
              l.col_blocks * l.depth_blocks * c.block) +
         (launches * c.launch + l.s.aligns_rhs * l.col_tasks * l.row_tiles * c.aligning) * l.passes;
}

double lhs_packing_cycles(const Loops& l) {
  const double copies = l.s.shared_lhs ? 1 : l.col_tasks;
  double cycles = 0;
  if (needs_zero_point_row_sums(l.job))
    cycles += l.m * (l.steps / l.lanes + l.depth_blocks) * l.costs.zero_point_vector;
  if (!l.s.pack_lhs) return l.col_tasks * cycles;
  const Matrix panels{nullptr, size_of(l.job.a.type), cache_line, l.job.a.type};
  cycles += l.row_tasks * l.depth_blocks *
            (l.costs.pack_call + copying_cycles(l, l.job.packed_a ? panels : l.job.a, l.rows,
                                                l.k / l.depth_blocks, 1, false));
  return copies * cycles;
}

double rhs_packing_cycles(const Loops& l) {
  const Costs& c = l.costs;
  double cycles = needs_zero_point_col_sums(l.job) && !l.dots && !l.s.streams_rhs
                      ? l.steps * l.vectors * c.zero_point_vector
                      : 0;
  if (!l.s.pack_rhs) return l.row_tasks * cycles;
  const double depth = l.k / l.depth_blocks;
  cycles += l.col_blocks * l.depth_blocks * c.pack_call;
  if (l.job.packed_b)
    cycles += l.k * l.vectors * (l.job.packed_b->bits ? c.expand_vector : c.copy_vector) +
              l.k * l.col_tiles * c.pack_row;
  else if (l.dots)
    cycles += l.depth_blocks * copying_cycles(l, l.job.b.transposed(), l.n, depth, 1, false);
  else
    cycles +=
        l.depth_blocks * copying_cycles(l, l.job.b, depth, l.n, l.col_tiles, l.kernels.group > 1);
  if (l.s.shared_rhs) return cycles;
  return l.row_tasks * cycles * (l.s.symmetric ? 0.5 + 0.5 / l.row_tasks : 1);
}

}  // namespace gemmkit::predict
