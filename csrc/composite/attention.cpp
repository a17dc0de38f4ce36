// A block of queries meets all of its keys, and only then are its scores exponentiated and its
// values summed. An online softmax would need less scratch, but its bits would depend on where the
// blocks of keys begin, and so on padding. Every sum here is one chain, to which a hidden key adds
// 0.
#include "composite/attention.h"

#include "core/softmax_kernels.h"
#include "route/sweep.h"

namespace gemmkit {
namespace {

constexpr Index key_block = 64;  // Its scores stay in L1 between two steps.
constexpr Index max_lanes = max_tile_vectors * widest_vector / 4;
constexpr float hidden = -__builtin_inff();

Byte* bytes_at(float* values) { return reinterpret_cast<Byte*>(values); }
Matrix float_rows(Byte* data, Index row_bytes) { return {data, row_bytes, 4, DType::f32}; }

// What every worker needs to know. With many queries, each lane has a query and the tiles read K
// and V in place, as their A. With few, lanes run along the keys, and heads that share K take it
// together.
struct AttentionPlan {
  AttentionPlan(const AttentionProblem& problem, const CompositeHost& host)
      : p(problem), table(host.table()), is_strict(host.settings.strict) {
    constexpr Index max_score_bytes = 4 << 20;
    if (has_few && rank > 0 && p.heads[rank - 1].k == 0 && p.heads[rank - 1].v == 0)
      sharing = p.heads[--rank];
    const Index padded_keys = round_up(p.keys, key_block);
    const Index vectors = clamp<Index>(max_score_bytes / max<Index>(4 * padded_keys * lanes, 1), 1,
                                       kernels.tiles.vectors);
    const Index block = has_few ? kernels.tiles.rows[kernels.tiles.vectors] : vectors * lanes;
    items = blocks = ceil_div(p.queries * sharing.size, block);
    for (int axis = 0; axis < rank; ++axis) items *= p.heads[axis].size;

    const auto take = [&](Index rows, Index cols) {
      const Index offset = worker_bytes;
      worker_bytes += round_up(saturating_product(4 * rows, cols) / 2, cache_line / 2) * 2;
      return offset;
    };
    const Index widest = round_up(max(p.depth, p.width), max_lanes);
    score_row = 4 * padded_keys + cache_line;
    queries = take(block, widest), sums = take(block, widest), row_sums = take(1, widest);
    operand = take(key_block, widest), mask = take(1, max(padded_keys, key_block * block));
    scores = take(block, score_row / 4);
  }

  const AttentionProblem& p;
  const KernelTable& table;
  const bool is_strict;
  const FamilyKernels& kernels = *table.families[static_cast<int>(Family::f32)];
  const Index lanes = kernels.lanes, tile_cols = lanes * kernels.tiles.vectors;
  const bool has_few = 2 * p.queries < lanes;
  int rank = p.rank;
  HeadAxis sharing;
  Index blocks, items;  // Of queries: for one K, and in all.
  Index queries, sums, row_sums, operand, mask, scores, score_row, worker_bytes = 0;
};

class QueryBlock {
 public:
  QueryBlock(const AttentionPlan& plan, Index item, Byte* scratch)
      : plan_(plan), scratch_(scratch) {
    rows_ = part_of(p_.queries * plan.sharing.size, plan.has_few ? 1 : plan.lanes, plan.blocks,
                    item % plan.blocks);
    item /= plan.blocks;
    for (int level = plan.rank; level-- > 0; item /= p_.heads[level].size) {
      const HeadAxis& axis = p_.heads[level];
      const Index i = item % axis.size;
      q_ = moved(q_, i * axis.q), k_ = moved(k_, i * axis.k), v_ = moved(v_, i * axis.v);
      mask_ = moved(mask_, i * axis.mask), out_ = moved(out_, i * axis.out);
    }
    if (p_.is_causal) keys_ = min(keys_, plan.has_few ? p_.queries : rows_.end);
  }

  Index work() const { return rows_.size() * (keys_ + 1) * (p_.depth + p_.width); }
  void run() { plan_.has_few ? run_few() : run_many(); }

 private:
  // Its sums stay as the tiles have them, in `sums`.
  Sweep sweep_into(Byte* sums, const TileSet& tiles, bool resumes) const {
    Sweep sweep(Problem{}, kernels_, tiles, plan_.tile_cols);
    sweep.run.partial_sums = sums, sweep.run.resume = resumes, sweep.run.suspend = true;
    return sweep;
  }

  // Rows of K or V, in float32.
  Matrix widened(const Matrix& x, Span keys, Index cols) const {
    if (x.type == DType::f32) return x.from(keys.begin, 0);
    const Matrix copy = float_rows(scratch_ + plan_.operand, 4 * cols);
    kernels_.pack_lhs(x.from(keys.begin, 0), keys.size(), cols, {copy.data, 4 * cols, cols, 0});
    return copy;
  }

