#include "plan/search.h"

#include "plan/arithmetic.h"
#include "plan/workers.h"

namespace gemmkit {
namespace {

// Each counts the Plans that none before it counts.
const Strategy* const* const all_strategies[] = {
    &strategy::codes,       &strategy::across, &strategy::dots,     &strategy::streamed,
    &strategy::transposing, &strategy::packed, &strategy::in_place, &strategy::sliced};

// These cannot use every core, so their time on one worker says little. They are compared with a
// finished Plan instead, and keep its arithmetic.
const Strategy* const* const late_strategies[] = {&strategy::matrix_unit};

bool obeys(const PlanOverrides& forced, const Schedule& s) {
  return forced_or(forced.pack_rhs, s.pack_rhs) == s.pack_rhs &&
         forced_or(forced.streams_rhs, s.streams_rhs) == s.streams_rhs;
}

// Any route gives a symmetric result here; this is whether it pays to compute only half.
bool halves_work(const Job& job, const Plan& plan) {
  const bool is_own_transpose =
      job.a.data == job.b.data && job.m == job.n && job.a.type == job.b.type &&
      job.a.row_stride == job.b.col_stride && job.a.col_stride == job.b.row_stride &&
      job.inner.a == job.inner.b && job.stack_rank == 0 && !job.packed_a && !job.packed_b &&
      !job.is_scattered() && job.conj_a == job.conj_b && job.a_zero_point == job.b_zero_point;
  return is_own_transpose && job.c_part == Triangle::all && job.m >= 4 * job.kernels->lanes &&
         job.k >= 64 && job.beta.is_zero() && !job.epilogue && job.has_plain_output() &&
         job.kernels->lhs == job.kernels->accumulator && plan.arithmetic.form == Form::chain;
}

// Whether the other orientation cannot win, as this one already has what tiles like: long rows of
// C, and either contiguous rows in A and B or sums so short that storing them is most of the work.
bool suits_tiles(const Job& job) {
  if (!job.c.has_contiguous_rows() || job.packed_a) return false;
  const bool lies_by_rows =
      job.a.has_contiguous_rows() && (job.packed_b || job.b.has_contiguous_rows());
  return (lies_by_rows && job.n >= min<Index>(job.m, 64)) ||
         (job.k <= 16 && job.n >= 2 * job.kernels->lanes && job.m > 1);
}

// Tries each strategy in each orientation, and keeps the cheapest Plan in `best`.
class Search {
 public:
  // With `is_settled`, the family and the form of `start` are final.
  Search(Job& job, const PlanInputs& in, const Plan& start, bool is_settled, Plan& best)
      : job_(job), in_(in), start_(start), is_settled_(is_settled), best_(best) {
    start_.route = choose_route(in);
  }

  // It leaves the Job as it was given.
  const Strategy* run() {
    if (start_.route == Route::scale) return nullptr;
    if (takes_tiny_product()) return winner_;
    try_families();
    least_ = Prospect::unlikely;
    if (!winner_) try_families();
    return winner_;
  }

 private:
  // Nothing beats tiles straight on operands that fill only a few of them.
  bool takes_tiny_product() {
    constexpr Index tiny_side = 16;
    if (max(max(job_.m, job_.n), job_.k) > tiny_side || job_.products > 1 || is_settled_ ||
        !job_.has_plain_output() || !in_.forced.is_about_workers_alone() ||
        start_.arithmetic.quantizes_lhs)
      return false;
    try_strategy(job_.b.has_contiguous_rows() ? *strategy::in_place : *strategy::transposing);
    return winner_ && runs_direct(job_, best_);
  }

  void try_families() {
    const Family given = job_.family, other = other_family();
    try_orientations();
    if (other == given) return;
    job_.use(other);
    try_orientations();
    job_.use(given);
  }

  // Another family that takes the same types, or else the Job's own.
  Family other_family() const {
    if (is_settled_ || job_.packed_a || job_.packed_b || job_.is_scattered()) return job_.family;
    const bool has_pairs = job_.table->families[static_cast<int>(Family::bf16_dot)];
    if (job_.family == Family::f32 && job_.a.type == DType::bf16 && job_.b.type == DType::bf16)
      return has_pairs && !start_.arithmetic.strict ? Family::bf16_dot : job_.family;
    // Only families of one k at a time run across a stack.
    const bool may_run_across = max(job_.m, job_.n) <= max_across_side && job_.products > 1 &&
                                !job_.a_zero_point && !job_.b_zero_point && !job_.epilogue &&
                                in_.forced.is_about_workers_alone();
    return may_run_across ? job_.plain_family() : job_.family;
  }

  void try_orientations() {
    const Index transposed = in_.forced.transposed;
    const bool may_skip = transposed == PlanOverrides::unset && least_ == Prospect::likely;
    bool skips_given = transposed > 0;
    kc_by_form_[0] = kc_by_form_[1] = 0;
    if (transposed != 0 && !(may_skip && suits_tiles(job_))) {
      job_.transpose();
      skips_given |= may_skip && suits_tiles(job_) && max(job_.m, job_.n) > max_across_side;
      try_strategies();
      job_.transpose();
    }
    if (!skips_given) try_strategies();
  }

  void try_strategies() {
    start_.schedule.symmetric = is_settled_ && halves_work(job_, start_);
    if (start_.arithmetic.quantizes_lhs) return try_strategy(*strategy::codes);
    for (const Strategy* const* strategy : all_strategies) try_strategy(**strategy);
  }

