// What attention's two ways of running a block of queries share.
//
// A block meets all of its keys before any score is exponentiated. An online softmax would need
// less scratch, but its bits would depend on where the blocks of keys begin, and so on padding.
// For the same reason a chunk of the sum of values is not a run of keys but a number of weights
// that are not zero: a hidden key adds nothing, and moves no chunk's end.
#pragma once

#include "composite/attention.h"
#include "core/softmax_kernels.h"
#include "plan/cost.h"
#include "route/sweep.h"

namespace gemmkit::attention {

inline constexpr Index key_block = 64;  // Its scores stay in L1 between two steps.
// The terms that are summed in float32 before the sum moves to float64. Strict mode's definition.
inline constexpr int32_t chunk_terms = 128;
static_assert(chunk_terms >= key_block, "A block of keys holds at most one end of a chunk.");

// What every worker needs to know.
struct AttentionPlan {
  AttentionPlan(const AttentionProblem& problem, const CompositeHost& host);

  const AttentionProblem& problem;
  const KernelTable& table;
  const bool is_strict;
  const FamilyKernels& kernels = *table.families[static_cast<int>(Family::f32)];
  const Index lanes = kernels.lanes;
  const Index tile_cols = lanes * kernels.tiles.vectors;
  const CostModel model;
  const bool has_few_queries;  // It changes the bits, so it sees neither the keys nor the heads.
  int rank = problem.rank;
  HeadAxis sharing;     // Heads with the same K and V, which few queries take together.
  Index blocks, items;  // Of queries: for one K, and in all.
  Index kept_keys;      // Many queries keep the scores of so many keys, and compute the rest twice.
  Index score_row;      // Between the scores of few queries, in bytes.

  // Offsets into a worker's scratch.
  Index queries, sums, wide_sums, operand, mask, scores, spare_scores, later_weights;
  Index worker_bytes = 0;
};

// Of a block of so many queries against so many keys, in either way: attention_cost.cpp.
double block_seconds(const AttentionPlan& plan, bool as_few_queries, Index queries, Index keys);

// Whether the queries of one head take less time with lanes along the keys.
bool is_cheaper_as_few_queries(const AttentionPlan& plan);

// Some queries of one head, with that head's operands. With few queries, `rows` runs on through
// the heads of `AttentionPlan::sharing`.
struct Block {
  Matrix q, k, v, mask, out;
  Span rows;
};

// Each lane has a query, and the tiles read K and V in place, as their A. Returns a bit for each
// query whose result is not finite.
uint64_t run_many_queries(const AttentionPlan& plan, const Block& block, Byte* scratch,
                          CancelPoller& poller);

// Lanes run along the keys. Returns the same bits.
uint64_t run_few_queries(const AttentionPlan& plan, const Block& block, Byte* scratch,
                         CancelPoller& poller);

// For a block of one query. The others multiply a hidden value by 0, which gives NaN if it is not
// finite, as in a cache that is not full yet. This does not read it.
void run_without_hidden_keys(const AttentionPlan& plan, const Block& block, Byte* scratch,
                             CancelPoller& poller);

// The shortest part of `keys` with all that any of the mask's first `rows` rows shows.
Span shown_keys(const Matrix& mask, Index rows, Span keys);

// Packs a mask as the softmax kernels read it.
ScoreMask pack_mask(const AttentionPlan& plan, Matrix mask, Index rows, Index cols, Index row_bytes,
                    Byte* to);

// The keys that the diagonal leaves to a query.
inline Span keys_up_to(const AttentionProblem& problem, Index query) {
  return {0, clamp<Index>(query + problem.diagonal + 1, 0, problem.keys)};
}

inline Matrix float_rows(Byte* data, Index row_bytes) { return {data, row_bytes, 4, DType::f32}; }

inline void reset(SoftmaxLanes& lanes, Index count, float peak, double total) {
  for (Index lane = 0; lane < count; ++lane) {
    lanes.peaks[lane] = peak;
    lanes.totals[lane] = total;
    lanes.terms[lane] = 0;
  }
}

// A sweep whose sums stay in `sums`, laid out as its tiles have them.
inline Sweep sweep_into(const AttentionPlan& plan, const TileSet& tiles, Byte* sums, bool resumes) {
  Sweep sweep(Problem{}, plan.kernels, tiles, plan.tile_cols);
  sweep.run.partial_sums = sums;
  sweep.run.resume = resumes;
  sweep.run.suspend = true;
  return sweep;
}

}  // namespace gemmkit::attention
