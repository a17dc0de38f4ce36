// Products on a matrix unit. A block of B is packed, and strips of A, packed by columns, pass over
// it. The unit only sums the chunks of k that the ordinary tiles would, so the bits are theirs.
//
// A unit raises no floating-point flags. A tile whose operands could raise one is therefore summed
// again by the ordinary tiles.
#include "problem/unit_layout.h"
#include "route/exponents.h"
#include "route/routes.h"
#include "route/sweep.h"
#include "route/triangle.h"

namespace gemmkit {
namespace {

// One block of C, of at most mc x nc. Spans count from the corner of C, and rows and columns of the
// output from the corner of the block.
template <class Real, class Bits>
class UnitBlock {
 public:
  UnitBlock(const Job& job, const Plan& plan, const Subproblem& product, const Region& block,
            Byte* scratch, CancelPoller& poller)
      : job_(job),
        plan_(plan),
        product_(product),
        block_(block),
        scratch_(scratch),
        poller_(poller),
        output_(product.output_from(block.rows.begin, block.cols.begin, epilogue_)) {}

  void run() {
    const Matrix staging{scratch_ + layout_.staging, layout_.staging_row, size_, type_};
    const Matrix& partial = layout_.staging_row ? staging : output_.to;
    for (Index k = 0; k < job_.k; k = depth_.end) {
      depth_ = {k, min(k + plan_.arithmetic.kc, job_.k)};
      if (poller_.stops_before(depth_.size() * block_.cols.size())) return;
      const Output output = chunk_output(job_, output_, partial, k == 0, depth_.end == job_.k);
      pack_rhs();
      for (Index row = block_.rows.begin; row < block_.rows.end; row += tile_.rows)
        if (!multiply_strip({row, min(row + tile_.rows, block_.rows.end)}, output)) return;
    }
  }

 private:
  Byte* rhs_at(Index col) const {
    return scratch_ + (col - block_.cols.begin) / tile_.lines * layout_.panel;
  }
  Index tile_of(Index col) const { return (col - block_.cols.begin) / tile_.cols; }
  Panels panels_at(Byte* first) const {
    return {first, unit_panel_bytes, tile_.lines, layout_.panel};
  }

  // The unit takes whole tiles, so the panels that `lines` leave partly empty start as zeros.
  void clear_spare_panels(Byte* first, Index lines, Index tile_lines) const {
    for (Index i = lines / tile_.lines; i < round_up(lines, tile_lines) / tile_.lines; ++i)
      __builtin_memset(first + i * layout_.panel, 0, depth_.size() * unit_panel_bytes);
  }

  Exponents<Bits> exponents_of(const Byte* first, int panels) const {
    Exponents<Bits> exponents;
    for (int i = 0; i < panels; ++i)
      exponents.add(first + i * layout_.panel, depth_.size() * unit_panel_bytes);
    return exponents;
  }

  void pack_rhs() {
    const Span cols = block_.cols;
    clear_spare_panels(scratch_, cols.size(), tile_.cols);
    pack_rhs_block(job_, product_.b, depth_, cols, panels_at(scratch_));
    for (Index col = cols.begin; col < cols.end; col += tile_.cols)
      rhs_exponents_[tile_of(col)] = exponents_of(rhs_at(col), tile_.tiles.col_panels);
  }

  // False if the caller has given up.
  bool multiply_strip(Span rows, const Output& output) const {
    const Span needed = clip(part_, {rows, block_.cols}, tile_.cols).cols;
    if (needed.size() <= 0) return true;
    clear_spare_panels(lhs_, rows.size(), tile_.rows);
    pack_lhs_columns(job_, product_.a, rows, depth_, panels_at(lhs_));
    const Exponents<Bits> exponents = exponents_of(lhs_, tile_.tiles.row_panels);
    const Index width = max_unit_run_tiles * tile_.cols;
    for (Index first = needed.begin; first < needed.end; first += width) {
      const Span cols{first, min(first + width, needed.end)};
      if (poller_.stops_before(rows.size() * cols.size() * depth_.size())) return false;
      tile_.tiles.multiply({lhs_, rhs_at(first), layout_.panel, depth_.size(),
                            ceil_div(cols.size(), tile_.cols), sums_, layout_.sums_row});
      if (kernels_.parts == 2) combine_parts(rows.size(), cols.size());
      for (Index col = first; col < cols.end; col += tile_.cols)
        if (may_raise_flags(exponents, rhs_exponents_[tile_of(col)]))
          sum_again(rows.size(), {col, min(col + tile_.cols, cols.end)},
                    sums_ + (col - first) * size_);
      finish_part(kernels_, part_, block_.rows.begin - block_.cols.begin,
                  {sums_, sums_row_, rows.begin - block_.rows.begin, first - block_.cols.begin,
                   rows.size(), cols.size()},
                  output);
    }
    return true;
  }

