// How the operands reach the registers: packed, streamed or in place, and in tiles of what size.
#include "plan/step.h"

namespace gemmkit {
namespace {

class AccessStep : public PlanStep {
 public:
  using PlanStep::PlanStep;

  bool choose() {
    return choose_stream() && choose_packing() && (dots_ ? choose_dot_tile() : choose_tile());
  }

 private:
  // The room that one tile's columns of B take in L1, in place. Rows that are a power of two apart
  // leave the sets between them empty, and loads that straddle lines are slow from any farther.
  Index panel_footprint() const {
    const Index stride = magnitude(job_.b.row_stride);
    const Index tile = min<Index>(job_.n, main_tile_cols()) * size_of(job_.b.type);
    return min(job_.k, kc_) *
           max(min(tile + cache_line, stride), min<Index>(stride & -stride, cpu_.l1_way_bytes));
  }

  Index main_tile_cols() const { return kernels_.lanes * kernels_.tiles.vectors; }

  // Lines this far apart share a few sets of L1 and L2, and are evicted before their next use.
  bool crowds_sets(Index stride) const { return stride && aliases(stride, cpu_.l1_way_bytes); }

  // If the elements of a row of A are far apart, each costs a cache line and often a page.
  bool packs_lhs() const {
    return plan_.route != Route::direct && magnitude(job_.a.col_stride) > cache_line &&
           job_.k > cpu_.lhs_in_place_max_k &&
           (job_.n > in_.knobs.lhs_pack_threshold ||
            (job_.n > 2 * main_tile_cols() && crowds_sets(job_.a.col_stride)) ||
            (plan_.route != Route::deep_k && is_tall_and_far(in_, job_.m, job_.n)));
  }

  bool has_rows_to_pack_for(double factor) const {
    return double(job_.m) >= factor * (double(in_.knobs.rhs_pack_threshold) + 1);
  }

  // The nearer B lies, the more rows have to share a copy before it pays.
  bool packs_rhs() const {
    const bool converts = stored_ != &kernels_.tiles;
    if (job_.packed_b)
      return plan_.route != Route::direct && converts &&
             has_rows_to_pack_for(job_.packed_b->bits ? cpu_.quantized_panels_factor
                                                      : cpu_.half_panels_factor);
    if (plan_.route == Route::deep_k)
      return job_.m > 2 * max_tile_rows && crowds_sets(job_.b.row_stride);
    const double bytes = rhs_bytes(), all_bytes = job_.inner.b ? job_.products * bytes : bytes;
    // If a tile's lines of B come from memory, or leave L1 before the next tile needs them, a copy
    // pays as soon as there is a next tile.
    const bool is_evicted =
        all_bytes > fast_cache() || aliases(job_.b.row_stride, 2 * cpu_.aliasing_bytes);
    if (all_bytes > cpu_.eager_rhs_l2 * l2() && bytes > l1() && job_.n > 3 * kernels_.lanes)
      return has_rows_to_pack_for(is_evicted ? cpu_.eager_evicted_factor : cpu_.eager_factor);
    if (has_few_rows()) return false;
    const bool stays_in_l1 = panel_footprint() <= share_of(in_.caches.l1d, cpu_.resident_l1);
    if (plan_.route == Route::direct) return !stays_in_l1 && job_.m >= cpu_.direct_pack_rows;
    if (stays_in_l1 && bytes <= l1() && !converts) return false;
    if (!stays_in_l1 && crowds_sets(job_.b.row_stride)) return has_rows_to_pack_for(1);
    if (bytes > cpu_.near_rhs_fast * fast_cache())
      return has_rows_to_pack_for(1) || plan_.route == Route::blocked;
    if (job_.n <= main_tile_cols() && magnitude(job_.b.row_stride) <= cpu_.near_panel_row_bytes)
      return false;
    return has_rows_to_pack_for(
        bytes > cpu_.crowding_rhs_l2 * l2() && !converts ? 1 : cpu_.near_rhs_factor);
  }

  bool choose_packing() {
    const bool reads_lhs = job_.reads_lhs(job_.a, job_.packed_a) && !job_.scatter_a &&
                           (!dots_ || job_.a.has_contiguous_rows());
    const bool transposes = !dots_ && !job_.packed_b && !job_.scatter_b && !s_.symmetric &&
                            job_.transposing_for(job_.b, job_.m) &&
                            forced_or(in_.forced.tile_cols, kernels_.lanes) == kernels_.lanes;
    const bool reads_rhs =
        job_.scatter_b ? false
        : dots_        ? job_.dots_read(job_.b) || job_.has_interleaved_dots_for(job_.b, job_.n)
                       : transposes || s_.streams_rhs ||
                             (stored_ && (job_.packed_b || job_.b.has_contiguous_rows()));
    const bool wants_lhs = !dots_ && packs_lhs();
    const bool wants_rhs =
        transposes ? !transposing_wins(in_) : !dots_ && !s_.streams_rhs && packs_rhs();
    s_.pack_lhs = forced_or(in_.forced.pack_lhs, wants_lhs || !reads_lhs);
    s_.pack_rhs = forced_or(in_.forced.pack_rhs, wants_rhs || !reads_rhs);
    s_.transposes_rhs = transposes && !s_.pack_rhs;
    if (s_.pack_rhs && (job_.packed_b ? is_byte(job_.b.type) : dots_ && job_.shifts_rhs_in_place()))
      return false;
    return (s_.pack_lhs || reads_lhs) && (s_.pack_rhs || reads_rhs);
  }

