// The products of a scheme, one after another. Sums of blocks of A and B are formed as they are
// packed, and each tile goes straight to all its blocks of C, as Huang, Smith, Henry and van de
// Geijn describe. So no temporary is larger than a packed block.
#include "plan/scheme.h"

#include "route/lines.h"
#include "route/routes.h"
#include "route/sweep.h"

namespace gemmkit {
namespace {

// For each of Strassen's products, the signs of the quarters of A, of B and of C, row by row.
// clang-format off
constexpr int8_t strassen[7][3][4] = {
    {{ 1, 0, 0,  1}, { 1, 0, 0,  1}, { 1, 0, 0,  1}},
    {{ 0, 0, 1,  1}, { 1, 0, 0,  0}, { 0, 0, 1, -1}},
    {{ 1, 0, 0,  0}, { 0, 1, 0, -1}, { 0, 1, 0,  1}},
    {{ 0, 0, 0,  1}, {-1, 0, 1,  0}, { 1, 0, 1,  0}},
    {{ 1, 1, 0,  0}, { 0, 0, 0,  1}, {-1, 1, 0,  0}},
    {{-1, 0, 1,  0}, { 1, 1, 0,  0}, { 0, 0, 0,  1}},
    {{ 0, 1, 0, -1}, { 0, 0, 1,  1}, { 1, 0, 0,  0}}};
// clang-format on

// For each of the three real products, the weights of the factors' parts, and what it adds to C's.
constexpr int three_products[3][2][2] = {{{1, 0}, {1, -1}}, {{0, 1}, {-1, -1}}, {{1, 1}, {0, 1}}};

// Blocks of one matrix, by their places in its grid.
struct BlockSum {
  struct SignedBlock {
    Index row, col;
    int sign;
  };

  BlockSum(int levels, int product, int matrix) {
    for (; levels > 0; --levels, product /= 7) {
      const BlockSum coarse = *this;
      count = 0;
      for (const SignedBlock* term = coarse.terms; term < coarse.terms + coarse.count; ++term)
        for (int quarter = 0; quarter < 4; ++quarter)
          if (const int sign = strassen[product % 7][matrix][quarter])
            terms[count++] = {2 * term->row + quarter / 2, 2 * term->col + quarter % 2,
                              term->sign * sign};
    }
  }

  SignedBlock terms[max_terms] = {{0, 0, 1}};
  int count = 1;
};

class SchemeProduct {
 public:
  // `written` has a bit for each block of C that an earlier product has scaled by beta.
  SchemeProduct(const Job& job, const Plan& plan, const Subproblem& product, int number, int part,
                uint32_t written, Byte* scratch)
      : job_(job),
        plan_(plan),
        product_(product),
        part_(part),
        written_(written),
        scratch_(scratch),
        a_(levels_, number, 0),
        b_(levels_, number, 1),
        c_(levels_, number, 2) {}

  // Returns the new `written`.
  uint32_t run(Executor& executor) const {
    const SchemeBlocks& blocks = plan_.scheme;
    for (Index left = 0; left < layout_.n; left += blocks.nc)
      for (Index k = 0; k < layout_.k; k += blocks.kc)
        for (Index top = 0; top < layout_.m && !executor.wants_stop(0); top += blocks.mc)
          run_block(
              {{top, min(top + blocks.mc, layout_.m)}, {left, min(left + blocks.nc, layout_.n)}},
              {k, min(k + blocks.kc, layout_.k)}, executor);
    uint32_t written = written_;
    for (int t = 0; t < c_.count; ++t) written |= bit_of(c_.terms[t]);
    return written;
  }

 private:
  static uint32_t bit_of(const BlockSum::SignedBlock& block) {
    return 1u << (4 * block.row + block.col);
  }

  // A group's part of a block. The parts are near to square, since each group packs the sums for
  // its own rows and columns.
  Region part_of_group(Region block, Index group) const {
    const Index groups = plan_.schedule.groups;
    Index down = 1;
    for (Index factor = 2; factor * factor <= groups; ++factor)
      if (groups % factor == 0) down = factor;
    return {part_of(block.rows, layout_.tile_rows, down, group % down),
            part_of(block.cols, layout_.tile_cols, groups / down, group / down)};
  }