  // A complex row of A has given two rows of sums, as in kernel/complex_family.h. The first of them
  // gets the result.
  void combine_parts(Index rows, Index cols) const {
    const Real a_sign = job_.conj_a ? -1 : 1, b_sign = job_.conj_b ? -1 : 1;
    for (Index i = 0; i < rows; ++i) {
      Real* __restrict const by_real = reinterpret_cast<Real*>(sums_ + i * sums_row_);
      const Real* __restrict const by_imag = by_real + layout_.sums_row / sizeof(Real);
      for (Index j = 0; j < 2 * cols; j += 2) {
        by_real[j] = by_real[j] + by_imag[j + 1] * (-a_sign * b_sign);
        by_real[j + 1] = by_real[j + 1] * b_sign + by_imag[j] * a_sign;
      }
    }
  }

  // Tiny values are common in some data, and after one underflow another tells nothing new.
  bool may_raise_flags(const Exponents<Bits>& a, const Exponents<Bits>& b) const {
    return a.may_overflow_with(b, depth_.size()) ||
           (a.may_underflow_with(b) && !job_.matrix_unit->has_underflowed());
  }

  // One of the unit's tiles, by the ordinary ones, which can read the same panels.
  void sum_again(Index rows, Span cols, Byte* to) const {
    Sweep sweep(job_, kernels_, kernels_.tiles, kernels_.lanes * kernels_.tiles.vectors);
    sweep.run.a_row = size_;
    sweep.run.a_step = sweep.run.b_step = unit_panel_bytes;
    sweep.run.steps = depth_.size();
    const Matrix sums{to, sums_row_, size_, type_};
    for (Index i = 0; i < rows; i += tile_.lines)
      for (Index j = 0; j < cols.size(); j += tile_.lines) {
        const Region square{{0, min(tile_.lines, rows - i)},
                            {0, min(tile_.lines, cols.size() - j)}};
        sweep.all(lhs_ + i / tile_.lines * layout_.panel,
                  {rhs_at(cols.begin + j), unit_panel_bytes, size_, type_}, square,
                  scaled_copy(sums.from(i, j)));
      }
  }

  const Job& job_;
  const Plan& plan_;
  const Subproblem& product_;
  const Region block_;
  Byte* const scratch_;
  CancelPoller& poller_;
  Epilogue epilogue_;
  const Output output_;
  const FamilyKernels& kernels_ = *job_.kernels;
  const DType type_ = kernels_.accumulator;
  const Index size_ = size_of(type_);
  const Triangle part_ = job_.computed_part(plan_.schedule);
  const UnitTile tile_{job_};
  const UnitLayout layout_{job_, plan_};
  Byte* const lhs_ = scratch_ + layout_.lhs;
  Byte* const sums_ = scratch_ + layout_.sums;
  const Index sums_row_ = kernels_.parts * layout_.sums_row;  // From one row of C to the next.
  Span depth_{};                                              // The current chunk.
  Exponents<Bits> rhs_exponents_[max_unit_block_tiles];
};

void run_region(const Job& job, const Plan& plan, const Subproblem& product, const Region& region,
                Byte* scratch, CancelPoller& poller) {
  const Schedule& s = plan.schedule;
  const bool is_single = job.family == Family::f32 || job.family == Family::c64;
  for (Index col = region.cols.begin; col < region.cols.end; col += s.nc)
    for (Index row = region.rows.begin; row < region.rows.end; row += s.mc) {
      const Region whole{{row, min(row + s.mc, region.rows.end)},
                         {col, min(col + s.nc, region.cols.end)}};
      const Region block = clip(job.computed_part(s), whole, s.tile_cols);
      if (poller.has_stopped()) return;
      if (block.rows.size() <= 0 || block.cols.size() <= 0) continue;
      if (is_single)
        UnitBlock<float, uint32_t>(job, plan, product, block, scratch, poller).run();
      else
        UnitBlock<double, uint64_t>(job, plan, product, block, scratch, poller).run();
    }
}

}  // namespace

void run_on_matrix_unit(const Job& job, const Plan& plan, Byte* scratch, Executor& executor) {
  const Schedule& s = plan.schedule;
  GEMMKIT_ASSERT(UnitTile::exists_for(job) && plan.arithmetic.form == Form::chain);
  GEMMKIT_ASSERT(s.tile_rows == UnitTile(job).rows && s.tile_cols == UnitTile(job).cols);
  GEMMKIT_ASSERT(s.mc >= job.m || s.mc % s.tile_rows == 0);
  GEMMKIT_ASSERT(s.nc >= job.n || s.nc % s.tile_cols == 0);
  GEMMKIT_ASSERT(plan.scratch.worker_bytes >= UnitLayout(job, plan).bytes);
  const Index grid = s.row_tasks * s.col_tasks;
  for_each_task(executor, s.workers, plan.tasks, [&](Index task, int worker) {
    CancelPoller poller(executor, worker);
    const Region region = region_of(job, s, task % grid);
    const Index first = task / grid * s.task_products;
    const Index end = min(first + s.task_products, job.products);
    for (Index index = first; index < end && !poller.has_stopped(); ++index)
      run_region(job, plan, Subproblem(job, job.locate(index)), region,
                 worker_scratch(plan, scratch, worker), poller);
  });
}

}  // namespace gemmkit
