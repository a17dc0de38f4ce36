// The work of attention's two ways to run a block of queries, for the cost model.
#include "composite/attention_block.h"

namespace gemmkit::attention {
namespace {

// Finding the largest score and exponentiating take about two activations.
double softmax_cycles(const AttentionPlan& plan, double vectors) {
  return 2 * plan.model.constants.activation * vectors;
}

// Both products are tiles that broadcast K or V, over vectors of queries.
void count_many(const AttentionPlan& plan, Index queries, double keys, Work& work) {
  const AttentionProblem& p = plan.problem;
  const int vectors = static_cast<int>(count_of(queries, plan.kernels.lanes));
  const double rows = plan.kernels.tiles.rows[vectors];
  work.run({.steps = keys * double(p.depth + p.width) / rows,
            .multiply_adds = rows * vectors,
            .loads = double(vectors),
            .broadcasts = rows});
  work.bookkeeping_cycles += keys * softmax_cycles(plan, vectors);
}

// Scores are dot products, or in strict mode tiles that transpose K. V is read as a B in place.
void count_few(const AttentionPlan& plan, Index queries, double keys, Work& work) {
  const AttentionProblem& p = plan.problem;
  const Constants& c = plan.model.constants;
  const double rows = double(queries), lanes = double(plan.lanes);
  const double depth_vectors = double(count_of(p.depth, plan.kernels.lanes));
  if (plan.is_strict || plan.kernels.tiles.dot_rows == 0) {
    work.run({.steps = keys * depth_vectors,
              .multiply_adds = rows,
              .loads = 1,
              .broadcasts = rows,
              .other_cycles = (lanes / 4 + 1) * c.shuffle,
              .chain = double(p.depth)});
  } else {
    const double tiles = double(ceil_div(queries, plan.kernels.tiles.dot_rows));
    work.run(
        {.steps = keys * depth_vectors, .multiply_adds = rows, .loads = tiles + rows / dot_cols});
    work.bookkeeping_cycles += keys * rows * c.lane_sum;
  }
  const double vectors = plan.kernels.tiles.vectors;
  work.run({.steps = keys * double(ceil_div(p.width, plan.tile_cols)),
            .multiply_adds = rows * vectors,
            .loads = vectors,
            .broadcasts = rows,
            .chain = key_block});
  work.bookkeeping_cycles += keys * rows * (softmax_cycles(plan, 1 / lanes) + c.gather);
}

}  // namespace

double block_seconds(const AttentionPlan& plan, bool as_few_queries, Index queries, Index keys) {
  const AttentionProblem& p = plan.problem;
  Work work;
  (as_few_queries ? count_few : count_many)(plan, queries, double(keys), work);
  work.bookkeeping_cycles += plan.model.constants.driver;
  const double bytes = bytes_of(keys, p.depth, p.k.type) + bytes_of(keys, p.width, p.v.type);
  work.read({.from = {.l3 = 1}, .bytes = bytes});
  return plan.model.seconds(work);
}

bool is_cheaper_as_few_queries(const AttentionPlan& plan) {
  const Index queries = plan.problem.queries;
  // With more, few lanes of the last block are idle. No queries take no time either way.
  if (queries == 0 || queries > plan.tile_cols) return queries == 0;
  constexpr Index usual_keys = 4 * key_block;
  const TileSet& tiles = plan.kernels.tiles;
  const Index blocks = ceil_div(queries, tiles.rows[tiles.vectors]);
  return double(blocks) * block_seconds(plan, true, ceil_div(queries, blocks), usual_keys) <
         block_seconds(plan, false, queries, usual_keys);
}

}  // namespace gemmkit::attention
