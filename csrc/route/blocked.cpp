// The GotoBLAS loops, mirrored for a row-major C: a block of B stays in L2 while strips of A pass
// over it. The small-K, skinny and gemv routes are the same loops with other blocks and less
// packing.
#include "problem/packed_layout.h"
#include "route/routes.h"
#include "route/sweep.h"
#include "route/triangle.h"

namespace gemmkit {
namespace {

// Spans count from the corner of C. Rows and columns of the output, and of packed A, count from the
// corner of the region.
class Driver {
 public:
  Driver(const Job& job, const Plan& plan, const Subproblem& product, const Region& region,
         Byte* scratch, CancelPoller& poller)
      : job_(job),
        plan_(plan),
        lhs_(product.a),
        rhs_(product.b),
        shared_rhs_(product.shared_rhs),
        shared_rhs_col_(product.shared_rhs_col),
        depth_(product.depth),
        region_(region),
        scratch_(scratch),
        poller_(poller),
        output_(product.output_from(region.rows.begin, region.cols.begin, epilogue_)) {
    GEMMKIT_ASSERT(region.rows.size() > 0 && region.rows.end <= job.m);
    GEMMKIT_ASSERT(region.cols.size() > 0 && region.cols.end <= job.n);
    GEMMKIT_ASSERT(!layout_.staging_row ||
                   (region.rows.size() <= s_.mc && region.cols.size() <= s_.task_cols));
    sweep_.run.b_ahead = s_.rhs_lookahead;
    if (s_.fixed_size) sweep_.fixed = kernels_.fixed[job.k][job.n == 1];
  }

  void run(Span depth, const Byte* shared_lhs) {
    const Index kc = plan_.arithmetic.kc,
                first_end = min(region_.cols.begin + first_width(), region_.cols.end);
    for (block_.begin = depth.begin; block_.begin < depth.end; block_.begin = block_.end) {
      block_.end = min(depth.end, block_.begin + s_.depth_step);
      if (keeps_partial_sums(plan_)) {
        const Index chunk = round_down(block_.begin, kc);
        block_.end = min(block_.end, chunk + kc);
        sweep_.run.partial_sums = scratch_ + layout_.partial_sums;
        sweep_.run.resume = block_.begin > chunk;
        sweep_.run.suspend = block_.end < min(chunk + kc, depth.end);
      }
      prepare_lhs(shared_lhs);
      for (Span cols{region_.cols.begin, first_end}; cols.size() > 0;
           cols = {cols.end, min(cols.end + s_.nc, region_.cols.end)}) {
        if (poller_.has_stopped()) return;
        if (rows_for(cols).size() <= 0) continue;
        if (plan_.arithmetic.form == Form::dot) {
          s_.pack_rhs || rhs_.has_contiguous_cols() ? multiply_dots(cols)
                                                    : multiply_interleaved(cols);
        } else if (s_.streams_rhs) {
          multiply_streams(cols);
        } else {
          prepare_rhs(cols);
          if (const Span rest = sweep_side_by_side(cols); rest.size() > 0)
            s_.sweep_down ? sweep_down(rest) : sweep_along(rest);
        }
      }
    }
  }

  // Turns to the next product of the stack.
  void advance() {
    const StackAxis& next = job_.inner;
    if (lhs_.data) lhs_.data += next.a;
    if (rhs_.data) rhs_.data += next.b;
    output_.to.data += next.c;
    if (output_.from.data) output_.from.data += next.c;
    if (!layout_.staging_row) partial_.data += next.c;
    if (output_.epilogue && epilogue_.residual.data) epilogue_.residual.data += next.residual;
  }

 private:
  Index steps(Index depth) const { return count_of(depth, kernels_.group); }

  // Where the loads of B set the pace, a narrow first block aligns all those that follow.
  Index first_width() const {
    if (!s_.aligns_rhs) return s_.nc;
    const Matrix& b = rhs_;
    const Index vector = kernels_.lanes * b.col_stride;
    const Index head = -reinterpret_cast<uintptr_t>(b.at(0, region_.cols.begin)) & (vector - 1);
    return head >= b.col_stride ? head / b.col_stride : s_.nc;
  }

