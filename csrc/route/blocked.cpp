// The GotoBLAS loops, mirrored for a row-major C: a block of B stays in L2 while strips of A pass
// over it. The small-K, skinny and gemv routes are the same loops with other blocks and less
// packing.
#include "plan/packed_layout.h"
#include "route/packing.h"
#include "route/routes.h"
#include "route/sweep.h"

namespace gemmkit {
namespace {

// Rows and columns of the output count from the corner of the region.
class Driver {
 public:
  Driver(const Job& job, const Plan& plan, const Product& product, const Region& region,
         Byte* scratch, CancelPoller& poller)
      : job_(job),
        kernels_(*job.kernels),
        plan_(plan),
        s_(plan.schedule),
        layout_(plan.scratch),
        tiles_(job.tiles(s_)),
        lhs_(product.a),
        rhs_(product.b),
        depth_(product.depth),
        region_(region),
        scratch_(scratch),
        poller_(poller),
        output_(product.output_from(region.rows.begin, region.cols.begin, epilogue_)),
        partial_(layout_.staging_row ? Matrix{scratch + layout_.staging, layout_.staging_row,
                                              size_of(kernels_.accumulator), kernels_.accumulator}
                                     : output_.to),
        sweep_(job, kernels_, tiles_, s_.tile_cols) {
    sweep_.run.b_ahead = s_.rhs_lookahead;
    if (s_.fixed_size) sweep_.fixed = kernels_.fixed_kernel(job.k, job.n);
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
        if (rows_for(cols) <= 0) continue;
        if (plan_.arithmetic.form == Form::dot) {
          multiply_dots(cols);
        } else if (s_.streams_rhs) {
          multiply_streams(cols);
        } else {
          prepare_rhs(cols);
          s_.sweep_down ? sweep_down(cols) : sweep_along(cols);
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

  // Of a symmetric product, only the rows that reach the diagonal within these columns.
  Index rows_for(Span cols) const {
    return (s_.symmetric ? min(region_.rows.end, cols.end) : region_.rows.end) - region_.rows.begin;
  }

  void prepare_lhs(const Byte* shared_lhs) {
    TileRun& run = sweep_.run;
    const Index rows = rows_for(region_.cols);
    if (s_.pack_lhs) {
      Byte* own = scratch_ + layout_.lhs;
      if (!shared_lhs)
        pack_lhs_block(job_, lhs_, {region_.rows.begin, region_.rows.begin + rows}, block_, own,
                       layout_.lhs_row);
      a_ = shared_lhs ? shared_lhs : own;
      run.a_row = layout_.lhs_row, run.a_step = kernels_.group * size_of(kernels_.lhs);
    } else {
      a_ = lhs_.at(region_.rows.begin, block_.begin);
      run.a_row = lhs_.row_stride, run.a_step = kernels_.group * lhs_.col_stride;
    }
    // The next strip, or the next slice of an A that is contiguous the other way.
    if (s_.prefetch_lhs)
      run.a_ahead = magnitude(run.a_step) > magnitude(run.a_row) && plan_.route == Route::deep_k
                        ? s_.depth_step * run.a_step
                        : s_.tile_rows * run.a_row;
    // The tile itself if its sum takes long enough, or else a later one.
    if (s_.prefetch_c && !run.suspend)
      run.c_ahead = block_.size() >= 64
                        ? 1
                        : 2 * (s_.sweep_down ? s_.tile_rows * output_.to.row_stride
                                             : s_.tile_cols * output_.to.col_stride);
    else
      run.c_ahead = 0;
    if (!needs_zero_point_row_sums(job_)) return;
    auto* terms = reinterpret_cast<int32_t*>(scratch_ + layout_.zero_point_row_sums);
    const uint32_t both =
        job_.lhs_shift() * job_.rhs_shift() * static_cast<uint32_t>(block_.size());
    kernels_.zero_point_row_sums(a_, run.a_row, rows, steps(block_.size()), job_.rhs_shift(), both,
                                 terms);
    run.zero_point_row_sums = terms;
  }

  void prepare_rhs(Span cols) {
    TileRun& run = sweep_.run;
    if (s_.pack_rhs) {
      b_ = scratch_, b_panel_ = layout_.rhs_panel;
      run.b_step = kernels_.group * s_.tile_cols * size_of(kernels_.rhs);

      pack_rhs_block(job_, rhs_, block_, cols, {scratch_, run.b_step, s_.tile_cols, b_panel_});
    } else if (const Packed* packed = job_.packed_b) {
      b_ = panel_of(*packed, cols.begin) + block_.begin * bytes_per_depth(*packed);
      b_panel_ = packed->panel_bytes;
      run.b_step = kernels_.group * bytes_per_depth(*packed);

    } else {
      b_ = rhs_.at(block_.begin, cols.begin), b_panel_ = s_.tile_cols * rhs_.col_stride;
      run.b_step = rhs_.row_stride, run.b_col = rhs_.col_stride;
    }
    if (!needs_zero_point_col_sums(job_)) return;
    auto* terms = reinterpret_cast<int32_t*>(scratch_ + layout_.zero_point_col_sums);
    for (Index j = 0; j < cols.size(); j += s_.tile_cols)
      kernels_.zero_point_col_sums(b_ + j / s_.tile_cols * b_panel_, run.b_step,
                                   min<Index>(s_.tile_cols, cols.size() - j), steps(block_.size()),
                                   job_.lhs_shift(), 0, terms + j);
    run.zero_point_col_sums = terms, run.zero_point_col_sums_from = cols.begin - region_.cols.begin;
  }

  // Calls body(step, output) for each chunk of the block, or for the part of one that it is.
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
      if (is_first && is_last)
        body(steps(k - block_.begin), output_);
      else
        body(steps(k - block_.begin), chunk_output(job_, output_, partial_, is_first, is_last));
    }
  }

