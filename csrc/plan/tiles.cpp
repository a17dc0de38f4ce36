#include "plan/tiles.h"

#include "plan/blocks.h"

namespace gemmkit {
namespace {

// Fewer tiles have more sums each, and fewer loads in all. The main tile needs least of L2, so it
// stays unless another is clearly better.
Index best_tile_vectors(const TileSet& set, Index rows, Index needed) {
  if (needed <= set.vectors) return needed;
  Index best = set.vectors;
  double fewest = 0.96 * parts_of(rows, set.rows[best]) * parts_of(needed, best);
  for (Index vectors = max(set.vectors - 1, 2); vectors <= set.max_vectors; ++vectors) {
    if (vectors == set.vectors) continue;
    const double tiles = parts_of(rows, set.rows[vectors]) * parts_of(needed, vectors);
    if (tiles >= fewest) continue;
    best = vectors;
    fewest = tiles;
  }
  return needed <= 3 * best ? ceil_div(needed, ceil_div(needed, best)) : best;  // No thin last one.
}

bool has_strided_lhs(const Loops& l) {
  return !l.s.pack_lhs && magnitude(l.job.a.col_stride) > magnitude(l.job.a.row_stride);
}

void count_steps(const Loops& l, RhsStep rhs, Work& work) {
  const Job& job = l.job;
  const Schedule& s = l.s;
  const Constants& c = l.c;
  const double each_sum = l.multiply_adds();
  const bool is_rolled = !s.pack_lhs && !job.a.has_contiguous_rows();
  // Tiles that share a panel of B prefetch it once.
  const double prefetching = !s.rhs_lookahead ? 0 : s.sweep_down ? l.row_tasks / l.row_tiles : 1;
  const double other_cycles = rhs.cycles + c.rolled_step * max(double(is_rolled), prefetching);
  const double chain = l.kernels.is_exact || s.fixed_size ? 0 : l.steps / l.visits;
  // The direct route evens its tiles out. The others end with a low one.
  const bool is_even = runs_direct(job, l.plan);
  const double tall_rows = is_even ? l.m / l.row_tiles : l.tile_rows;
  const double last_rows = l.m - (l.row_tiles - 1) * tall_rows;

  const auto count_columns = [&](double columns, double vectors, double more_loads) {
    const auto count_rows = [&](double tiles, double rows) {
      work.run({tiles * columns * l.steps * l.computed,
                vectors * (rows * each_sum + rhs.multiply_adds),
                vectors * (1 + prefetching) + more_loads, rows * l.kernels.parts,
                other_cycles + (s.pack_lhs || is_rolled ? 0 : l.aliasing(rows, job.a.row_stride)),
                chain});
    };
    count_rows(l.row_tiles - 1, tall_rows);
    count_rows(1, last_rows);
  };
  const double wide = double(count_of(s.tile_cols, l.kernels.lanes));
  const double last = l.vectors - (l.col_tiles - 1) * wide;
  const bool is_masked = last == 1 && (job.n & (l.kernels.lanes - 1)) &&
                         !(job.packed_b && job.packed_b->bits && !s.pack_rhs) &&
                         l.kernels.group == 1 && l.model.vector_bytes < widest_vector;
  if (l.col_tiles > 1) count_columns(l.col_tiles - 1, wide, 0);
  count_columns(1, last, is_masked ? c.mask * l.sum_size / min(l.rhs_size, l.sum_size) : 0);
}

void count_bookkeeping(const Loops& l, Work& work) {
  const Job& job = l.job;
  const Constants& c = l.c;
  const double vectors = l.m * l.vectors;
  double cycles = l.visits * vectors * l.kernels.parts * c.store;
  const bool finishes = !job.has_plain_output() || job.epilogue;
  const bool is_plain = !finishes && job.tiles(l.s).has_plain_runs() && !keeps_partial_sums(l.plan);
  if (!l.s.fixed_size)
    cycles += l.visits * l.row_tiles * l.col_tiles * c.tile * (is_plain ? 0.25 : 1);
  if (finishes)
    cycles += l.row_tiles * l.col_tiles * c.finish_call + vectors * l.finishing_cycles();
  // A last tile that is lower or narrower than the others takes a call of its own.
  const double sweeps = l.s.sweep_down ? l.col_tiles * l.row_tasks : l.row_tiles * l.col_blocks;
  const double launches =
      sweeps + (l.s.sweep_down ? l.col_tiles * (l.row_tiles * l.tile_rows > l.m)
                               : l.row_tiles * (l.col_tiles * l.tile_cols > l.n));
  if (runs_direct(job, l.plan)) {
    // One call takes its tiles of as many products as fit in L1.
    const double together = double(l.model.caches.l1d) / 2 / l.task_bytes;
    cycles += launches * c.launch / clamp(together, 1.0, double(job.inner.size));
  } else {
    cycles += l.visits * (sweeps * c.block + launches * c.launch) +
              l.row_tasks * l.col_blocks * l.depth_blocks * c.block;
  }
  work.bookkeeping_cycles += cycles * l.computed;
  if (needs_zero_point_col_sums(job))
    work.packing_cycles += l.row_tasks * l.steps * l.vectors * c.copy;
}

void count_lhs(const Loops& l, Work& work) {
  const Matrix& a = l.job.a;
  const bool is_strided = has_strided_lhs(l);
  const double size = l.s.pack_lhs ? l.lhs_size : l.a_size;
  const double bytes = l.m * l.k * size * l.computed;
  // Down a column of A, each step of a tile reads a few bytes of another line.
  const double visit = l.tile_rows * size;
  const double visits = l.row_tiles * l.k * l.computed;
  const double strip =
      is_strided ? l.depth * Loops::room_for(visit, a.col_stride) : l.depth * visit;
  const double block =
      is_strided ? l.depth * Loops::room_for(l.rows * size, a.col_stride) : l.rows * l.depth * size;
  const double panel = l.depth * l.tile_cols * l.rhs_size;
  double jumps = 0, fetched = bytes;
  if (is_strided) {
    jumps = bytes / cache_line * l.lost_visits(l.depth, visit, a.col_stride);
    fetched *= l.overshoot(l.rows * size, a.col_stride);
  } else if (!l.s.pack_lhs) {
    // A sweep down leaves each row after one chunk.
    const double runs = l.s.sweep_down ? l.visits : l.depth_blocks;
    jumps = l.m * runs * l.restart(a.row_stride);
    fetched *= l.overshoot(l.k / runs * size, a.row_stride);
  }
  if (l.s.prefetch_lhs) jumps *= l.c.prefetched_jump;

  // The first tiles of each block of B bring the strips in, and the later ones find them nearer.
  const double cover = l.s.sweep_down || !l.s.prefetch_lhs ? l.col_blocks / l.col_tiles : 1;
  const double firsts = l.s.pack_lhs ? 0 : l.col_tasks;
  if (firsts > 0) work.read({l.lhs_source(), firsts * fetched, firsts * jumps, cover});
  const double more = l.rhs_block + l.rows * l.width * l.c_size;
  if (const double blocks = l.col_blocks - firsts; blocks > 0)
    work.read({l.model.source(block + more, l.lhs_block + more), blocks * fetched, blocks * jumps,
               cover});
  const double later = l.col_tiles - l.col_blocks;
  if (later > 0) {
    const double between = (l.s.sweep_down ? block : strip) + panel;
    work.read({l.model.source(between, l.s.sweep_down ? l.lhs_block : 0), later * bytes,
               l.s.sweep_down ? later * jumps : 0});
  }
  if (is_strided && visit < double(magnitude(a.col_stride)))
    work.read({l.model.source(strip + panel, 0), l.col_tiles * visits * cache_line});
}

}  // namespace

bool choose_lhs_and_tile(const PlanInputs& in, Plan& plan) {
  const Job& job = in.job;
  Schedule& s = plan.schedule;
  const TileSet& set = job.tiles(s);
  const int lanes = job.kernels->lanes;
  const Index needed = count_of(job.n, lanes);
  Index vectors = job.packed_b ? set.vectors : best_tile_vectors(set, job.m, needed);
  if (in.forced.tile_cols != PlanOverrides::unset) {
    const Index asked = in.forced.tile_cols / lanes;
    if (asked < 1 || asked > set.max_vectors || asked * lanes != in.forced.tile_cols ||
        (job.packed_b && asked != vectors))
      return false;
    vectors = asked;
  }
  s.tile_cols = static_cast<int>(vectors * lanes);
  s.tile_rows = static_cast<int>(min<Index>(job.m, set.rows[min(vectors, needed)]));

  // If the elements of a row of A are far apart, each costs a cache line and often a page.
  const bool wants_copy = plan.route != Route::direct && magnitude(job.a.col_stride) > cache_line &&
                          job.n > in.knobs.lhs_pack_threshold;
  return choose_lhs_packing(in, true, wants_copy, s) && force_tile_rows(in, s);
}

void block_for_caches(const PlanInputs& in, bool sweep_down, Plan& plan) {
  const Job& job = in.job;
  const Caches& caches = in.model.caches;
  const Index kc = plan.arithmetic.kc;
  Schedule& s = plan.schedule;
  // A sweep down runs only the tallest tile of each width.
  const Index vectors = count_of(min<Index>(s.tile_cols, job.n), job.kernels->lanes);
  const bool is_tallest = s.tile_rows == min<Index>(job.m, job.tiles(s).rows[vectors]);
  s.sweep_down = forced_or(in.forced.sweep_down, sweep_down) && is_tallest && !s.symmetric;
  s.mc = job.m;
  s.nc = job.n;
  s.depth_step = kc;
  if (plan.route == Route::direct) return;

  // Shallow chunks, such as strict mode's, go several to a block, and deep ones take several.
  const Index depth = best_depth(caches, *job.kernels);
  if (kc > 2 * depth)
    s.depth_step = balanced(kc, depth);
  else if (2 * kc <= depth && job.k > kc)
    s.depth_step = kc * ceil_div(ceil_div(job.k, kc), ceil_div(job.k, round_down(depth, kc)));

  if (in.knobs.nc_reg_panels > 0)
    s.nc = in.knobs.nc_reg_panels * s.tile_cols;
  else if (s.pack_rhs || !s.sweep_down)
    s.nc = block_cols(job, s, rhs_block_bytes(caches));

  const Index size = size_of(job.kernels->lhs);
  const bool lies_along_k = job.packed_b || s.transposes_rhs;
  const bool keeps_lhs =
      bytes_of(job.m, job.k, job.kernels->lhs) <= double(rhs_block_bytes(caches));
  if (s.sweep_down && !s.pack_rhs && lies_along_k && keeps_lhs) {
    s.depth_step = round_up(job.k, kc);  // Each panel is then read in one run.
  } else if (s.sweep_down && job.n > s.tile_cols) {
    s.mc = min(job.m, caches.l2 / 2 /
                          (min(s.depth_step, job.k) * size + min(job.n, page_bytes / size) * size));
  } else if (!s.pack_lhs && job.k > s.depth_step && s.depth_step >= kc &&
             job.a.has_contiguous_rows()) {
    // A narrow B fits deeper still, and A is then read in longer runs.
    const double block = bytes_of(s.depth_step, round_up(job.n, s.tile_cols), job.kernels->rhs);
    s.depth_step *= max<Index>(1, Index(double(rhs_block_bytes(caches)) / block));
  }
}

void choose_prefetches(const PlanInputs& in, Index rhs_lookahead, Plan& plan) {
  const Job& job = in.job;
  const PlanOverrides& forced = in.forced;
  Schedule& s = plan.schedule;
  const double products = double(job.products), l2 = double(in.model.caches.l2);
  if (plan.route == Route::direct) {
    // Only a stack without large gaps is worth it. If it might be in a cache, the route has to
    // look.
    const double step =
        double(magnitude(job.inner.a) + magnitude(job.inner.b) + magnitude(job.inner.c));
    if (job.inner.size == 1 || s.fixed_size || step > 2 * operand_bytes(job)) return;
    const bool is_far = in.model.is_far(products * step / 2);
    s.may_be_cached = !is_far && products * step > l2 / 4 && runs_direct(job, plan) &&
                      forced.prefetch_lhs == PlanOverrides::unset;
    s.prefetch_lhs = forced_or(forced.prefetch_lhs, is_far || s.may_be_cached);
    return;
  }
  const bool wants_rhs =
      in.model.is_far(products * bytes_of(job.k, job.n, job.b.type)) && !s.symmetric;
  const Index ahead = forced_or(forced.rhs_lookahead, wants_rhs ? rhs_lookahead : 0);
  s.rhs_lookahead = clamp(ahead, -largest_block, largest_block);

  // The hardware follows long rows that are read once, and short ones that are one stream.
  const Index run = min(s.depth_step, job.k) * size_of(job.a.type);
  const bool is_strided = !s.pack_lhs && magnitude(job.a.col_stride) > cache_line;
  const bool is_followed = run < 2 * cache_line || (job.n <= s.tile_cols && run >= page_bytes);
  const bool wants_lhs = in.model.is_far(products * bytes_of(job.m, job.k, job.a.type)) &&
                         job.m > s.tile_rows &&
                         (is_strided ? plan.route == Route::deep_k : !is_followed);
  s.prefetch_lhs = forced_or(forced.prefetch_lhs, wants_lhs);

  // A C of one tile's width is a single stream, whose stores stall only beside a far A.
  const bool wants_c = in.model.is_far(products * bytes_of(job.m, job.n, job.c.type)) &&
                       job.c.has_contiguous_rows() && (job.n > s.tile_cols || s.prefetch_lhs);
  s.prefetch_c = forced_or(forced.prefetch_c, wants_c);
}

void count_tiles(const Loops& l, RhsStep rhs, Work& work) {
  count_steps(l, rhs, work);
  count_bookkeeping(l, work);
  l.count_lhs_packing(work);
  count_lhs(l, work);
  l.count_output(l.s.sweep_down ? l.rows : l.tile_rows, l.tile_cols, work);
}

void count_panels(const Loops& l, const Levels& first_source, Work& work) {
  const double bytes = l.k * l.n * l.rhs_size * l.computed;
  const double cover = l.s.rhs_lookahead ? 1 : l.row_tasks / l.row_tiles;
  work.read({first_source, l.row_tasks * bytes, 0, cover});
  if (l.row_tiles <= l.row_tasks) return;
  const double depth = min(l.depth, double(l.plan.arithmetic.kc));
  const double strip = l.tile_rows * depth * l.lhs_size;
  const double kept = l.s.sweep_down ? depth * l.tile_cols * l.rhs_size : l.rhs_block;
  work.read({l.model.source(kept + strip), (l.row_tiles - l.row_tasks) * bytes});
}

}  // namespace gemmkit