  // The rows that have elements to compute within these columns.
  Span rows_for(Span cols) const { return clip(part_, {region_.rows, cols}, s_.tile_cols).rows; }

  // Where the diagonal of C meets the region's first row.
  Index diagonal() const { return region_.rows.begin - region_.cols.begin; }

  int32_t* terms_at(Index offset) const { return reinterpret_cast<int32_t*>(scratch_ + offset); }

  void prepare_lhs(const Byte* shared_lhs) {
    TileRun& run = sweep_.run;
    if (s_.pack_lhs) {
      Byte* own = scratch_ + layout_.lhs;
      if (!shared_lhs) pack_lhs_block(job_, lhs_, region_.rows, block_, own, layout_.lhs_row);
      a_ = shared_lhs ? shared_lhs : own;
      run.a_row = layout_.lhs_row;
      run.a_step = kernels_.group * size_of(kernels_.lhs);
    } else {
      a_ = lhs_.at(region_.rows.begin, block_.begin);
      run.a_row = lhs_.row_stride;
      run.a_step = kernels_.group * lhs_.col_stride;
    }
    if (s_.prefetch_lhs) aim_lhs_prefetch();
    // The tile itself if its sum takes long enough, or else a later one.
    if (s_.prefetch_c && !run.suspend)
      run.c_ahead = block_.size() >= 64
                        ? 1
                        : 2 * (s_.sweep_down ? s_.tile_rows * output_.to.row_stride
                                             : s_.tile_cols * output_.to.col_stride);
    else
      run.c_ahead = 0;
    if (!needs_zero_point_row_sums(job_)) return;
    int32_t* terms = terms_at(layout_.zero_point_row_sums);
    kernels_.zero_point_row_sums(
        a_, run.a_row, region_.rows.size(), block_.size(),
        has_own_zero_points_ ? ZeroPoints{0, 1, false, nullptr} : zero_points_, terms);
    if (!has_own_zero_points_) run.zero_point_row_sums = terms;
  }

  void prepare_rhs(Span cols) {
    TileRun& run = sweep_.run;
    if (s_.pack_rhs) {
      b_ = scratch_;
      b_panel_ = layout_.rhs_panel;
      run.b_step = kernels_.group * s_.tile_cols * size_of(kernels_.rhs);
      if (shared_rhs_)
        b_ = shared_rhs_ + (cols.begin - shared_rhs_col_) / s_.tile_cols * b_panel_ +
             steps(block_.begin) * run.b_step;
      else
        pack_rhs_block(job_, rhs_, block_, cols, {scratch_, run.b_step, s_.tile_cols, b_panel_});
    } else if (const Packed* packed = job_.packed_b) {
      b_ = panel_of(*packed, cols.begin) + block_.begin * bytes_per_depth(*packed);
      b_panel_ = packed->panel_bytes;
      run.b_step = kernels_.group * bytes_per_depth(*packed);
    } else {
      b_ = rhs_.at(block_.begin, cols.begin);
      b_panel_ = s_.tile_cols * rhs_.col_stride;
      run.b_step = rhs_.row_stride;
      run.b_col = rhs_.col_stride;
    }
    if (!needs_zero_point_col_sums(job_)) return;
    int32_t* terms = terms_at(layout_.zero_point_col_sums);
    for (Index j = 0; j < cols.size(); j += s_.tile_cols)
      kernels_.zero_point_col_sums(
          b_ + j / s_.tile_cols * b_panel_, run.b_step, min<Index>(s_.tile_cols, cols.size() - j),
          block_.size(), has_own_zero_points_ ? ZeroPoints{1, 0, false, nullptr} : zero_points_,
          terms + j);
    if (!has_own_zero_points_) run.zero_point_col_sums = terms;
    run.zero_point_col_sums_from = cols.begin - region_.cols.begin;
  }