  void sweep_down(Span cols) {
    constexpr Index max_rows = 4 * 840;  // Between two looks. Every tile's height divides it.
    const TileRun& run = sweep_.run;
    const Byte* b = b_;
    for (Index col = cols.begin; col < cols.end; col += s_.tile_cols, b += b_panel_) {
      const Index width = min<Index>(s_.tile_cols, cols.end - col);
      for (Index row = 0; row < region_.rows.size(); row += max_rows) {
        const Index rows = min(max_rows, region_.rows.size() - row);
        for_each_chunk(rows * width, [&](Index step, const Output& output) {
          sweep_.down(a_ + row * run.a_row + step * run.a_step, b + step * run.b_step, row,
                      col - region_.cols.begin, rows, width, output);
        });
      }
    }
  }

  void sweep_along(Span cols) {
    TileRun& run = sweep_.run;
    const Index rows = rows_for(cols), c_ahead = run.c_ahead;
    for (Index row = 0; row < rows; row += s_.tile_rows) {
      const Index below =
          s_.symmetric ? max<Index>(0, region_.rows.begin + row - cols.begin) / s_.tile_cols : 0;
      const Index col = cols.begin + below * s_.tile_cols;
      for_each_chunk(s_.tile_rows * (cols.end - col), [&](Index step, const Output& output) {
        const Byte* a = a_ + row * run.a_row + step * run.a_step;
        run.c_ahead = step == 0 ? c_ahead : 0;  // Later chunks find C in the cache.

        sweep_.along(a, b_ + below * b_panel_ + step * run.b_step, b_panel_, row,
                     col - region_.cols.begin, min<Index>(s_.tile_rows, rows - row), cols.end - col,
                     output);
      });
    }
    run.c_ahead = c_ahead;
  }

  // 8-bit kernels that read B in place take the depth in elements, and a block is one chunk.
  Index stored_depth() const {
    return kernels_.zero_point_row_sums ? block_.size() : sweep_.run.steps;
  }

