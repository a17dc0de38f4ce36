// Attention for a block of few queries, as in decoding. Each has a row of scores, and lanes run
// along the keys.
#include "composite/attention_block.h"

namespace gemmkit::attention {
namespace {

class FewQueries {
 public:
  // With `skips_hidden` there is one query, and it gets the bits that its own block would give.
  FewQueries(const AttentionPlan& plan, const Block& block, Byte* scratch, CancelPoller& poller,
             bool skips_hidden)
      : plan_(plan),
        block_(block),
        scratch_(scratch),
        poller_(poller),
        skips_hidden_(skips_hidden) {
    for (Index i = 0; i < count_; ++i) {
      masks_[i] = row_of(block.mask, plan.sharing.mask, i);
      ends_[i] = keys_up_to(p_, (block.rows.begin + i) % p_.queries).end;
    }
    keys_ = shown_of({0, p_.keys});
  }

  uint64_t run() {
    score();
    if (poller_.has_stopped()) return 0;
    double totals[max_tile_rows];
    for (Index i = 0; i < count_; ++i) {
      totals[i] = exponentiate(i);
      cuts_[i] = end_of_chunk(i, keys_.begin);
    }
    __builtin_memset(sums_, 0, sum_bytes_);
    for_each_key_block([&](Span keys) { skips_hidden_ ? add_shown(keys) : add_chunks(keys); });
    if (poller_.has_stopped()) return 0;
    uint64_t not_finite = 0;
    for (Index i = 0; i < count_; ++i) not_finite |= uint64_t{!store_row(i, totals[i])} << i;
    return not_finite;
  }

 private:
  static constexpr Index rows_ahead = 16;  // Of K, to prefetch.

  // The row of query `i` in Q, the mask or the result.
  Matrix row_of(const Matrix& x, Index next_head, Index i) const {
    const Index row = block_.rows.begin + i;
    return moved(x, row % p_.queries * x.row_stride + row / p_.queries * next_head);
  }

  Byte* score_at(Index i, Index key) const {
    return scratch_ + plan_.scores + i * plan_.score_row + 4 * (key - keys_.begin);
  }

  // The shortest part of `keys` with all that any query sees.
  Span shown_of(Span keys) const {
    Span all{keys.end, keys.begin};
    for (Index i = 0; i < count_ && all.size() < keys.size(); ++i) {
      const Span own =
          shown_keys(masks_[i], 1, {keys.begin, clamp(ends_[i], keys.begin, keys.end)});
      if (own.size() > 0) all = {min(all.begin, own.begin), max(all.end, own.end)};
    }
    return all.size() > 0 ? all : Span{keys.begin, keys.begin};
  }

  // Leaves out the blocks that no query sees.
  template <class Visit>
  void for_each_key_block(Visit visit) const {
    for (Index key = keys_.begin; key < keys_.end; key += key_block) {
      if (poller_.stops_before(count_ * key_block * (p_.depth + p_.width))) return;
      const Span keys{key, min(key + key_block, keys_.end)};
      if (!block_.mask.data || shown_of(keys).size() > 0) visit(keys);
    }
  }

  // The tiles that read K or V in place, or null.
  const TileSet* tiles_for(const Matrix& x) const {
    if (!x.has_contiguous_rows()) return nullptr;
    return x.type == DType::f32 ? &kernels_.tiles : plan_.table.half[x.type == DType::bf16];
  }

  void score() const {
    // A hidden score is never used, but arithmetic on what the scratch held could be slow.
    if (p_.depth == 0 || block_.mask.data)
      for (Index i = 0; i < count_; ++i)
        __builtin_memset(score_at(i, keys_.begin), 0, 4 * keys_.size());
    if (p_.depth == 0) return;
    const Matrix queries = float_rows(scratch_ + plan_.queries, round_up(4 * p_.depth, cache_line));
    for (Index i = 0; i < count_; ++i)
      kernels_.pack_lhs(row_of(block_.q, plan_.sharing.q, i), 1, p_.depth,
                        {queries.at(i, 0), 0, p_.depth, 0});
    const TileSet* stored = tiles_for(block_.k);
    if (stored && stored->dot_rows > 0 && !sums_in_order_)
      score_by_dots(queries, *stored);
    else
      score_by_tiles(queries, stored == &kernels_.tiles && kernels_.transposing.vectors);
  }

