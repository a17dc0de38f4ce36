// How the operands reach the registers: packed, streamed or in place, and in tiles of what size.
#include "plan/cost.h"
#include "plan/step.h"

namespace gemmkit {
namespace {

// The width of the tile for `rows` rows of C that are `needed` vectors long.
Index tile_vectors_for(const TileSet& set, Index rows, Index needed) {
  if (needed <= set.vectors) return needed;
  if (rows <= set.rows[2]) {  // The widest tile that takes all rows, to read B once.
    Index vectors = min<Index>(set.max_vectors, needed);
    while (set.rows[vectors] < rows) --vectors;
    return vectors;
  }
  // A last tile of one vector has too few sums to keep the units busy.
  if (set.vectors == 2 && set.max_vectors > 2 && needed % 2 == 1 && needed % 3 != 1 && needed < 12)
    return 3;
  // Equal tiles rather than a thin last one.
  if (needed <= 2 * set.vectors) return (needed + 1) / 2;
  return needed <= 3 * set.vectors ? (needed + 2) / 3 : set.vectors;
}

class Access : public PlanStep {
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
    const Index tile =
        min<Index>(job_.n, kernels_.lanes * kernels_.tiles.vectors) * size_of(job_.b.type);
    return min(job_.k, kc_) *
           max(min(tile + cache_line, stride), min<Index>(stride & -stride, 4096));
  }

  // Far apart along k, each element of a row costs a line of the cache, and often a page.
  bool packs_lhs() const {
    const Index stride = magnitude(job_.a.col_stride);
    if (plan_.route == Route::direct || stride <= cache_line || job_.k <= 16) return false;
    const bool is_near = stride % 1024 != 0 && in_.caches.has_near_l3 &&
                         bytes_of(job_.m, job_.k, job_.a.type) <= double(in_.caches.l2);
    return job_.n / (is_near ? 8 : 1) > in_.knobs.lhs_pack_threshold;
  }

  double all_rhs_bytes() const {
    return job_.inner.b ? stack_bytes(job_.k, job_.n, job_.b.type)
                        : bytes_of(job_.k, job_.n, job_.b.type);
  }

  // For a B beyond L2. If a tile's lines of it are gone from L1 by the time that the next tile
  // wants them, or come from memory, a copy pays as soon as there is a next tile.
  Index rows_to_pack_for_narrow_tiles() const {
    const Index threshold = in_.knobs.rhs_pack_threshold;
    const bool is_far = all_rhs_bytes() > fast_cache_bytes();
    // The hardware follows one stream a page, so short rows are best read one after another.
    if (is_far && magnitude(job_.b.row_stride) <= 2048) return threshold / 24;
    return (is_far || job_.b.row_stride % 2048 == 0) && job_.k > 16 ? threshold / 8 : threshold / 2;
  }

  // The nearer B lies, the more rows have to share a copy before it pays.
  bool packs_rhs() const {
    const Index threshold = in_.knobs.rhs_pack_threshold;
    if (job_.packed_b)
      return plan_.route != Route::direct && stored_ != &kernels_.tiles &&
             (in_.caches.has_near_l3 && !job_.packed_b->bits ? job_.m / 4 > threshold
                                                             : job_.m > threshold / 2);
    if (plan_.route == Route::deep_k) return false;
    if (has_narrow_near_tiles() && all_rhs_bytes() > double(in_.caches.l2) &&
        bytes_of(job_.k, job_.n, job_.b.type) > double(in_.caches.l1d) &&
        job_.n > 3 * kernels_.lanes)
      return job_.m > rows_to_pack_for_narrow_tiles();
    if (has_few_rows()) return false;
    const bool stays_in_l1 = panel_footprint() <= in_.caches.l1d * 2 / 3;
    const double bytes = bytes_of(job_.k, job_.n, job_.b.type);
    const bool is_near = in_.caches.has_near_l3 && bytes <= fast_cache_bytes();
    if (plan_.route == Route::direct) return !stays_in_l1 && job_.m >= (is_near ? 256 : 32);
    if (stays_in_l1 && bytes <= double(in_.caches.l1d) && stored_ == &kernels_.tiles) return false;
    if (is_near && job_.n <= kernels_.lanes * kernels_.tiles.vectors &&
        magnitude(job_.b.row_stride) <= 4 * cache_line)
      return false;
    if (has_narrow_near_tiles() && bytes > double(in_.caches.l2 / 4) && stored_ == &kernels_.tiles)
      return job_.m > threshold;
    if (is_near) return job_.m / (bytes <= double(in_.caches.l2) ? 10 : 4) > threshold;
    return job_.m > threshold || plan_.route == Route::blocked;
  }