  ScoreMask pack_mask(Matrix source, Index rows, Index cols, Index row_bytes) const {
    const bool is_bool = source.type == DType::boolean;
    if (is_bool) source.type = DType::u8;
    Byte* const to = scratch_ + plan_.mask;
    (is_bool ? softmax_.pack_flags : kernels_.pack_rhs)(source, rows, cols,
                                                        {to, row_bytes, cols, 0});
    return {to, is_bool};
  }

  SoftmaxBlock block_of(Byte* data, Index rows, Index vectors) {
    return {data, rows, static_cast<int>(vectors), bytes_at(peaks_), bytes_at(totals_)};
  }
  static void fill(float (&lanes)[max_lanes], float value) {
    for (float& lane : lanes) lane = value;
  }

  template <class Body>
  static void for_each_key_block(Span keys, Body body) {
    for (Index key = keys.begin; key < keys.end; key += key_block)
      body(Span{key, min(key + key_block, keys.end)});
  }

  void run_many() {
    const Index count = rows_.size(), vectors = count_of(count, int(plan_.lanes));
    const Index cols = vectors * plan_.lanes, row_bytes = 4 * cols;
    Byte *const queries = scratch_ + plan_.queries, *const sums = scratch_ + plan_.sums;
    const auto scores_of = [&](Span keys) {
      return scratch_ + plan_.scores + keys.begin * row_bytes;
    };
    const auto multiply = [&](const Matrix& a, const Byte* b, Index rows, Index steps, Byte* to,
                              bool resumes) {
      if (steps == 0) return void(__builtin_memset(to, 0, rows * row_bytes));
      Sweep sweep = sweep_into(to, kernels_.tiles, resumes);
      sweep.run.a_row = a.row_stride, sweep.run.a_step = a.col_stride;
      sweep.run.b_step = row_bytes, sweep.run.steps = steps;
      sweep.down(a.data, b, 0, 0, rows, cols, {});
    };
    if (count < cols) __builtin_memset(queries, 0, p_.depth * row_bytes);
    if (count < cols && mask_.data)
      __builtin_memset(scratch_ + plan_.mask, 0, key_block * row_bytes);
    if (p_.depth > 0)
      kernels_.pack_rhs(q_.from(rows_.begin, 0).transposed(), p_.depth, count,
                        {queries, row_bytes, cols, 0});

    fill(peaks_, hidden), fill(totals_, 0);
    for_each_key_block({0, keys_}, [&](Span keys) {
      multiply(p_.depth ? widened(k_, keys, p_.depth) : k_, queries, keys.size(), p_.depth,
               scores_of(keys), false);
      ScoreMask mask;
      if (mask_.data && mask_.row_stride == 0)
        mask = pack_mask(mask_.from(0, keys.begin), 1, keys.size(), 0), mask.is_per_row = true;
      else if (mask_.data)
        mask = pack_mask(mask_.from(rows_.begin, keys.begin).transposed(), keys.size(), count,
                         row_bytes);
      if (p_.is_causal) mask.diagonal = rows_.begin - keys.begin;
      softmax_.score(block_of(scores_of(keys), keys.size(), vectors), p_.scale, mask);
    });
    if (keys_ == 0) __builtin_memset(sums, 0, p_.width * row_bytes);
    for_each_key_block({0, keys_}, [&](Span keys) {
      softmax_.exponentiate(block_of(scores_of(keys), keys.size(), vectors));
      multiply(widened(v_, keys, p_.width).transposed(), scores_of(keys), p_.width, keys.size(),
               sums, keys.begin > 0);
    });
    softmax_.normalize(block_of(sums, p_.width, vectors));

    const Matrix out = out_.from(rows_.begin, 0), result = float_rows(sums, row_bytes).transposed();
    const bool is_plain = out.type == DType::f32 && out.has_contiguous_rows();
    const Matrix rows = is_plain ? out : float_rows(queries, 4 * p_.width);
    kernels_.pack_lhs(result, count, p_.width, {rows.data, rows.row_stride, p_.width, 0});
    if (!is_plain)
      kernels_.finish({rows.data, rows.row_stride, 0, 0, count, p_.width}, scaled_copy(out));
    for (Index i = 0; i < count; ++i)
      if (peaks_[i] != 0)
        weigh_with_care(float_rows(scratch_ + plan_.scores, row_bytes).transposed().from(i, 0),
                        totals_[i], out.from(i, 0));
  }

