// Cycles that one core spends moving the data of one product. Whether a cache still holds a datum
// follows from its reuse distance: the bytes that the loops touch between two of its uses.
#include "predict/model.h"

namespace gemmkit::predict {
namespace {

constexpr double page = 4096, line = cache_line;

// A smooth step from 0 to 1, a half at x = 1: a cache's misses rise gradually around its size.
double rise(double x) {
  const double power = min(x * x * x * x, 1e30);
  return power / (1 + power);
}

// How many times their size `length` bytes of each row take in a cache whose sets repeat every
// `period` bytes: rows that are a power of two apart leave the sets between them empty.
double crowding(double length, Index stride, double period) {
  const Index distance = magnitude(stride);
  if (double(distance) <= length) return 1;
  return max(length + line / 2, min(double(distance & -distance), period)) / length;
}

// How many different matrices of one operand a stack has.
double distinct(const Job& job, bool of_lhs) {
  const auto count = [](const StackAxis& axis, bool of_a) {
    return (of_a ? axis.a : axis.b) ? double(axis.size) : 1;
  };
  double all = count(job.inner, of_lhs);
  for (int axis = 0; axis < job.stack_rank; ++axis)
    all *= count(job.outer(axis), of_lhs != job.transposed);
  return all;
}

// The bytes of cache that each byte of a matrix takes: above 1 if neither direction is contiguous.
double spread(const Matrix& matrix, const Packed* packed = nullptr) {
  const double size = double(size_of(matrix.type));
  const double gap = double(min(magnitude(matrix.row_stride), magnitude(matrix.col_stride)));
  return packed ? 1 : clamp(gap, size, line) / size;
}

class TrafficModel {
 public:
  explicit TrafficModel(const Loops& loops) : l(loops), c(loops.costs), s(loops.s), job(loops.job) {
    share_out();
  }

  Traffic traffic() const {
    Traffic t;
    if (s.pack_lhs) t.packing_lhs = pack_lhs();
    if (s.pack_rhs) t.packing_rhs = pack_rhs();
    t.lhs = read_lhs();
    t.rhs = l.dots || s.transposes_rhs ? read_rhs_along_k() : read_rhs();
    t.output = write_output();
    return t;
  }

 private:
  // Finds how many workers touch each byte of A and of B, and so what each worker's cache sees.
  void share_out() {
    const double each =
        s.split_k_slots ? 1 : max(1.0, l.workers / l.products);  // Workers for a product.
    lhs_readers_ = min(each, l.col_tasks);
    rhs_readers_ = min(each / lhs_readers_, l.row_tasks);
    const auto share = [&](double matrices, double bytes, double readers) {
      return max(matrices / l.workers, s.split_k_slots ? 0 : 1 / each) * bytes * readers;
    };
    const double lhs = a_bytes_ * distinct_a_, rhs = s.symmetric ? 0 : b_bytes_ * distinct_b_;
    const double output =
        c_bytes_ * l.products * (job.epilogue && job.epilogue->residual.data ? 2 : 1);
    own_bytes_ = share(distinct_a_, a_bytes_, lhs_readers_) +
                 (s.symmetric ? 0 : share(distinct_b_, b_bytes_, rhs_readers_)) +
                 output / l.workers + double(l.plan.scratch.worker_bytes);
    all_bytes_ = lhs + rhs + output + double(l.plan.scratch_bytes());
    from_memory_ = l3_misses(min(own_bytes_ * sharers_, all_bytes_));
  }

  double l1_misses(double distance) const {
    return rise(distance / (c.l1_usable * double(caches_.l1d)));
  }
  double l2_misses(double distance) const {
    return rise(distance / (c.l2_usable * double(caches_.l2)));
  }

  double l3_misses(double distance) const {
    const double x = min(distance / (c.l3_usable * double(caches_.l3)), 1e15);
    return x * x * x / (1 + x * x * x);
  }

  // For bytes that are not in L2, if `distance` bytes pass through one L3 between their uses.
  Transfer beyond_l2(double near, double bytes, double distance) const {
    const Hardware& h = l.hardware;
    const double misses = l3_misses(min(distance * sharers_, all_bytes_));
    return {near, bytes * h.ghz * ((1 - misses) / h.l3_gbps + misses * c.memory / h.memory_gbps),
            bytes * misses};
  }

  double l2_byte_cycles(double distance) const {
    return l1_misses(distance) * l.hardware.ghz / l.hardware.l2_gbps;
  }

