// Weights that quantise A: the workers of each group quantise a block of its rows together, and
// then each passes its own panels over that block.
#include "problem/packed_layout.h"
#include "route/routes.h"

namespace gemmkit {
namespace {

class QuantizedBlock {
 public:
  QuantizedBlock(const Job& job, const Plan& plan, const Subproblem& product, Span rows,
                 Byte* scratch)
      : job_(job), plan_(plan), product_(product), rows_(rows), scratch_(scratch) {}

  void run(Executor& executor) const {
    constexpr Index values_per_task = 1 << 14;
    const Schedule& s = plan_.schedule;
    const Index bands = clamp<Index>(rows_.size() * job_.k / values_per_task, 1,
                                     min(strips_, 2 * s.workers_per_group()));
    for_each_shared_piece(executor, s, bands, [&](Index group, Index band, int worker) {
      const Span some = part_of(strips_, 1, bands, band);
      for (Index strip = some.begin; strip < some.end; ++strip)
        quantize(group, rows_of(strip), worker);
    });
    for_each_task(executor, s, plan_.tasks, [&](Index task, int worker) {
      multiply(task * s.groups / plan_.tasks, part_of(strips_, 1, s.row_tasks, task % s.row_tasks),
               part_of(job_.n, s.tile_cols, s.col_tasks, task / s.row_tasks),
               worker_scratch(plan_, scratch_, worker), CancelPoller(executor, worker));
    });
  }

 private:
  // Within the block. Strips are of nearly one height, so that no thin last one is bound by loads.
  Span rows_of(Index strip) const { return part_of(rows_.size(), 1, strips_, strip); }
  Byte* strip_at(Index group, Span rows) const {
    return scratch_ + plan_.group_offset(group) + rows.begin * plan_.scratch.lhs_row;
  }

  void quantize(Index group, Span rows, int worker) const {
    Byte* const values = worker_scratch(plan_, scratch_, worker) + plan_.scratch.lhs;
    const Index piece = quantized_lhs_piece(packed_);
    for (Index i = 0; i < rows.size(); ++i)
      for (Index k = 0; k < job_.k; k += piece) {
        const Index row = rows_.begin + rows.begin + i, depth = min(piece, job_.k - k);
        const Index padded = round_up(depth, code_step);
        const bool is_ready = job_.reads_lhs(product_.a, job_.packed_a) &&
                              product_.a.has_contiguous_rows() && padded == depth;
        if (!is_ready) {
          pack_lhs_block(job_, product_.a, {row, row + 1}, {k, k + depth}, values, 0);
          __builtin_memset(values + 4 * depth, 0, 4 * (padded - depth));
        }
        tiles_.quantize(
            {is_ready ? product_.a.at(row, k) : values, padded, packed_.group, packed_.code_shift,
             strip_at(group, rows) + rows.size() * quantized_lhs_bytes(packed_, tiles_, k),
             static_cast<int>(i), static_cast<int>(rows.size())});
      }
  }

  void multiply(Index group, Span strips, Span cols, Byte* sums, CancelPoller poller) const {
    const Index width = packed_.panel_width;
    Epilogue epilogue;
    const Output output = product_.output_from(rows_.begin, 0, epilogue);
    for (Index col = cols.begin; col < cols.end; col += width)
      for (Index strip = strips.begin; strip < strips.end; ++strip) {
        const Span rows = rows_of(strip);
        if (poller.stops_before(rows.size() * width * job_.k)) return;
        for (Index row = rows.begin; row < rows.end; ++row)
          prefetch_bytes(output.to.at(row, col), 4 * width + 1);
        tiles_.tiles[rows.size()]({strip_at(group, rows), panel_of(packed_, col),
                                   round_up(job_.k, code_step), packed_.group, packed_.has_offsets,
                                   sums});
        job_.kernels->finish(
            {sums, 4 * width, rows.begin, col, rows.size(), min(width, cols.end - col)}, output);
      }
  }

  const Job& job_;
  const Plan& plan_;
  const Subproblem& product_;
  const Span rows_;
  Byte* const scratch_;
  const Packed& packed_ = *job_.packed_b;
  const CodeTiles& tiles_ = job_.table->codes->of(packed_.bits);
  const Index strips_ = ceil_div(rows_.size(), tiles_.rows);
};

}  // namespace

void run_quantized(const Job& job, const Plan& plan, const Subproblem& product, Byte* scratch,
                   Executor& executor) {
  const Index mc = plan.schedule.mc;
  for (Index row = 0; row < job.m && (row == 0 || !executor.wants_stop(0)); row += mc)
    QuantizedBlock(job, plan, product, {row, min(row + mc, job.m)}, scratch).run(executor);
}

}  // namespace gemmkit