  void run_few() {
    const Index count = rows_.size(), query_row = round_up(4 * p_.depth, cache_line);
    const auto row_of = [&](const Matrix& x, Index next_head, Index i) {
      const Index row = rows_.begin + i;
      return moved(x.from(row % p_.queries, 0), row / p_.queries * next_head);
    };
    const Matrix queries = float_rows(scratch_ + plan_.queries, query_row);
    const Matrix scores = float_rows(scratch_ + plan_.scores, plan_.score_row);
    for (Index i = 0; i < count && p_.depth > 0; ++i)
      kernels_.pack_lhs(row_of(q_, plan_.sharing.q, i), 1, p_.depth,
                        {queries.at(i, 0), 0, p_.depth, 0});
    if (keys_ > 0) score_few(queries, count, scores);

    float totals[max_tile_rows];
    for (Index i = 0; i < count; ++i) {
      const Index seen = p_.is_causal ? min(keys_, (rows_.begin + i) % p_.queries + 1) : keys_;
      totals[i] = exponentiate_row(scores.at(i, 0),
                                   mask_.data ? row_of(mask_, plan_.sharing.mask, i) : mask_, seen);
    }
    Byte* const sums = scratch_ + plan_.sums;
    __builtin_memset(sums, 0, 4 * count * round_up(p_.width, plan_.tile_cols));
    add_values(scores, count, {0, keys_}, sums);
    for (Index i = 0; i < count; ++i)
      if (const Matrix out = row_of(out_, plan_.sharing.out, i);
          !store_row(sums, count, i, totals[i], out))
        weigh_with_care(scores.from(i, 0), totals[i], out);
  }

  // Null if none reads that type.
  const TileSet* tiles_for(const Matrix& x) const {
    if (!x.has_contiguous_rows()) return nullptr;
    return x.type == DType::f32 ? &kernels_.tiles : plan_.table.half[x.type == DType::bf16];
  }

  void score_few(const Matrix& queries, Index count, const Matrix& scores) const {
    const TileSet* stored = tiles_for(k_);
    if (p_.depth == 0) return void(__builtin_memset(scores.data, 0, count * scores.row_stride));
    const bool has_dots = stored && stored->dot_rows > 0 && !plan_.is_strict;
    const bool transposes = stored == &kernels_.tiles && kernels_.transposing.vectors;
    const Index width = transposes ? plan_.lanes : plan_.tile_cols, size = size_of(k_.type);
    Sweep sweep(Problem{}, kernels_, transposes ? kernels_.transposing : kernels_.tiles, width);
    sweep.run.a_row = queries.row_stride, sweep.run.a_step = 4, sweep.run.steps = p_.depth;
    sweep.run.b_step = transposes ? size : 4 * width, sweep.run.b_col = k_.row_stride;
    for_each_key_block({0, keys_}, [&](Span keys) {
      const Matrix k = k_.from(keys.begin, 0);
      if (has_dots) {
        for (Index i = 0; i < count; i += stored->dot_rows)
          stored->dots[min<Index>(stored->dot_rows, count - i)](
              {queries.at(i, 0), k.data, queries.row_stride, k.row_stride, p_.depth, keys.size(),
               i == 0 ? rows_ahead * k.row_stride : 0, scores.at(i, keys.begin),
               scores.row_stride});
        return;
      }
      const Panels panels{scratch_ + plan_.operand, 4 * width, width, 4 * width * p_.depth};
      if (!transposes) kernels_.pack_rhs(k.transposed(), p_.depth, keys.size(), panels);
      sweep.along(queries.data, transposes ? k.data : panels.data,
                  transposes ? width * k.row_stride : panels.stride, 0, keys.begin, count,
                  keys.size(), scaled_copy(scores));
    });
  }

  // Turns one query's scores into weights, and returns their total. It sees the first `seen` keys.
  float exponentiate_row(Byte* scores, const Matrix& given, Index seen) {
    const Index vectors = count_of(keys_, int(plan_.lanes));
    ScoreMask mask{scratch_ + plan_.mask};
    if (given.data && seen > 0)
      mask = pack_mask(given, 1, seen, 0);
    else
      __builtin_memset(scratch_ + plan_.mask, 0, 4 * seen);
    const float hiding = mask.is_bool ? 0 : hidden;
    for (Index key = seen; key < vectors * plan_.lanes; ++key)
      __builtin_memcpy(scratch_ + plan_.mask + 4 * key, &hiding, 4);

    fill(peaks_, hidden), fill(totals_, 0);
    softmax_.score(block_of(scores, vectors, 1), p_.scale, mask);
    float peak = hidden, total = 0;
    for (Index lane = 0; lane < plan_.lanes; ++lane) peak = max(peak, peaks_[lane]);
    fill(peaks_, peak);
    softmax_.exponentiate(block_of(scores, vectors, 1));
    const Byte* terms = plan_.is_strict ? scores : bytes_at(totals_);
    for (Index i = 0; i < (plan_.is_strict ? seen : plan_.lanes); ++i)
      total += read_float(terms + 4 * i);
    return total;
  }