  // Cycles for `bytes` that this worker last touched `distance` bytes ago.
  Transfer reuse(double bytes, double distance, double l1_crowding = 1,
                 double l2_crowding = 1) const {
    const double l2_distance = distance * (1 + c.crowded_l2 * (l2_crowding - 1));
    const double misses = max(l2_misses(distance), l2_misses(l2_distance));
    return beyond_l2(bytes * l2_byte_cycles(distance * l1_crowding) * (1 - misses), bytes * misses,
                     distance);
  }

  // Cycles for `bytes` that were last touched by the previous call.
  Transfer first_use(double bytes) const {
    double misses = l2_misses(own_bytes_);
    if (s.alternates) {
      const double kept = c.l2_kept_by_alternating * double(caches_.l2);
      misses *=
          1 -
          1 / overlap((own_bytes_ + c.task_lost_to_alternating * own_bytes_ / worker_tasks_) / kept,
                      1, 0.5);
    }
    if (l.workers > 1 && worker_tasks_ > 1)
      misses += (1 - misses) * min(1.0, c.l2_lost_to_stealing + c.tasks_stolen / worker_tasks_);
    return beyond_l2(bytes * l2_byte_cycles(own_bytes_) * (1 - misses), bytes * misses, own_bytes_);
  }

  static Transfer add(Transfer a, Transfer b) {
    return {a.near + b.near, a.far + b.far, a.memory_bytes + b.memory_bytes};
  }
  static Transfer weigh(Transfer t, double near, double far) {
    return {t.near * near, t.far * far, t.memory_bytes};
  }

  // Each task reads its own part of an operand, and so does each product of a stack that shares it.
  Transfer fetch(double bytes, double matrices, double readers, double tasks,
                 double distance) const {
    const double fresh = min(
        tasks, max(matrices / l.products * readers, l.workers / l.products / tasks_per_product()));
    return add(first_use(bytes * fresh), reuse(bytes * (tasks - fresh), distance));
  }
  double tasks_per_product() const {
    return s.split_k_slots ? l.workers : l.row_tasks * l.col_tasks;
  }
  double task_bytes() const {
    return a_bytes_ / l.row_tasks + b_bytes_ / l.col_tasks + c_bytes_ / (l.row_tasks * l.col_tasks);
  }
  Transfer fetch_lhs() const {
    return fetch(a_bytes_, distinct_a_, lhs_readers_, s.shared_lhs ? 1 : l.col_tasks,
                 task_bytes() + (a_bytes_ + c_bytes_ / l.col_tasks) * (1 - 1 / l.row_tasks));
  }
  Transfer fetch_rhs() const {
    return fetch(b_bytes_, distinct_b_, rhs_readers_, l.row_tasks, task_bytes());
  }

  // The slowdown of reading `length` bytes of each of many rows. Rows that touch are one stream.
  double restarts(double length, Index stride) const {
    if (length >= double(magnitude(stride))) return 1;
    return 1 + (c.stream_start_bytes + from_memory_ * c.memory_stream_start_bytes) / length;
  }

  // The slowdown of reading `count` rows side by side, `visit` bytes of each at a time.
  double lost_streams(double count, double visit, Index stride, bool is_prefetched) const {
    const double distance = double(magnitude(stride));
    if (visit >= distance) return 1;
    const double pages = count * min(1.0, distance / page);
    const double lost = rise(pages / c.streams_followed) *
                        (is_prefetched ? c.lost_prefetched_streams : c.lost_streams) *
                        (1 + c.lost_narrow_streams * line / max(visit, line / 4));
    const double narrow = (is_prefetched ? c.prefetched_narrow_visits : c.narrow_visits) * line /
                          max(visit, line / 2) * pages / (pages + 16);
    return 1 + (lost + narrow + c.unmapped_streams * pages / (pages + c.pages_mapped)) *
                   (1 + from_memory_ * c.lost_memory_streams);
  }

  Transfer pack(Transfer source, const Matrix& matrix, const Packed* packed, double rows,
                double cols, double target_bytes, double block_bytes) const {
    const bool by_rows = packed || magnitude(matrix.col_stride) <= magnitude(matrix.row_stride);
    const double length = (by_rows ? cols : rows) * double(size_of(matrix.type));
    const double slowdown =
        packed ? 1 : restarts(length, by_rows ? matrix.row_stride : matrix.col_stride);
    return add(weigh(source, c.l2_pack, (by_rows ? c.far_copy : c.far_transpose) * slowdown),
               weigh(reuse(target_bytes, block_bytes), c.l2_pack, c.far_scratch));
  }