  void score_by_dots(const Matrix& queries, const TileSet& tiles) const {
    const Matrix& k = block_.k;
    for_each_key_block([&](Span keys) {
      for (Index i = 0; i < count_; i += tiles.dot_rows) {
        const DotRun run{.a = queries.at(i, 0),
                         .b = k.at(keys.begin, 0),
                         .a_row = queries.row_stride,
                         .b_col = k.row_stride,
                         .depth = p_.depth,
                         .cols = keys.size(),
                         .b_ahead = i == 0 ? rows_ahead * k.row_stride : 0,
                         .sums = score_at(i, keys.begin),
                         .sums_row = plan_.score_row};
        tiles.dots[min<Index>(tiles.dot_rows, count_ - i)](run);
      }
    });
  }

  // K is transposed in registers, or else packed.
  void score_by_tiles(const Matrix& queries, bool transposes) const {
    const Index width = transposes ? plan_.lanes : plan_.tile_cols;
    const Panels panels{scratch_ + plan_.operand, 4 * width, width, 4 * width * p_.depth};
    const Output scores = scaled_copy(float_rows(score_at(0, keys_.begin), plan_.score_row));
    Sweep sweep(Problem{}, kernels_, transposes ? kernels_.transposing : kernels_.tiles, width);
    sweep.run.a_row = queries.row_stride;
    sweep.run.a_step = 4;
    sweep.run.steps = p_.depth;
    sweep.run.b_step = transposes ? 4 : panels.row_stride;
    sweep.run.b_col = block_.k.row_stride;
    for_each_key_block([&](Span keys) {
      const Matrix k = block_.k.from(keys.begin, 0);
      if (!transposes) kernels_.pack_rhs(k.transposed(), p_.depth, keys.size(), panels);
      sweep.along(queries.data, transposes ? k.data : panels.data,
                  transposes ? width * k.row_stride : panels.stride, 0, keys.begin - keys_.begin,
                  count_, keys.size(), scores);
    });
  }

  // Turns one query's scores into weights, and returns their total.
  double exponentiate(Index i) {
    const SoftmaxBlock row{score_at(i, keys_.begin), count_of(keys_.size(), kernels_.lanes), 1};
    const Index seen = clamp(ends_[i], keys_.begin, keys_.end) - keys_.begin;
    Byte* const packed = scratch_ + plan_.mask;
    ScoreMask mask{packed};
    if (masks_[i].data && seen > 0)
      mask = pack_mask(plan_, masks_[i].from(0, keys_.begin), 1, seen, 0, packed);
    else
      __builtin_memset(packed, 0, 4 * seen);
    const float hiding = mask.is_bool ? 0 : hidden_score;
    for (Index key = seen; key < row.rows * plan_.lanes; ++key)
      __builtin_memcpy(packed + 4 * key, &hiding, 4);

    reset(lanes_, plan_.lanes, hidden_score, 0);
    softmax_.score(row, p_.scale, mask, lanes_);
    float peak = hidden_score;
    for (Index lane = 0; lane < plan_.lanes; ++lane) peak = max(peak, lanes_.peaks[lane]);
    reset(lanes_, plan_.lanes, peak, 0);
    softmax_.exponentiate(row, lanes_);

    double total = 0;
    if (sums_in_order_)
      for (Index key = 0; key < seen; ++key) total += weight_at(i, keys_.begin + key);
    else
      for (Index lane = 0; lane < plan_.lanes; ++lane) total += lanes_.totals[lane];
    return total;
  }

  float weight_at(Index i, Index key) const {
    float weight;
    __builtin_memcpy(&weight, score_at(i, key), sizeof weight);
    return weight;
  }

  // The key after the last term of query i's chunk that begins at `key`.
  Index end_of_chunk(Index i, Index key) const {
    for (int32_t missing = chunk_terms; missing > 0;) {
      const Index end = key + missing;
      if (end >= keys_.end) return keys_.end;
      for (; key < end; ++key) missing -= weight_at(i, key) != 0;
    }
    return key;
  }

  // Calls `visit` with each vector-aligned piece of query i's sums, its float64 ones, and its
  // columns of the result.
  template <class Visit>
  void for_each_piece_of_sums(Index i, Visit visit) const {
    for (Index col = 0; col < p_.width; col += plan_.tile_cols) {
      const Span cols{col, min(col + plan_.tile_cols, p_.width)};
      const int vectors = static_cast<int>(count_of(cols.size(), kernels_.lanes));
      const Index offset = 4 * (col * count_ + i * vectors * plan_.lanes);
      visit(SoftmaxBlock{sums_ + offset, 1, vectors},
            wide_sums_ ? wide_sums_ + 2 * offset : nullptr, cols);
    }
  }

