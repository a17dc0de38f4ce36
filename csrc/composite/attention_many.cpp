// Attention for a block of many queries, one in each lane. Scores and sums are held transposed: a
// row for each key, and a row for each column of V.
#include "composite/attention_block.h"

namespace gemmkit::attention {
namespace {

class ManyQueries {
 public:
  ManyQueries(const AttentionPlan& plan, const Block& block, Byte* scratch, CancelPoller& poller)
      : plan_(plan), block_(block), scratch_(scratch), poller_(poller) {}

  uint64_t run() {
    pack_queries();
    reset(lanes_, cols_, hidden_score, 0);
    for_each_key_block([&](Span keys, Byte* kept) { score(keys, kept ? kept : spare_scores_); });
    for_each_key_block([&](Span keys, Byte* kept) {
      if (!kept) score(keys, spare_scores_);
      Byte* const weights = kept ? kept : spare_scores_;
      softmax_.exponentiate(rows_of(weights, keys.size()), lanes_);
      add_block_of_values(keys, weights);
    });
    return poller_.has_stopped() ? 0 : store_results();
  }

 private:
  SoftmaxBlock rows_of(Byte* data, Index rows) const { return {data, rows, vectors_}; }

  void pack_queries() const {
    if (count_ < cols_) {
      __builtin_memset(queries_, 0, p_.depth * row_bytes_);
      if (mask_.data) __builtin_memset(scratch_ + plan_.mask, 0, key_block * row_bytes_);
    }
    if (p_.depth > 0)
      kernels_.pack_rhs(block_.q.from(block_.rows.begin, 0).transposed(), p_.depth, count_,
                        {queries_, row_bytes_, cols_, 0});
  }

  // Leaves out the keys that no query sees. `visit` also gets the place where the block's scores
  // are kept, or null.
  template <class Visit>
  void for_each_key_block(Visit visit) const {
    Index done = 0;
    for (Index key = keys_.begin; key < keys_.end; key += key_block) {
      if (poller_.stops_before(cols_ * key_block * (p_.depth + p_.width))) return;
      const Span keys = shown_keys(mask_, count_, {key, min(key + key_block, keys_.end)});
      if (keys.size() == 0) continue;
      const bool is_kept = done + keys.size() <= plan_.kept_keys;
      visit(keys, is_kept ? scratch_ + plan_.scores + done * row_bytes_ : nullptr);
      done += keys.size();
    }
  }

  // Rows of K or V, in float32.
  Matrix widened(const Matrix& x, Span keys, Index cols) const {
    if (x.type == DType::f32) return x.from(keys.begin, 0);
    const Matrix copy = float_rows(scratch_ + plan_.operand, 4 * cols);
    kernels_.pack_lhs(x.from(keys.begin, 0), keys.size(), cols, {copy.data, 4 * cols, cols, 0});
    return copy;
  }

  // `to` becomes, or with `resumes` gains, `rows` x `steps` of A times as many rows of `b`.
  void multiply(const Matrix& a, const Byte* b, Index rows, Index steps, Byte* to,
                bool resumes) const {
    Sweep sweep = sweep_into(plan_, kernels_.tiles, to, resumes);
    sweep.run.a_row = a.row_stride;
    sweep.run.a_step = a.col_stride;
    sweep.run.b_step = row_bytes_;
    sweep.run.steps = steps;
    sweep.down(a.data, b, 0, 0, rows, cols_, {});
  }

  void score(Span keys, Byte* scores) {
    if (p_.depth > 0)
      multiply(widened(block_.k, keys, p_.depth), queries_, keys.size(), p_.depth, scores, false);
    else
      __builtin_memset(scores, 0, keys.size() * row_bytes_);
    ScoreMask mask;
    Byte* const packed = scratch_ + plan_.mask;
    if (mask_.data && mask_.row_stride == 0) {
      mask = pack_mask(plan_, mask_.from(0, keys.begin), 1, keys.size(), 0, packed);
      mask.is_per_row = true;
    } else if (mask_.data) {
      const Matrix by_key = mask_.from(0, keys.begin).transposed();
      mask = pack_mask(plan_, by_key, keys.size(), count_, row_bytes_, packed);
    }
    mask.diagonal = block_.rows.begin + p_.diagonal - keys.begin;
    softmax_.score(rows_of(scores, keys.size()), p_.scale, mask, lanes_);
  }