  Panels lhs_of(Index group, Span depth) const {
    return {scratch_ + plan_.group_offset(group), layout_.lhs_row,
            round_up(depth.size(), scheme_piece), 0};
  }
  Panels rhs_of(Index group) const {
    return {scratch_ + plan_.group_offset(group) + layout_.rhs,
            layout_.tile_cols * size_of(layout_.real.accumulator), layout_.tile_cols,
            layout_.rhs_panel};
  }

  // The block of B is still packed, unless this is the first of A.
  void run_block(Region block, Span depth, Executor& executor) const {
    const Schedule& s = plan_.schedule;
    const Index bands = 4 * s.workers_per_group();
    const Index operands = block.rows.begin == 0 ? 2 : 1;
    for_each_shared_piece(executor, s, operands * bands, [&](Index group, Index piece, int worker) {
      const Region part = part_of_group(block, group);
      const Share share{bands, piece / operands};
      if (piece % operands == 0)
        pack_sum(true, {part.rows, depth}, lhs_of(group, depth), share, worker);
      else
        pack_sum(false, {depth, part.cols}, rhs_of(group), share, worker);
    });
    const Index width = layout_.tile_cols;
    const Index col_tasks = ceil_div(part_of_group(block, 0).cols.size(), plan_.scheme.task_cols);
    const Index row_tasks = round_up(ceil_div(8 * s.workers_per_group(), col_tasks), 2);
    for_each_shared_piece(
        executor, s, col_tasks * row_tasks, [&](Index group, Index task, int worker) {
          const Region part = part_of_group(block, group);
          const Span rows = part_of(part.rows, layout_.tile_rows, row_tasks, task % row_tasks);
          const Span cols = part_of(part.cols, width, col_tasks, task / row_tasks);
          if (cols.size() == 0) return;
          multiply({rows, cols}, depth,
                   lhs_of(group, depth).data + (rows.begin - part.rows.begin) * layout_.lhs_row,
                   rhs_of(group).data + (cols.begin - part.cols.begin) / width * layout_.rhs_panel,
                   CancelPoller(executor, worker));
        });
  }

  struct Share {
    Index count, index;
  };

  void pack_sum(bool is_lhs, Region region, const Panels& target, Share share, int worker) const {
    const Lines lines = is_lhs ? Lines(*job_.kernels, product_.a, job_.m, job_.k)
                               : Lines(*job_.kernels, product_.b, job_.k, job_.n);
    const BlockSum& blocks = is_lhs ? a_ : b_;
    const Index height = is_lhs ? layout_.m : layout_.k, width = is_lhs ? layout_.k : layout_.n;
    const Index size = size_of(layout_.real.accumulator), band_row = odd_lines(scheme_piece * size);
    Byte* const own = worker_scratch(plan_, scratch_, worker);
    const auto target_at = [&](Index row, Index col) {
      Panels part = target;
      row -= region.rows.begin;
      col -= region.cols.begin;
      part.data +=
          row * target.row_stride + col / target.width * target.stride + col % target.width * size;
      return part;
    };
    const Span all = part_of(lines.are_columns ? region.cols : region.rows, scheme_band,
                             share.count, share.index);
    const Span along = lines.are_columns ? region.rows : region.cols;
    LineSum sum;
    sum.count = blocks.count;
    sum.weights[0] = three_products[part_][0][0];
    sum.weights[1] = three_products[part_][0][1] * ((is_lhs ? job_.conj_a : job_.conj_b) ? -1 : 1);
    sum.ahead = lines.matrix.row_stride;
    for (Index first = all.begin; first < all.end; first += scheme_band)
      for (Index j = along.begin; j < along.end; j += scheme_piece) {
        const Index count = min(scheme_band, all.end - first);
        sum.length = min(scheme_piece, along.end - j);
        for (Index i = 0; i < count; ++i) {
          for (int t = 0; t < blocks.count; ++t) {
            Index line = blocks.terms[t].row * height, start = blocks.terms[t].col * width;
            if (lines.are_columns) swap(line, start);
            Byte* buffer = own + t * scheme_piece * size_of(job_.kernels->accumulator);
            sum.lines[t] =
                lines.read(line + first + i, {start + j, start + j + sum.length}, buffer);
            sum.signs[t] = blocks.terms[t].sign;
          }
          sum.target = lines.are_columns
                           ? Panels{own + layout_.band + i * band_row, 0, scheme_piece, 0}
                           : target_at(first + i, j);
          passes_.add_lines(sum);
        }
        if (lines.are_columns)
          layout_.real.pack_rhs({own + layout_.band, size, band_row, layout_.real.accumulator},
                                sum.length, count, target_at(j, first));
      }
  }