  bool choose_packing() {
    const bool reads_lhs =
        job_.reads_lhs(job_.a, job_.packed_a) && (!dots_ || job_.a.has_contiguous_rows());
    const bool transposes = !dots_ && !job_.packed_b && !s_.symmetric &&
                            job_.can_transpose(job_.b) &&
                            forced_or(in_.forced.tile_cols, kernels_.lanes) == kernels_.lanes;
    const bool reads_rhs = dots_ ? job_.dots_read(job_.b)
                                 : transposes || s_.streams_rhs ||
                                       (stored_ && (job_.packed_b || job_.b.has_contiguous_rows()));
    const bool wants_lhs = !dots_ && packs_lhs();
    const bool wants_rhs =
        transposes ? !transposing_wins(job_) : !dots_ && !s_.streams_rhs && packs_rhs();
    s_.pack_lhs = forced_or(in_.forced.pack_lhs, wants_lhs || !reads_lhs);
    s_.pack_rhs = forced_or(in_.forced.pack_rhs, wants_rhs || !reads_rhs);
    s_.transposes_rhs = transposes && !s_.pack_rhs;
    if (s_.pack_rhs &&
        (job_.packed_b ? is_byte(job_.b.type) : dots_ && kernels_.zero_point_row_sums))
      return false;
    return (s_.pack_lhs || reads_lhs) && (s_.pack_rhs || reads_rhs);
  }

  bool choose_dot_tile() {
    s_.tile_rows = static_cast<int>(min<Index>(job_.m, job_.tiles(s_).dot_rows));
    s_.tile_cols = dot_cols;
    return force_tile_rows() && forced_or(in_.forced.tile_cols, dot_cols) == dot_cols;
  }

  // Complex tiles have so few rows that a short last one is a large part of a low C.
  bool fits_taller_tiles(const TileSet& set, Index vectors) const {
    if (kernels_.parts == 1 || vectors <= 2 || job_.packed_b || in_.caches.has_near_l3)
      return false;
    const Index rows = set.rows[vectors], taller = set.rows[vectors - 1];
    return job_.m > taller && job_.m <= 4 * taller && job_.m % rows != 0 &&
           round_up(job_.m, taller) <= round_up(job_.m, rows);
  }

  bool choose_tile() {
    const TileSet& set = job_.tiles(s_);
    const Index needed = count_of(job_.n, kernels_.lanes);
    Index vectors = job_.packed_b ? set.vectors : tile_vectors_for(set, job_.m, needed);
    if (needed > 3 * vectors && fits_taller_tiles(set, vectors)) --vectors;
    // Stores set the pace, and arrive faster in fewer and longer runs.
    if (has_narrow_near_tiles() && !job_.packed_b && vectors == 2 && set.max_vectors > 2 &&
        job_.k <= 4 && needed > 7)
      vectors = 3;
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

  // A tile reads a few rows of B as well, unless each of its loads straddles two lines.
  bool streams_floats() const {
    const double bytes = bytes_of(job_.k, job_.n, job_.b.type);
    if (job_.n * rhs_size() <= 8 * cache_line || bytes <= double(in_.caches.l1d)) return false;
    const bool straddles =
        kernels_.lanes * size_of(job_.b.type) == cache_line && job_.b.row_stride % cache_line != 0;
    return job_.k > 64 * job_.m || (!in_.caches.has_near_l3 && straddles && job_.k >= 8 &&
                                    bytes <= double(in_.caches.l3 / 4));
  }

  bool choose_stream() {
    const PlanOverrides& forced = in_.forced;
    const bool is_int8 = job_.family == Family::int8;
    const TileSet* set = is_int8 && job_.b.type != DType::boolean ? &kernels_.tiles : stored_;
    const bool can =
        !dots_ && set && job_.m <= set->stream_rows && !job_.packed_b &&
        job_.b.has_contiguous_rows() && !s_.symmetric && forced_or(forced.pack_rhs, 0) == 0 &&
        forced_or(forced.tile_rows, job_.m) == job_.m && forced_or(forced.depth_step, kc_) >= kc_;
    // Bytes would have to be packed otherwise.
    const bool wants = can && (is_int8 ? job_.k >= 16 && job_.n >= cache_line : streams_floats());
    s_.streams_rhs = forced_or(forced.streams_rhs, wants);
    return can || !s_.streams_rhs;
  }

  const TileSet* const stored_ = job_.tiles_for(job_.b, job_.packed_b);
};

}  // namespace

bool choose_access(const PlanInputs& inputs, Plan& plan) { return Access(inputs, plan).choose(); }

}  // namespace gemmkit