  // `weights` begin at the first of `rows` of `values`.
  void add_values(const Matrix& values, Span rows, const Byte* weights) {
    if (rows.size() == 0) return;
    multiply(values.from(rows.begin, 0).transposed(), weights, p_.width, rows.size(), sums_,
             has_sums_);
    has_sums_ = true;
  }

  // Where a query's chunk ends inside the block, its sums move to float64 at that key, its cut.
  // Queries may have different cuts. The keys between the first and the last are then multiplied
  // twice, before and after the move, each time with zeros for the weights of the other side.
  void add_block_of_values(Span keys, Byte* weights) {
    const Matrix values = widened(block_.v, keys, p_.width);
    alignas(widest_vector) int32_t excess[max_softmax_lanes], cuts[max_softmax_lanes];
    int32_t most = 0;
    bool are_all_at_start = true;
    for (Index i = 0; i < cols_; ++i) {
      excess[i] = i < count_ ? lanes_.terms[i] - chunk_terms : 0;
      most = max(most, excess[i]);
      are_all_at_start &= (excess[i] <= 0) | (excess[i] == keys.size());
    }
    if (most == 0) return add_values(values, {0, keys.size()}, weights);

    if (are_all_at_start)
      __builtin_memset(cuts, 0, sizeof cuts);
    else
      softmax_.find_cuts(rows_of(weights, keys.size()), excess, cuts);
    Span between{keys.size(), 0};
    for (Index i = 0; i < count_; ++i) {
      if (excess[i] <= 0) continue;
      between = {min<Index>(between.begin, cuts[i]), max<Index>(between.end, cuts[i])};
      lanes_.terms[i] = excess[i];
    }
    Byte* const later = scratch_ + plan_.later_weights;
    softmax_.split(rows_of(weights + between.begin * row_bytes_, between.size()), between.begin,
                   cuts, later);
    add_values(values, {0, between.end}, weights);
    if (!wide_sums_) {
      wide_sums_ = scratch_ + plan_.wide_sums;
      __builtin_memset(wide_sums_, 0, 2 * p_.width * row_bytes_);
    }
    softmax_.carry(rows_of(sums_, p_.width), excess, wide_sums_);
    add_values(values, between, later);
    add_values(values, {between.end, keys.size()}, weights + between.end * row_bytes_);
  }

  uint64_t store_results() {
    if (!has_sums_) __builtin_memset(sums_, 0, p_.width * row_bytes_);
    softmax_.normalize(rows_of(sums_, p_.width), wide_sums_, lanes_);
    const Matrix out = block_.out.from(block_.rows.begin, 0);
    const bool is_plain = out.type == DType::f32 && out.has_contiguous_rows();
    const Matrix rows = is_plain ? out : float_rows(queries_, 4 * p_.width);
    kernels_.pack_lhs(float_rows(sums_, row_bytes_).transposed(), count_, p_.width,
                      {rows.data, rows.row_stride, p_.width, 0});
    if (!is_plain)
      kernels_.finish({rows.data, rows.row_stride, 0, 0, count_, p_.width}, scaled_copy(out));
    uint64_t not_finite = 0;
    for (Index i = 0; i < count_; ++i) not_finite |= uint64_t{lanes_.peaks[i] != 0} << i;
    return not_finite;
  }

  const AttentionPlan& plan_;
  const Block& block_;
  Byte* const scratch_;
  CancelPoller& poller_;
  const AttentionProblem& p_ = plan_.problem;
  const FamilyKernels& kernels_ = plan_.kernels;
  const SoftmaxKernels& softmax_ = *plan_.table.softmax;

  const Index count_ = block_.rows.size();
  const int vectors_ = static_cast<int>(count_of(count_, kernels_.lanes));
  const Index cols_ = vectors_ * plan_.lanes;
  const Index row_bytes_ = 4 * cols_;
  const Matrix mask_ = moved(block_.mask, block_.rows.begin* block_.mask.row_stride);
  const Span keys_ = shown_keys(mask_, count_, keys_up_to(p_, block_.rows.end - 1));

  Byte* const queries_ = scratch_ + plan_.queries;
  Byte* const spare_scores_ = scratch_ + plan_.spare_scores;
  Byte* const sums_ = scratch_ + plan_.sums;
  Byte* wide_sums_ = nullptr;  // Until the first chunk ends.
  bool has_sums_ = false;
  SoftmaxLanes lanes_;
};

}  // namespace

uint64_t run_many_queries(const AttentionPlan& plan, const Block& block, Byte* scratch,
                          CancelPoller& poller) {
  return ManyQueries(plan, block, scratch, poller).run();
}

}  // namespace gemmkit::attention