  void try_strategy(const Strategy& strategy) {
    if (strategy.prospect(in_, start_) < least_) return;
    const Form form = strategy.form();
    const Index wanted = is_settled_ ? Index(start_.arithmetic.form) : in_.forced.form;
    if (forced_or(wanted, Index(form)) != Index(form)) return;

    Plan plan = start_;
    plan.arithmetic.family = job_.family;
    plan.arithmetic.form = form;
    Index& kc = kc_by_form_[static_cast<int>(form)];
    if (kc == 0) kc = choose_kc(in_, plan);
    plan.arithmetic.kc = kc;
    plan.schedule.transposed = job_.transposed;
    if (!strategy.arrange(in_, plan) || !obeys(in_.forced, plan.schedule)) return;
    plan.seconds = strategy.seconds(job_, plan, in_.model);
    // Of two that cost the same, the later is the product as it was given.
    if (winner_ && plan.seconds > best_.seconds) return;
    best_ = plan;
    winner_ = &strategy;
  }

  Job& job_;
  const PlanInputs& in_;
  Plan start_;
  const bool is_settled_;
  Plan& best_;
  const Strategy* winner_ = nullptr;
  Prospect least_ = Prospect::likely;
  Index kc_by_form_[2] = {};
};

// The bits must not depend on the knobs and forced choices that are about the schedule, on the part
// of C that is wanted, or on whether B is A itself. So the arithmetic is chosen without those.
const Strategy* choose_arithmetic(Job& job, const PlanInputs& in, const Knobs& knobs,
                                  const Plan& start, Plan& plan) {
  const PlanOverrides forced{.route = in.forced.route, .form = in.forced.form, .kc = in.forced.kc};
  const Triangle part = job.c_part;
  job.c_part = Triangle::all;
  const Strategy* winner = Search(job, {job, in.model, knobs, forced}, start, false, plan).run();
  job.c_part = part;
  return winner;
}

// A strategy guesses the order of its tiles and whether to pack A. The winner tries the other way.
void refine(const Strategy& strategy, const PlanInputs& in, Plan& plan) {
  const Job& job = in.job;
  const Schedule& s = plan.schedule;
  if (s.across || plan.arithmetic.form == Form::dot || plan.arithmetic.quantizes_lhs) return;
  PlanOverrides choices = in.forced;
  const auto try_other = [&](Index PlanOverrides::* choice, bool Schedule::* field) {
    if (choices.*choice != PlanOverrides::unset) return;
    choices.*choice = !(s.*field);
    Plan other = plan;
    other.tasks = 1;
    other.arithmetic.kc = choose_kc(in, other);
    other.schedule = {
        .transposed = s.transposed, .symmetric = s.symmetric, .task_products = job.products};
    if (strategy.arrange({job, in.model, in.knobs, choices}, other) &&
        other.schedule.*field != s.*field) {
      other.seconds = strategy.seconds(job, other, in.model);
      if (other.seconds < plan.seconds) plan = other;
    }
    choices.*choice = s.*field;
  };
  if (job.n <= s.tile_cols) return;
  if (!job.a.has_contiguous_rows() && !s.pack_lhs && job.n > 2 * s.tile_cols && job.k > 16)
    try_other(&PlanOverrides::pack_lhs, &Schedule::pack_lhs);
  // Long sums hide the order in which C is written.
  if (!s.streams_rhs && !runs_direct(job, plan) && job.k <= 128)
    try_other(&PlanOverrides::sweep_down, &Schedule::sweep_down);
}

}  // namespace

const Strategy* choose_strategy(Job& job, const PlanInputs& in, Plan& plan) {
  Plan start = plan;
  const Knobs neutral_knobs = with_default_schedule(in.knobs);
  const bool is_neutral = in.forced.is_about_workers_alone() && in.knobs == neutral_knobs &&
                          job.c_part == Triangle::all;
  const bool has_one_result =
      job.kernels->is_exact || start.arithmetic.strict || start.arithmetic.quantizes_lhs;
  const bool takes_one_search = is_neutral || has_one_result;
  const Strategy* winner = takes_one_search
                               ? Search(job, in, start, false, plan).run()
                               : choose_arithmetic(job, in, neutral_knobs, start, plan);
  if (!winner) return nullptr;
  job.use(plan.arithmetic.family);
  const bool may_be_symmetric = job.a.data == job.b.data && job.m == job.n && !plan.schedule.across;
  if (!takes_one_search || may_be_symmetric) {
    start.arithmetic.family = plan.arithmetic.family;
    start.arithmetic.form = plan.arithmetic.form;
    winner = Search(job, in, start, true, plan).run();
    if (!winner) return nullptr;
  }
  if (plan.schedule.transposed) job.transpose();
  refine(*winner, in, plan);
  return winner;
}

const Strategy* try_late_strategies(const Strategy* winner, const PlanInputs& in, int threads,
                                    Plan& plan) {
  for (const Strategy* const* late : late_strategies) {
    const Strategy& strategy = **late;
    if (strategy.prospect(in, plan) != Prospect::likely) continue;
    Plan other = plan;
    other.tasks = 1;
    other.schedule = {.transposed = plan.schedule.transposed,
                      .symmetric = plan.schedule.symmetric,
                      .task_products = in.job.products};
    if (!strategy.arrange(in, other)) continue;
    other.seconds = strategy.seconds(in.job, other, in.model);
    share_out(strategy, in, threads, other);
    if (other.seconds >= plan.seconds) continue;
    plan = other;
    winner = &strategy;
  }
  return winner;
}

const Strategy& strategy_of(const Plan& plan) {
  for (const Strategy* const* strategy : late_strategies)
    if ((*strategy)->counts(plan)) return **strategy;
  for (const Strategy* const* strategy : all_strategies)
    if ((*strategy)->counts(plan)) return **strategy;
  return *strategy::in_place;
}

}  // namespace gemmkit