  // With a zero point for each row or column, the sums above are plain ones, and their terms are
  // added to a tile on its way out.
  struct CorrectedOutput : Output {
    CorrectedOutput(const Output& plain, const Driver& driver) : Output(plain), driver(driver) {
      finish = [](const Sums& sums, const Output& output) {
        static_cast<const CorrectedOutput&>(output).driver.correct_and_finish(sums, output);
      };
    }
    const Driver& driver;
  };
  void correct_and_finish(const Sums& sums, const Output& output) const {
    const Epilogue& e = *job_.epilogue;
    kernels_.add_zero_point_terms(
        sums, {terms_at(layout_.zero_point_row_sums), terms_at(layout_.zero_point_col_sums),
               sweep_.run.zero_point_col_sums_from,
               moved(e.a_zero_points, region_.rows.begin * e.a_zero_points.row_stride),
               moved(e.b_zero_points, region_.cols.begin * e.b_zero_points.col_stride),
               zero_points_, block_.size()});
    kernels_.finish(sums, output);
  }

  // Calls body(step, depth, output) for each chunk of the block, or for the part of one that it is.
  // Each call covers `elements` of C.
  template <class Body>
  void for_each_chunk(Index elements, Body body) {
    const Index kc = plan_.arithmetic.kc;
    for (Index k = block_.begin; k < block_.end; k += kc) {
      const Index end = min(k + kc, block_.end);
      if (poller_.stops_before(elements * (end - k))) return;
      const bool is_first = k < depth_.begin + kc, is_last = end == depth_.end;
      sweep_.run.steps = steps(end - k);
      if (job_.packed_b && job_.packed_b->bits) locate_scales(*job_.packed_b, k, sweep_.run);
      const auto of_chunk = [&] {
        return chunk_output(job_, output_, partial_, is_first, is_last);
      };
      if (has_own_zero_points_)
        body(steps(k - block_.begin), end - k, CorrectedOutput(of_chunk(), *this));
      else if (is_first && is_last)
        body(steps(k - block_.begin), end - k, output_);
      else
        body(steps(k - block_.begin), end - k, of_chunk());
    }
  }

  // Calls body(span, output) for the tiles of `along` that a strip has within `part`. If C is
  // mirrored afterwards, the tiles on the diagonal may be stored whole.
  template <class Body>
  void for_each_piece(Triangle part, Span strip, Span along, Index tile, const Output& output,
                      Body body) {
    if (part == Triangle::all) return body(along, output);
    const auto [crossed, inside] = split_at_diagonal(part, strip, along, tile);
    if (s_.symmetric)
      return body(Span{min(crossed.begin, inside.begin), max(crossed.end, inside.end)}, output);
    if (crossed.size() > 0) body(crossed, MaskedOutput(output, job_, diagonal()));
    if (inside.size() > 0) body(inside, output);
  }

  // Returns the columns that are left, for which there are too few panels.
  Span sweep_side_by_side(Span cols) {
    const Index rows = region_.rows.size();
    if (!job_.packed_b || s_.pack_rhs || rows > max_side_by_side_rows || part_ != Triangle::all ||
        !tiles_.side_by_side[rows] || keeps_partial_sums(plan_))
      return cols;
    const TileRun& run = sweep_.run;
    const Index panels = tiles_.panels_side_by_side[rows], width = panels * s_.tile_cols;
    if (job_.packed_b->panel_width != s_.tile_cols) return cols;
    for (; cols.size() >= width; cols.begin += width, b_ += panels * b_panel_) {
      for_each_chunk(rows * width, [&](Index step, Index, const Output& output) {
        sweep_.side_by_side(a_ + step * run.a_step, b_ + step * run.b_step, b_panel_,
                            cols.begin - region_.cols.begin, rows, width, output);
      });
    }
    return cols;
  }

  void sweep_down(Span cols) {
    constexpr Index max_rows = 4 * 840;  // Between two polls. Every tile's height divides it.
    const TileRun& run = sweep_.run;
    const Byte* b = b_;
    for (Index col = cols.begin; col < cols.end; col += s_.tile_cols, b += b_panel_) {
      const Span strip{col, min(col + s_.tile_cols, cols.end)}, rows = rows_for(strip);
      for (Index first = rows.begin; first < rows.end; first += max_rows) {
        const Span band{first, min(first + max_rows, rows.end)};
        for_each_chunk(band.size() * strip.size(), [&](Index step, Index, const Output& whole) {
          for_each_piece(flipped(part_), strip, band, s_.tile_rows, whole,
                         [&](Span some, const Output& output) {
                           const Index row = some.begin - region_.rows.begin;
                           sweep_.down(a_ + row * run.a_row + step * run.a_step,
                                       b + step * run.b_step, row, col - region_.cols.begin,
                                       some.size(), strip.size(), output);
                         });
        });
      }
    }
  }