  StoredBytes stored_bytes(Index row) const {
    const int32_t* terms = sweep_.run.zero_point_row_sums;
    return {terms ? terms + row : nullptr, job_.lhs_shift(), rhs_.type != kernels_.rhs};
  }

  void multiply_streams(Span cols) {
    const TileRun& run = sweep_.run;
    const Index rows = region_.rows.size();
    for_each_chunk(rows * cols.size(), [&](Index step, const Output& output) {
      const Byte* sums = tiles_.streams[rows](
          {a_ + step * run.a_step, rhs_.at(block_.begin + step, cols.begin), run.a_row, run.a_step,
           rhs_.row_stride, stored_depth(), cols.size(), scratch_ + layout_.partial_sums,
           layout_.stream_row, stored_bytes(0)});
      kernels_.finish(
          {sums, layout_.stream_row, 0, cols.begin - region_.cols.begin, rows, cols.size()},
          output);
    });
  }

  void multiply_dots(Span cols) {
    constexpr Index sums_row = 1024;
    alignas(widest_vector) Byte sums[max_tile_rows * sums_row];
    const Index width = sums_row / size_of(kernels_.accumulator), rows = region_.rows.size();
    Matrix b = rhs_.from(block_.begin, cols.begin);
    if (s_.pack_rhs) {
      kernels_.pack_lhs(b.transposed(), cols.size(), block_.size(),
                        {scratch_, layout_.rhs_panel, block_.size(), 0});
      b.data = scratch_, b.col_stride = layout_.rhs_panel;
    }
    const Index a_row = sweep_.run.a_row;
    for_each_chunk(rows * cols.size(), [&](Index, const Output& output) {
      for (Index row = 0; row < rows; row += s_.tile_rows) {
        for (Index j = 0; j < cols.size(); j += width) {
          const Index height = min<Index>(s_.tile_rows, rows - row),
                      count = min(width, cols.size() - j);
          tiles_.dots[height]({a_ + row * a_row, b.at(0, j), a_row, b.col_stride, stored_depth(),
                               count, row == 0 ? s_.rhs_lookahead : 0, sums, sums_row,
                               stored_bytes(row)});
          kernels_.finish({sums, sums_row, row, cols.begin - region_.cols.begin + j, height, count},
                          output);
        }
      }
    });
  }

  const Job& job_;
  const FamilyKernels& kernels_;
  const Plan& plan_;
  const Schedule& s_;
  const ScratchLayout& layout_;
  const TileSet& tiles_;
  Matrix lhs_, rhs_;
  const Span depth_;  // Of the whole sum.
  const Region region_;
  Byte* const scratch_;
  CancelPoller& poller_;
  Epilogue epilogue_;
  Output output_;
  Matrix partial_;
  Sweep sweep_;
  Span block_;  // The k of the current blocks.
  const Byte *a_ = nullptr, *b_ = nullptr;
  Index b_panel_ = 0;
};

}  // namespace

void run_blocked(const Job& job, const Plan& plan, const Product& product, const Region& region,
                 Span depth, Byte* scratch, CancelPoller& poller, const Byte* shared_lhs) {
  if (plan.schedule.symmetric && region.rows.begin >= region.cols.end) return;
  Driver(job, plan, product, region, scratch, poller).run(depth, shared_lhs);
}

void run_blocked(const Job& job, const Plan& plan, const StackAxis& at, Index count,
                 const Region& region, Byte* scratch, CancelPoller& poller) {
  if (plan.schedule.symmetric && region.rows.begin >= region.cols.end) return;
  Driver driver(job, plan, Product(job, at), region, scratch, poller);
  for (driver.run({0, job.k}, nullptr); --count > 0 && !poller.has_stopped();) {
    driver.advance();
    driver.run({0, job.k}, nullptr);
  }
}

}  // namespace gemmkit
