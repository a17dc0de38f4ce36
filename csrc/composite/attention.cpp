// Cuts attention into blocks of queries, lays out their scratch and shares them among the workers.
#include "composite/attention_block.h"

namespace gemmkit {
namespace attention {

AttentionPlan::AttentionPlan(const AttentionProblem& p, const CompositeHost& host)
    : problem(p),
      table(host.table()),
      is_strict(host.settings.strict),
      model(host.machine),
      has_few_queries(is_cheaper_as_few_queries(*this)) {
  if (has_few_queries && rank > 0 && p.heads[rank - 1].k == 0 && p.heads[rank - 1].v == 0)
    sharing = p.heads[--rank];
  const Index rows = p.queries * sharing.size;
  const Index block = has_few_queries ? min<Index>(rows, kernels.tiles.rows[kernels.tiles.vectors])
                                      : min(round_up(rows, lanes), tile_cols);
  items = blocks = rows == 0 ? 0 : ceil_div(rows, block);
  for (int axis = 0; axis < rank; ++axis) items *= p.heads[axis].size;

  // Writing a score and reading it back beats computing it again, even from memory. The limit only
  // bounds the scratch of a machine with many workers.
  constexpr Index max_kept_bytes = 16 << 20;
  const Index padded_keys = round_up(p.keys, key_block);
  kept_keys = has_few_queries ? padded_keys : min(padded_keys, max_kept_bytes / (4 * block));
  score_row = 4 * padded_keys + cache_line;

  const auto take = [&](Index floats) {
    const Index offset = worker_bytes;
    worker_bytes += round_up(4 * floats, cache_line);
    return offset;
  };
  const Index widest = round_up(max(p.depth, p.width), max_softmax_lanes);
  queries = take(block * widest);
  sums = take(block * widest);
  wide_sums = take(2 * block * widest);
  operand = take(key_block * widest);
  spare_scores = take(key_block * block);
  later_weights = take(key_block * block);
  // Any block may have to run one of its queries alone, with a row of scores and of the mask.
  mask = take(max(padded_keys, key_block * block));
  scores = take(max(block * (kept_keys + cache_line / 4), score_row / 4));
}

namespace {

Block block_of(const AttentionPlan& plan, Index item) {
  const AttentionProblem& p = plan.problem;
  const Index unit = plan.has_few_queries ? 1 : plan.lanes;
  const Span rows = part_of(p.queries * plan.sharing.size, unit, plan.blocks, item % plan.blocks);
  Block block{p.q, p.k, p.v, p.mask, p.out, rows};
  item /= plan.blocks;
  for (int level = plan.rank; level-- > 0; item /= p.heads[level].size) {
    const HeadAxis& axis = p.heads[level];
    const Index i = item % axis.size;
    block.q = moved(block.q, i * axis.q);
    block.k = moved(block.k, i * axis.k);
    block.v = moved(block.v, i * axis.v);
    block.mask = moved(block.mask, i * axis.mask);
    block.out = moved(block.out, i * axis.out);
  }
  return block;
}

void run_block(const AttentionPlan& plan, Block block, Byte* scratch, CancelPoller& poller) {
  const auto run = plan.has_few_queries ? run_few_queries : run_many_queries;
  uint64_t not_finite = run(plan, block, scratch, poller);
  const bool hides_keys = block.mask.data || plan.problem.diagonal < plan.problem.keys - 1;
  if (!hides_keys) return;
  for (Index row = block.rows.begin; not_finite; ++row, not_finite >>= 1) {
    block.rows = {row, row + 1};
    if (not_finite & 1) run_without_hidden_keys(plan, block, scratch, poller);
  }
}

}  // namespace
}  // namespace attention

Status attend(const AttentionProblem& p, const CompositeHost& host) {
  const attention::AttentionPlan plan(p, host);
  if (plan.items == 0 || p.width == 0) return Status::ok;
  const Index queries = ceil_div(p.queries * plan.sharing.size, plan.blocks);
  const double seconds = attention::block_seconds(plan, plan.has_few_queries, queries, p.keys);
  const double work = plan.model.work_of(double(plan.items) * seconds);
  int workers = static_cast<int>(min<Index>(useful_workers(host.settings, work), plan.items));
  const Index stride = plan.worker_bytes + (workers > 1) * worker_gap;
  Byte* scratch = host.scratch.reserve(saturating_product(workers, stride));
  if (!scratch && workers > 1) {
    workers = 1;
    scratch = host.scratch.reserve(plan.worker_bytes);
  }
  if (!scratch) return Status::out_of_memory;

  const Index tasks = min<Index>(plan.items, workers > 1 ? 32 * workers : 1);
  for_each_task(host.executor, workers, tasks, [&](Index task, int worker) {
    CancelPoller poller(host.executor, worker);
    const Span items = part_of(plan.items, 1, tasks, task);
    for (Index item = items.begin; item < items.end; ++item) {
      const attention::Block block = attention::block_of(plan, item);
      if (poller.stops_before(block.rows.size() * (p.depth + p.width))) return;
      attention::run_block(plan, block, scratch + worker * stride, poller);
    }
  });
  return Status::ok;
}

}  // namespace gemmkit