  void sweep_along(Span cols) {
    TileRun& run = sweep_.run;
    const Span rows = rows_for(cols);
    const Index c_ahead = run.c_ahead;
    for (Index first = rows.begin; first < rows.end; first += s_.tile_rows) {
      const Span strip{first, min(first + s_.tile_rows, rows.end)};
      const Index row = first - region_.rows.begin;
      for_each_chunk(strip.size() * cols.size(), [&](Index step, Index, const Output& whole) {
        run.c_ahead = step == 0 ? c_ahead : 0;  // Later chunks find C in the cache.
        for_each_piece(
            part_, strip, cols, s_.tile_cols, whole, [&](Span some, const Output& output) {
              const Index panel =
                  some.begin == cols.begin ? 0 : (some.begin - cols.begin) / s_.tile_cols;
              sweep_.along(a_ + row * run.a_row + step * run.a_step,
                           b_ + panel * b_panel_ + step * run.b_step, b_panel_, row,
                           some.begin - region_.cols.begin, strip.size(), some.size(), output);
            });
      });
    }
    run.c_ahead = c_ahead;
  }

  // At the next strip, or the next slice of an A that is contiguous the other way.
  void aim_lhs_prefetch() {
    TileRun& run = sweep_.run;
    const Index strip = s_.tile_rows * run.a_row;
    const bool by_slices =
        magnitude(run.a_step) > magnitude(run.a_row) && plan_.route == Route::deep_k;
    run.a_ahead = by_slices ? s_.depth_step * run.a_step : strip;
    // Short rows that only one tile reads are one run of memory, and each step fetches its share.
    if (!s_.pack_lhs && job_.n <= s_.tile_cols && kernels_.group == 1 && run.a_step > 0 &&
        job_.k <= min(plan_.arithmetic.kc, s_.depth_step) && run.a_row >= job_.k * run.a_step &&
        strip <= 2 * cache_line * job_.k) {
      run.a_ahead = max(strip, memory_latency_bytes);
      run.a_gain = ceil_div(strip, job_.k) - run.a_step;
    }
  }

  ZeroPoints zero_points_from(Index row) const {
    ZeroPoints zero_points = zero_points_;
    if (const int32_t* terms = sweep_.run.zero_point_row_sums) zero_points.row_sums = terms + row;
    return zero_points;
  }

  void multiply_streams(Span cols) {
    const TileRun& run = sweep_.run;
    const Index rows = region_.rows.size();
    GEMMKIT_ASSERT(rows <= tiles_.stream_rows && rhs_.has_contiguous_rows());
    for_each_chunk(rows * cols.size(), [&](Index step, Index depth, const Output& output) {
      const Byte* sums = tiles_.streams[rows](
          {a_ + step * run.a_step, rhs_.at(block_.begin + step, cols.begin), run.a_row, run.a_step,
           rhs_.row_stride, rows, depth, cols.size(), scratch_ + layout_.partial_sums,
           layout_.stream_row, zero_points_from(0)});
      finish_part(kernels_, part_, diagonal(),
                  {sums, layout_.stream_row, 0, cols.begin - region_.cols.begin, rows, cols.size()},
                  output);
    });
  }