  Transfer pack_lhs() const {
    return pack(fetch_lhs(), job.a, job.packed_a, l.rows, l.depth,
                l.m * l.k * l.lhs_size * (s.shared_lhs ? 1 : l.col_tasks),
                2 * lhs_block_ + rhs_block_);
  }
  Transfer pack_rhs() const {
    return pack(fetch_rhs(), job.b, job.packed_b, l.depth, l.width,
                l.k * l.n * l.rhs_size * (s.shared_rhs ? 1 : l.row_tasks),
                rhs_block_ * (1 + l.b_size / l.rhs_size) + lhs_block_ + c_block_);
  }

  Transfer read_lhs() const {
    const bool by_rows = s.pack_lhs || magnitude(job.a.col_stride) <= magnitude(job.a.row_stride);
    const double bytes = l.m * l.k * l.lhs_size * (s.pack_lhs ? 1 : spread(job.a));
    // Down a column of A, each step takes a line of its own, however few rows the tile has.
    const double visit = l.tile_rows * l.lhs_size;
    const double crowd = by_rows ? 1 : crowding(visit, job.a.col_stride, page);
    const double waste =
        by_rows ? 1 : max(1.0, min(line, double(magnitude(job.a.col_stride))) / visit);
    const double between_tiles =
        s.sweep_down ? lhs_block_ + panel_ + c_block_ * l.tile_cols / l.width
                     : strip_ * crowd + (l.dots ? dot_cols * l.depth * l.rhs_size : panel_);
    const double l2_crowd = s.pack_lhs ? 1
                            : by_rows  ? crowding(l.depth * l.lhs_size, job.a.row_stride, 16 * page)
                                       : crowding(l.rows * l.lhs_size, job.a.col_stride, 16 * page);
    Transfer t =
        reuse(bytes * (l.col_tiles - l.col_blocks) * l.computed, between_tiles,
              s.sweep_down && !by_rows ? crowding(l.rows * l.lhs_size, job.a.col_stride, page) : 1);
    t = add(t, reuse(bytes * (l.col_blocks - (s.pack_lhs ? 0 : l.col_tasks)),
                     lhs_block_ + rhs_block_ + c_block_, 1, l2_crowd));
    if (!s.pack_lhs) t = add(t, fetch_lhs());
    const double slowdown =
        s.pack_lhs ? 1
        : by_rows  ? restarts(l.depth * l.lhs_size, job.a.row_stride)
                   : restarts(l.rows * l.lhs_size, job.a.col_stride) *
                         lost_streams(l.depth, visit, job.a.col_stride, s.prefetch_lhs);
    t = weigh(t, c.l2_lhs, (s.prefetch_lhs ? c.far_prefetched_lhs : c.far_lhs) * slowdown);
    if (!by_rows)
      t.near += c.l2_strided_lhs * bytes * l.col_tiles * (waste - 1) *
                l2_byte_cycles(strip_ * crowd + panel_);
    return t;
  }

  Transfer read_rhs() const {
    const bool in_rows = !s.pack_rhs && !job.packed_b;
    const double bytes = l.k * l.n * l.rhs_size, visit = l.tile_cols * l.rhs_size;
    const double span = s.sweep_down ? visit : l.width * l.rhs_size;
    const double between_tiles = s.sweep_down ? panel_ + strip_ : rhs_block_ + strip_;
    const Transfer later = reuse(bytes * (l.row_tiles - l.row_tasks) * l.computed, between_tiles,
                                 in_rows ? crowding(span, job.b.row_stride, page) : 1,
                                 in_rows ? crowding(span, job.b.row_stride, 16 * page) : 1);
    const Transfer all =
        add(later, s.pack_rhs ? reuse(bytes * l.row_tasks, 2 * rhs_block_) : fetch_rhs());
    if (s.streams_rhs) {
      Transfer t = weigh(all, c.l2_streams, c.far_streams * restarts(span, job.b.row_stride));
      t.near += l.m * bytes / 4 * l2_byte_cycles(2 * l.m * l.width * l.sum_size);
      return t;
    }
    if (!in_rows || visit >= double(magnitude(job.b.row_stride)))
      return weigh(all, c.l2_panel, s.rhs_lookahead ? c.far_prefetched_panel : c.far_panel);
    return weigh(all, c.l2_strided * (s.aligns_rhs ? 1 : 1 + c.straddled_lines * line / visit),
                 (s.rhs_lookahead ? c.far_prefetched_rows : c.far_rows) *
                     restarts(l.cols * l.rhs_size, job.b.row_stride) *
                     lost_streams(l.depth, visit, job.b.row_stride, s.rhs_lookahead));
  }