  bool choose_dot_tile() {
    s_.tile_rows = static_cast<int>(min<Index>(job_.m, job_.tiles(s_).dot_rows));
    s_.tile_cols = dot_cols;
    return force_tile_rows() && forced_or(in_.forced.tile_cols, dot_cols) == dot_cols;
  }

  // The width of the tile for rows of C that are `needed` vectors long.
  Index tile_vectors_for(const TileSet& set, Index needed) const {
    if (needed <= set.vectors) return needed;
    if (job_.m <= set.rows[2]) {  // The widest tile that takes all rows, to read B once.
      Index vectors = min<Index>(set.max_vectors, needed);
      while (set.rows[vectors] < job_.m) --vectors;
      return vectors;
    }
    // Two full strips of wider tiles, rather than a second one with too few sums.
    if (set.vectors < set.max_vectors && job_.m <= 2 * set.rows[set.vectors + 1])
      return set.vectors + 1;
    // Whichever has fewer loads. A last tile of one vector has too few sums to keep the units busy.
    const auto loads = [&](Index vectors) {
      return ceil_div(job_.m, set.rows[vectors]) * needed + job_.m * ceil_div(needed, vectors);
    };
    if (set.vectors == 2 && set.max_vectors > 2 && needed % 3 != 1 &&
        needed <= cpu_.three_wide_max_vectors && (needed % 2 == 1 || loads(3) < loads(2)))
      return 3;
    // Half of each tile on the diagonal is wasted, and a squarer tile wastes less.
    if (s_.symmetric && set.vectors > 3 && needed <= cpu_.square_tile_max_vectors) return 3;
    // Equal tiles rather than a thin last one.
    if (needed <= 2 * set.vectors) return (needed + 1) / 2;
    return needed <= 3 * set.vectors ? (needed + 2) / 3 : set.vectors;
  }

  bool choose_tile() {
    const TileSet& set = job_.tiles(s_);
    const Index needed = count_of(job_.n, kernels_.lanes);
    Index vectors = job_.packed_b ? set.vectors : tile_vectors_for(set, needed);
    if (in_.forced.tile_cols != PlanOverrides::unset) {
      const Index asked = in_.forced.tile_cols / kernels_.lanes;
      if (asked < 1 || asked > set.max_vectors || asked * kernels_.lanes != in_.forced.tile_cols ||
          (job_.packed_b && asked != vectors))
        return false;
      vectors = asked;
    }
    s_.tile_cols = static_cast<int>(vectors * kernels_.lanes);
    s_.tile_rows = static_cast<int>(min<Index>(job_.m, set.rows[min(vectors, needed)]));
    if (s_.streams_rhs) s_.tile_rows = static_cast<int>(job_.m);
    return force_tile_rows();
  }

  bool force_tile_rows() {
    const Index rows = forced_or(in_.forced.tile_rows, s_.tile_rows);
    if (rows < 1 || rows > s_.tile_rows) return false;
    s_.tile_rows = static_cast<int>(rows);
    return true;
  }

  // Tiles are as fast on a B with few rows, unless each of their loads straddles two lines.
  bool streams_floats() const {
    if (job_.n * rhs_size() <= cpu_.stream_min_row_bytes || rhs_bytes() <= l1()) return false;
    if (job_.m > held_stream_rows)
      return in_.knobs.k_stream_max >= stream_depth && job_.k >= cpu_.strip_stream_min_k &&
             rhs_bytes() > cpu_.strip_stream_l2 * l2();
    const bool straddles =
        kernels_.lanes * size_of(job_.b.type) == cache_line && job_.b.row_stride % cache_line != 0;
    return job_.k > cpu_.stream_k_per_row * job_.m ||
           (straddles && job_.k >= cpu_.straddling_stream_min_k &&
            rhs_bytes() <= cpu_.straddling_stream_l3 * l3());
  }

  bool choose_stream() {
    const PlanOverrides& forced = in_.forced;
    const bool reads_bytes = job_.shifts_rhs_in_place();
    const TileSet* set = reads_bytes && job_.b.type != DType::boolean ? &kernels_.tiles : stored_;
    const bool can =
        !dots_ && set && job_.m <= set->stream_rows && !job_.packed_b && !job_.scatter_b &&
        !job_.has_own_zero_points() && job_.b.has_contiguous_rows() && !s_.symmetric &&
        forced_or(forced.pack_rhs, 0) == 0 && forced_or(forced.tile_rows, job_.m) == job_.m &&
        forced_or(forced.depth_step, kc_) >= kc_;
    // Bytes would have to be packed otherwise.
    const bool wants =
        can &&
        (reads_bytes ? job_.k >= cpu_.byte_stream_min_k && job_.n >= cache_line : streams_floats());
    s_.streams_rhs = forced_or(forced.streams_rhs, wants);
    return can || !s_.streams_rhs;
  }

  const TileSet* const stored_ = job_.tiles_for(job_.b, job_.packed_b);
};

}  // namespace

bool choose_access(const PlanInputs& inputs, Plan& plan) {
  return AccessStep(inputs, plan).choose();
}

}  // namespace gemmkit