  void end_chunk(Index i) {
    if (!wide_sums_) {
      wide_sums_ = scratch_ + plan_.wide_sums;
      __builtin_memset(wide_sums_, 0, 2 * sum_bytes_);
      for (int32_t& terms : lanes_.terms) terms = chunk_terms;
    }
    for_each_piece_of_sums(i, [&](const SoftmaxBlock& sums, Byte* wide, Span) {
      softmax_.carry(sums, lanes_.terms, wide);
    });
    cuts_[i] = end_of_chunk(i, cuts_[i]);
  }

  // Adds the values of at most a block of keys, and stops wherever a query's chunk ends.
  void add_chunks(Span keys) {
    while (keys.size() > 0) {
      Index end = keys.end;
      for (Index i = 0; i < count_; ++i) {
        if (cuts_[i] <= keys.begin) end_chunk(i);
        end = min(end, cuts_[i]);
      }
      add_values({keys.begin, end});
      keys.begin = end;
    }
  }

  // The same for each run of keys that the one query sees.
  void add_shown(Span keys) {
    for (Index key = keys.begin; key < keys.end; ++key) {
      const Index first = key;
      while (key < keys.end && shown_of({key, key + 1}).size() > 0) ++key;
      add_chunks({first, key});
    }
  }

  void add_values(Span keys) const {
    const TileSet* stored = tiles_for(block_.v);
    const Matrix v = block_.v.from(keys.begin, 0);
    const Index width = plan_.tile_cols;
    const Panels panels{scratch_ + plan_.operand, 4 * width, width, 4 * width * key_block};
    if (!stored) kernels_.pack_rhs(v, keys.size(), p_.width, panels);
    Sweep sweep = sweep_into(plan_, stored ? *stored : kernels_.tiles, sums_, true);
    sweep.run.a_row = plan_.score_row;
    sweep.run.a_step = 4;
    sweep.run.steps = keys.size();
    sweep.run.b_step = stored ? v.row_stride : panels.row_stride;
    sweep.run.b_ahead = stored ? key_block * v.row_stride : 0;
    sweep.along(score_at(0, keys.begin), stored ? v.data : panels.data,
                stored ? width * v.col_stride : panels.stride, 0, 0, count_, p_.width, {});
  }

  // False if a result is not finite.
  bool store_row(Index i, double total) {
    const Output out = scaled_copy(row_of(block_.out, plan_.sharing.out, i));
    reset(lanes_, plan_.tile_cols, 0, total);
    bool is_finite = true;
    for_each_piece_of_sums(i, [&](const SoftmaxBlock& sums, Byte* wide, Span cols) {
      softmax_.normalize(sums, wide, lanes_);
      kernels_.finish({sums.data, 0, 0, cols.begin, 1, cols.size()}, out);
      for (Index j = 0; j < cols.size(); ++j) is_finite &= lanes_.peaks[j] == 0;
    });
    return is_finite;
  }

  const AttentionPlan& plan_;
  const Block& block_;
  Byte* const scratch_;
  CancelPoller& poller_;
  const bool skips_hidden_;
  const AttentionProblem& p_ = plan_.problem;
  const FamilyKernels& kernels_ = plan_.kernels;
  const SoftmaxKernels& softmax_ = *plan_.table.softmax;

  const Index count_ = block_.rows.size();
  // As strict mode defines, and as a block of many queries always does.
  const bool sums_in_order_ = plan_.is_strict || !plan_.has_few_queries;
  Matrix masks_[max_tile_rows];
  Index ends_[max_tile_rows];  // Of the keys that the diagonal leaves to each query.
  Index cuts_[max_tile_rows];  // Where each query's chunk ends.
  Span keys_;

  const Index sum_bytes_ = 4 * count_ * round_up(p_.width, plan_.tile_cols);
  Byte* const sums_ = scratch_ + plan_.sums;
  Byte* wide_sums_ = nullptr;  // Until the first chunk ends.
  SoftmaxLanes lanes_;
};

}  // namespace

uint64_t run_few_queries(const AttentionPlan& plan, const Block& block, Byte* scratch,
                         CancelPoller& poller) {
  return FewQueries(plan, block, scratch, poller, false).run();
}

void run_without_hidden_keys(const AttentionPlan& plan, const Block& block, Byte* scratch,
                             CancelPoller& poller) {
  FewQueries(plan, block, scratch, poller, true).run();
}

}  // namespace gemmkit::attention