  Transfer read_rhs_along_k() const {
    const double bytes = l.k * l.n * l.rhs_size;
    const Transfer later =
        reuse(bytes * (l.row_tiles - (s.pack_rhs ? 0 : l.row_tasks)),
              (s.sweep_down ? panel_ : rhs_block_) + strip_,
              s.pack_rhs ? 1 : crowding(l.depth * l.rhs_size, job.b.col_stride, page),
              s.pack_rhs ? 1 : crowding(l.depth * l.rhs_size, job.b.col_stride, 16 * page));
    if (s.pack_rhs) return weigh(later, c.l2_dots, c.far_dots);
    const Transfer all = add(later, fetch_rhs());
    const double slowdown = restarts(l.depth * l.rhs_size, job.b.col_stride);
    if (l.dots)
      return weigh(all, c.l2_dots,
                   (s.rhs_lookahead ? c.far_prefetched_dots : c.far_dots) * slowdown);
    // Each line is visited four times, and has to stay in L1 between them.
    const double lines_kept = l.lanes * line * crowding(line, job.b.col_stride, page);
    Transfer t = weigh(all, c.l2_transposing, c.far_transposing * slowdown);
    t.near += c.crowded_transposing * bytes * l.row_tiles * l2_byte_cycles(lines_kept);
    return t;
  }

  Transfer write_output() const {
    const double sums = l.m * l.n * l.sum_size, task_sums = l.rows * l.cols * l.sum_size;
    // Sums are read again after each block of k.
    Transfer t = reuse(sums * (l.depth_blocks - 1) * l.computed,
                       task_sums + lhs_block_ + l.depth * l.cols * l.b_size);
    const bool by_rows = job.c.has_contiguous_rows();
    const double visit = by_rows ? l.tile_cols * l.c_size : l.tile_rows * l.c_size;
    const Index stride = by_rows ? job.c.row_stride : job.c.col_stride;
    const bool jumps = by_rows == s.sweep_down && visit < double(magnitude(stride));
    const double streams = by_rows ? l.rows : l.width;
    const double x =
        streams * min(1.0, double(magnitude(stride)) / page) / c.output_streams_followed;
    const double slowdown = jumps
                                ? 1 + c.far_output_downwards * x / (1 + x) * (1 + 2 * line / visit)
                                : restarts((by_rows ? l.width : l.rows) * l.c_size, stride);
    t = add(t, weigh(first_use(c_bytes_ * (job.epilogue && job.epilogue->residual.data ? 1.5 : 1)),
                     1, slowdown));
    t = weigh(t, 1, 1 + from_memory_ * c.written_back);
    t.memory_bytes *= 1 + c.written_back_bytes;
    return weigh(t, c.l2_output, s.prefetch_c ? c.far_prefetched_output : c.far_output);
  }

  const Loops& l;
  const Costs& c;
  const Schedule& s;
  const Job& job;
  const Caches caches_ = l.hardware.machine.caches.or_typical();
  const double sharers_ = min(l.workers, double(l.hardware.cores_per_l3));
  const double a_bytes_ = l.m * l.k * l.a_size * spread(job.a, job.packed_a),
               b_bytes_ = l.k * l.n * l.b_size * spread(job.b, job.packed_b),
               c_bytes_ = l.m * l.n * l.c_size * spread(job.c);
  const double worker_tasks_ = max(1.0, double(l.plan.tasks) / l.workers);
  const double distinct_a_ = distinct(job, true), distinct_b_ = distinct(job, false);
  const double strip_ = l.tile_rows * l.depth * l.lhs_size,
               panel_ = l.depth * l.tile_cols * l.rhs_size;
  const double lhs_block_ = l.rows * l.depth * l.lhs_size,
               rhs_block_ = l.depth * l.width * l.rhs_size;
  const double c_block_ = l.rows * l.width * l.c_size;
  double from_memory_ = 0;  // The part of the operands that no cache keeps between calls.
  double lhs_readers_ = 1, rhs_readers_ = 1;
  double own_bytes_ = 0, all_bytes_ = 0;  // That one worker, and that all of them, touch in a call.
};

}  // namespace

Traffic traffic_of(const Loops& loops) { return TrafficModel(loops).traffic(); }

}  // namespace gemmkit::predict