  struct SharedOutput : Output {
    SharedOutput(const SchemeProduct& product, Span cols, bool is_first_chunk)
        : Output{}, product(product), cols(cols), is_first_chunk(is_first_chunk) {
      finish = [](const Sums& sums, const Output& output) {
        const auto& self = static_cast<const SharedOutput&>(output);
        self.product.distribute(sums, self.is_first_chunk);
        const bool ends_strip = sums.col + sums.cols == self.cols.end;
        self.product.prefetch_tile(ends_strip ? sums.row + sums.rows : sums.row,
                                   ends_strip ? self.cols.begin : sums.col + sums.cols);
      };
    }
    const SchemeProduct& product;
    const Span cols;
    const bool is_first_chunk;
  };

  // Just before its sum: any sooner, and the passing block of B would push it out of L2 again.
  void prefetch_tile(Index row, Index col) const {
    const Matrix& c = product_.output.to;
    for (const BlockSum::SignedBlock* block = c_.terms; block < c_.terms + c_.count; ++block) {
      const Index top = row + block->row * layout_.m;
      for (Index i = top; i < min(top + layout_.tile_rows, job_.m); ++i)
        prefetch_bytes(c.at(i, col + block->col * layout_.n), layout_.tile_cols * c.col_stride + 1);
    }
  }

  void multiply(Region region, Span depth, const Byte* a, const Byte* b,
                CancelPoller poller) const {
    const Index size = size_of(layout_.real.accumulator), b_step = layout_.tile_cols * size;
    Sweep sweep(Problem{}, layout_.real, layout_.real.tiles, layout_.tile_cols);
    TileRun& run = sweep.run;
    run.a_row = layout_.lhs_row;
    run.a_step = size;
    run.b_step = b_step;
    run.steps = depth.size();
    run.a_ahead = layout_.tile_rows * run.a_row;
    const SharedOutput output(*this, region.cols, depth.begin == 0);
    for (Index row = region.rows.begin; row < region.rows.end;
         row += layout_.tile_rows, a += run.a_ahead) {
      const Index rows = min(layout_.tile_rows, region.rows.end - row);
      if (poller.stops_before(rows * region.cols.size() * depth.size())) return;
      sweep.along(a, b, layout_.rhs_panel, row, region.cols.begin, rows, region.cols.size(),
                  output);
    }
  }

  void distribute(const Sums& sums, bool is_first_chunk) const {
    Scalar factor = job_.alpha;
    if (plan_.arithmetic.three_products) {
      const auto& [real, imag] = three_products[part_][1];
      factor = {factor.real * real - factor.imag * imag, factor.real * imag + factor.imag * real};
    }
    const Matrix& c = product_.output.to;
    for (const BlockSum::SignedBlock* block = c_.terms; block < c_.terms + c_.count; ++block) {
      Sums part = sums;
      part.row += block->row * layout_.m;
      part.col += block->col * layout_.n;
      part.rows = min(sums.rows, job_.m - part.row);
      part.cols = min(sums.cols, job_.n - part.col);
      if (part.rows <= 0 || part.cols <= 0) continue;
      const Scalar beta = is_first_chunk && !(written_ & bit_of(*block)) ? job_.beta : Scalar{1};
      const Scalar alpha{factor.real * block->sign, factor.imag * block->sign};
      passes_.add_tile(part, {beta.is_zero() ? Matrix{} : c, c, alpha, beta, 0, nullptr, nullptr});
    }
  }

  const Job& job_;
  const Plan& plan_;
  const Subproblem& product_;
  const int levels_ = plan_.arithmetic.strassen_levels, part_;
  const uint32_t written_;
  Byte* const scratch_;
  const BlockSum a_, b_, c_;
  const SchemeLayout layout_{job_, plan_};
  const SchemeKernels& passes_ = job_.table->schemes[static_cast<int>(job_.family)];
};

}  // namespace

void run_scheme(const Job& job, const Plan& plan, const Subproblem& product, Byte* scratch,
                Executor& executor) {
  constexpr int products_by_levels[] = {1, 7, 49};
  uint32_t written = 0;
  for (int number = 0; number < products_by_levels[plan.arithmetic.strassen_levels]; ++number)
    for (int part = 0; part < (plan.arithmetic.three_products ? 3 : 1); ++part)
      written = SchemeProduct(job, plan, product, number, part, written, scratch).run(executor);
}

}  // namespace gemmkit