  static float read_float(const Byte* p) {
    float value;
    __builtin_memcpy(&value, p, sizeof value);
    return value;
  }

  void add_values(const Matrix& weights, Index count, Span all, Byte* sums) const {
    const TileSet* stored = tiles_for(v_);
    const Index width = plan_.tile_cols;
    const Panels panels{scratch_ + plan_.operand, 4 * width, width, 4 * width * key_block};
    for_each_key_block(all, [&](Span keys) {
      const Matrix v = v_.from(keys.begin, 0);
      if (!stored) kernels_.pack_rhs(v, keys.size(), p_.width, panels);
      Sweep sweep = sweep_into(sums, stored ? *stored : kernels_.tiles, true);
      TileRun& run = sweep.run;
      run.a_row = weights.row_stride, run.a_step = weights.col_stride, run.steps = keys.size();
      run.b_step = stored ? v.row_stride : panels.row_stride;
      run.b_ahead = stored ? key_block * v.row_stride : 0;
      sweep.along(weights.at(0, keys.begin), stored ? v.data : panels.data,
                  stored ? width * v.col_stride : panels.stride, 0, 0, count, p_.width, {});
    });
  }

  // From the sums of `add_values`. False if a result is not finite.
  bool store_row(Byte* sums, Index count, Index row, float total, const Matrix& out) const {
    alignas(widest_vector) float alarms[max_lanes], totals[max_lanes];
    fill(totals, total);
    bool is_finite = true;
    for (Index col = 0; col < p_.width; col += plan_.tile_cols) {
      const Index cols = min(plan_.tile_cols, p_.width - col),
                  vectors = count_of(cols, int(plan_.lanes));
      Byte* const piece = sums + 4 * (col * count + row * vectors * plan_.lanes);
      softmax_.normalize({piece, 1, int(vectors), bytes_at(alarms), bytes_at(totals)});
      kernels_.finish({piece, 0, 0, col, 1, cols}, scaled_copy(out));
      for (Index j = 0; j < cols; ++j) is_finite &= alarms[j] == 0;
    }
    return is_finite;
  }

  // One query again, without the keys of weight 0: their values may be anything, as in a cache.
  void weigh_with_care(const Matrix& weights, float total, const Matrix& out) const {
    Byte* const sums = scratch_ + plan_.row_sums;
    __builtin_memset(sums, 0, 4 * round_up(p_.width, plan_.tile_cols));
    for (Span run{0, 0}; run.begin < keys_; run.begin = run.end + 1) {
      for (run.end = run.begin; run.end < keys_ && read_float(weights.at(0, run.end)) != 0;)
        ++run.end;
      add_values(weights, 1, run, sums);
    }
    store_row(sums, 1, 0, total, out);
  }

  static constexpr Index rows_ahead = 16;

  const AttentionPlan& plan_;
  Byte* const scratch_;
  const AttentionProblem& p_ = plan_.p;
  const FamilyKernels& kernels_ = plan_.kernels;
  const SoftmaxKernels& softmax_ = *plan_.table.softmax;
  Matrix q_ = p_.q, k_ = p_.k, v_ = p_.v, mask_ = p_.mask, out_ = p_.out;
  Span rows_;  // Of queries. With few, they run on through the heads that share K.
  Index keys_ = p_.keys;
  alignas(widest_vector) float peaks_[max_lanes], totals_[max_lanes];
};

}  // namespace

Status attend(const AttentionProblem& p, const CompositeHost& host) {
  const AttentionPlan plan(p, host);
  if (plan.items == 0 || p.width == 0) return Status::ok;
  constexpr double least_rows = 16;  // Reading a key takes as long as multiplying it by so many.
  const double rows = max(double(p.queries * plan.sharing.size) / double(plan.blocks), least_rows);
  const double work = double(plan.items) * rows * double(p.keys) * double(p.depth + p.width);
  int workers = static_cast<int>(min<Index>(useful_workers(host.settings, work), plan.items));
  const Index stride = plan.worker_bytes + (workers > 1) * worker_gap;
  Byte* scratch = host.scratch.reserve(saturating_product(workers, stride));
  if (!scratch && workers > 1) workers = 1, scratch = host.scratch.reserve(plan.worker_bytes);
  if (!scratch) return Status::out_of_memory;

  const Index tasks = min<Index>(plan.items, workers > 1 ? 32 * workers : 1);
  for_each_task(host.executor, workers, tasks, [&](Index task, int worker) {
    CancelPoller poller(host.executor, worker);
    const Span items = part_of(plan.items, 1, tasks, task);
    for (Index item = items.begin; item < items.end; ++item) {
      QueryBlock block(plan, item, scratch + worker * stride);
      if (poller.stops_before(block.work())) return;
      block.run();
    }
  });
  return Status::ok;
}

}  // namespace gemmkit