  void multiply_dots(Span cols) {
    GEMMKIT_ASSERT(s_.tile_rows <= tiles_.dot_rows && block_.size() <= plan_.arithmetic.kc);
    constexpr Index sums_row = 1024;
    alignas(widest_vector) Byte sums[max_tile_rows * sums_row];
    const Index width = sums_row / size_of(kernels_.accumulator), a_row = sweep_.run.a_row;
    const Span rows = rows_for(cols);
    Matrix b = rhs_.from(block_.begin, cols.begin);
    if (s_.pack_rhs) {
      pack_rhs_columns(job_, rhs_, cols, block_, scratch_, layout_.rhs_panel);
      b.data = scratch_;
      b.col_stride = layout_.rhs_panel;
    }
    for_each_chunk(rows.size() * cols.size(), [&](Index, Index depth, const Output& output) {
      for (Index first = rows.begin; first < rows.end; first += s_.tile_rows) {
        const Index row = first - region_.rows.begin,
                    height = min<Index>(s_.tile_rows, rows.end - first);
        for (Index j = 0; j < cols.size(); j += width) {
          const Index count = min(width, cols.size() - j);
          tiles_.dots[height]({a_ + row * a_row, b.at(0, j), a_row, b.col_stride, depth, count,
                               first == rows.begin ? s_.rhs_lookahead : 0, sums, sums_row,
                               zero_points_from(row), job_.conj_a, job_.conj_b});
          finish_part(kernels_, part_, diagonal(),
                      {sums, sums_row, row, cols.begin - region_.cols.begin + j, height, count},
                      output);
        }
      }
    });
  }

  // The kernel takes all of B's few columns, of which `cols` may be only some.
  void multiply_interleaved(Span cols) {
    GEMMKIT_ASSERT(job_.has_interleaved_dots_for(rhs_, job_.n));
    alignas(widest_vector) Byte sums[widest_vector];
    const Span rows = rows_for(cols);
    const Byte* const wanted = sums + cols.begin * size_of(kernels_.accumulator);
    for_each_chunk(rows.size() * job_.n, [&](Index, Index depth, const Output& output) {
      for (Index i = rows.begin; i < rows.end; ++i) {
        const Index row = i - region_.rows.begin;
        tiles_.interleaved_dots[job_.n]({a_ + row * sweep_.run.a_row, rhs_.at(block_.begin, 0), 0,
                                         0, depth, job_.n, 0, sums, 0});
        finish_part(kernels_, part_, diagonal(),
                    {wanted, 0, row, cols.begin - region_.cols.begin, 1, cols.size()}, output);
      }
    });
  }

  const Job& job_;
  const Plan& plan_;
  const FamilyKernels& kernels_ = *job_.kernels;
  const Schedule& s_ = plan_.schedule;
  const ScratchLayout& layout_ = plan_.scratch;
  const TileSet& tiles_ = job_.tiles(s_);
  Matrix lhs_, rhs_;
  const Byte* const shared_rhs_;
  const Index shared_rhs_col_;
  const Span depth_;  // Of the whole sum.
  const Region region_;
  const Triangle part_ = job_.computed_part(s_);
  const ZeroPoints zero_points_ = job_.zero_points();
  const bool has_own_zero_points_ = job_.has_own_zero_points();
  Byte* const scratch_;
  CancelPoller& poller_;
  Epilogue epilogue_;
  Output output_;
  Matrix partial_ = staging_or(output_.to, job_, layout_, scratch_);
  Sweep sweep_{job_, kernels_, tiles_, s_.tile_cols};
  Span block_;  // The k of the current blocks.
  const Byte *a_ = nullptr, *b_ = nullptr;
  Index b_panel_ = 0;
};

}  // namespace

void run_blocked(const Job& job, const Plan& plan, const Subproblem& product, const Region& region,
                 Span depth, Byte* scratch, CancelPoller& poller, const Byte* shared_lhs) {
  const Region needed = clip(job.computed_part(plan.schedule), region, plan.schedule.tile_cols);
  if (needed.rows.size() <= 0) return;
  if (shared_lhs) shared_lhs += (needed.rows.begin - region.rows.begin) * plan.scratch.lhs_row;
  Driver(job, plan, product, needed, scratch, poller).run(depth, shared_lhs);
}

void run_blocked(const Job& job, const Plan& plan, const StackAxis& at, Index count,
                 const Region& region, Byte* scratch, CancelPoller& poller) {
  const Region needed = clip(job.computed_part(plan.schedule), region, plan.schedule.tile_cols);
  if (needed.rows.size() <= 0) return;
  Driver driver(job, plan, Subproblem(job, at), needed, scratch, poller);
  for (driver.run({0, job.k}, nullptr); --count > 0 && !poller.has_stopped();) {
    driver.advance();
    driver.run({0, job.k}, nullptr);
  }
}

}  // namespace gemmkit
