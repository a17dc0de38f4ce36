// Every combination of the choices that change the loops (form, orientation, route, packing of B,
// workers) gives a base Plan. Its variants have other tiles and orders, or one other block size or
// prefetch each. Their values are multiples of what the planner chose for the base.
#include "predict/rank.h"

namespace gemmkit::predict {
namespace {

using Choice = Index PlanOverrides::*;

// Routes that differ only in name run the same loops, so the name is left out.
class Fingerprint {
 public:
  Fingerprint(const Job& job, const Plan& plan) {
    Plan unnamed = plan;
    unnamed.route = plan.route == Route::deep_k ? Route::deep_k : Route::blocked;
    unnamed.arithmetic.kc = min(plan.arithmetic.kc, plan.k);
    unnamed.schedule.depth_step = min(plan.schedule.depth_step, plan.k);
    // Blocks of a B that is not packed matter only to a row of tiles that comes back to them.
    const Schedule& s = plan.schedule;
    if (!s.pack_rhs && !s.streams_rhs && !needs_zero_point_col_sums(job) &&
        (s.sweep_down || s.mc <= s.tile_rows))
      unnamed.schedule.nc = 0;
    describe(unnamed, [&](const char*, auto value) { add(value); });
    add(plan.route != Route::scale && runs_direct(job, plan));
    add(s.aligns_rhs), add(s.row_tasks), add(s.col_tasks);
  }

  uint64_t value() const { return value_ | 1; }

 private:
  void add(Index number) {
    value_ = (value_ ^ static_cast<uint64_t>(number)) * 0x9E3779B97F4A7C15;
    value_ ^= value_ >> 29;
  }
  void add(const char* name) {
    while (*name) add(*name++);
  }

  uint64_t value_ = 1;
};

class SeenPlans {
 public:
  // False for a repeat, and once it is full.
  bool add(const Fingerprint& fingerprint) {
    if (count_ == max_candidates) return false;
    const uint64_t key = fingerprint.value();
    uint64_t slot = (key >> 32) % slots;
    for (; keys_[slot]; slot = (slot + 1) % slots)
      if (keys_[slot] == key) return false;
    keys_[slot] = key;
    ++count_;
    return true;
  }

 private:
  static constexpr uint64_t slots = max_candidates * 5 / 4;
  uint64_t keys_[slots] = {};
  Index count_ = 0;
};

class Enumeration {
 public:
  Enumeration(const Problem& problem, const Machine& machine, const Settings& settings,
              const Space& space, Visit visit)
      : problem_(problem), machine_(machine), settings_(settings), space_(space), visit_(visit) {}

  void run() {
    if (space_.same_bits_as && !make(*space_.same_bits_as, reference_)) return;
    Plan first;
    if (offer(space_.fixed, first) && first.route == Route::scale) return;
    each(space_.fixed, &PlanOverrides::form, {Index(Form::chain), Index(Form::dot)},
         [&](PlanOverrides formed) {
           each(formed, &PlanOverrides::transposed, {0, 1}, [&](PlanOverrides oriented) {
             each(oriented, &PlanOverrides::route,
                  {Index(Route::direct), Index(Route::blocked), Index(Route::skinny),
                   Index(Route::gemv), Index(Route::small_k), Index(Route::deep_k)},
                  [&](PlanOverrides routed) { explore_route(routed); });
           });
         });
  }

 private:
  // Calls next(choices) with each value of one field, or with the one value that it must have.
  template <int Count, class Next>
  void each(PlanOverrides choices, Choice field, const Index (&values)[Count], Next next) const {
    if (choices.*field != PlanOverrides::unset) return next(choices);
    for (const Index value : values) choices.*field = value, next(choices);
  }

  // A Job takes 5 KiB, and a thread may have only 64 of stack. So these two keep their own frames.
  [[gnu::noinline]] bool make(const PlanOverrides& forced, Plan& plan) const {
    Job job(problem_, machine_, settings_.strict);
    return plan_job(job, machine_, settings_, forced, plan);
  }

  // False if no Plan has these choices.
  [[gnu::noinline]] bool offer(const PlanOverrides& forced, Plan& plan) {
    Job job(problem_, machine_, settings_.strict);
    if (!plan_job(job, machine_, settings_, forced, plan)) return false;
    if (allows(plan.route) && (!space_.same_bits_as || same_bits(plan, reference_)) &&
        seen_.add({job, plan}))
      visit_(forced, job, plan);
    return true;
  }

  bool allows(Route route) const { return space_.routes >> static_cast<int>(route) & 1; }

  // Leaves out what the planner accepts but could never win with, unless the space asks for it.
  bool is_plausible(const Plan& plan) const {
    const Index rows = plan.schedule.transposed ? plan.n : plan.m;
    if (plan.arithmetic.form == Form::dot && space_.fixed.form == PlanOverrides::unset &&
        min(plan.m, plan.n) > 64)
      return false;
    if (space_.fixed.route != PlanOverrides::unset || space_.routes == 1u << int(plan.route))
      return true;
    if (plan.route == Route::deep_k) return plan.k >= max<Index>(512, max(plan.m, plan.n) / 2);
    return plan.route != Route::skinny || rows <= 256;
  }

  void explore_route(PlanOverrides routed) {
    Plan plan;
    if (space_.same_bits_as && routed.kc == PlanOverrides::unset && make(routed, plan) &&
        !same_bits(plan, reference_))
      routed.kc = reference_.arithmetic.kc;
    if (!make(routed, plan) || !allows(plan.route) || !is_plausible(plan)) return;
    const Index packs = plan.schedule.pack_rhs;
    explore_packing(routed);
    if (PlanOverrides other = routed; routed.streams_rhs == PlanOverrides::unset)
      other.streams_rhs = !plan.schedule.streams_rhs, explore_packing(other);
    if (routed.pack_rhs == PlanOverrides::unset) routed.pack_rhs = !packs, explore_packing(routed);
  }

  void explore_packing(PlanOverrides packed) {
    Plan plan;
    if (!make(packed, plan)) return;
    explore_variants(packed);
    if (packed.workers != PlanOverrides::unset) return;
    const Index chosen = plan.schedule.workers, threads = settings_.threads;
    const Index others[] = {chosen / 2, min(2 * chosen, threads), threads};
    Index last = 0;
    for (const Index workers : others) {
      if (workers != chosen && workers != last) packed.workers = workers, explore_variants(packed);
      if (workers != chosen) last = workers;
    }
  }

  void explore_variants(const PlanOverrides& base) {
    Plan plan, variant;
    if (!offer(base, plan)) return;
    const Schedule& s = plan.schedule;
    const auto vary = [&](Choice field, Index value) {
      PlanOverrides changed = base;
      changed.*field = value;
      if (base.*field == PlanOverrides::unset) offer(changed, variant);
    };
    const auto scale = [&](Choice field, Index chosen, Index whole) {
      chosen = min(chosen, whole);
      if (chosen > 1) vary(field, chosen / 2);
      if (chosen < whole) vary(field, 2 * chosen);
    };
    const Index rows = s.transposed ? plan.n : plan.m, cols = s.transposed ? plan.m : plan.n;
    if (plan.arithmetic.form == Form::chain && !s.streams_rhs) {
      vary(&PlanOverrides::sweep_down, !s.sweep_down);
      explore_tiles(base, plan);
    }
    // Equal tiles avoid a short last one, which is bound by the latency of its sums.
    if (rows < 8 * s.tile_rows)
      vary(&PlanOverrides::tile_rows, ceil_div(rows, ceil_div(rows, s.tile_rows)));
    vary(&PlanOverrides::pack_lhs, !s.pack_lhs);
    if (!plan.arithmetic.strict && plan.k >= 256)
      scale(&PlanOverrides::kc, plan.arithmetic.kc, plan.k);
    if (plan.k >= 32) scale(&PlanOverrides::depth_step, s.depth_step, plan.k);
    if (2 * s.depth_step < plan.k) vary(&PlanOverrides::depth_step, plan.k);
    scale(&PlanOverrides::nc, s.nc, cols);
    if (s.pack_rhs) vary(&PlanOverrides::nc, s.tile_cols);
    scale(&PlanOverrides::mc, s.mc, rows);
    if (s.transposes_rhs || s.streams_rhs || fits_l2_) return;  // Nothing to prefetch.
    if (!s.pack_rhs) vary(&PlanOverrides::rhs_lookahead, s.rhs_lookahead ? 0 : 4 * cache_line);
    if (plan.arithmetic.form == Form::dot) return;
    if (rows > s.tile_rows) vary(&PlanOverrides::prefetch_lhs, !s.prefetch_lhs);
    vary(&PlanOverrides::prefetch_c, !s.prefetch_c);
  }

  // Which order suits a tile depends on its width.
  void explore_tiles(const PlanOverrides& base, const Plan& plan) {
    if (base.tile_cols != PlanOverrides::unset) return;
    const Index lanes = given_.kernels->lanes, cols = plan.schedule.transposed ? plan.m : plan.n;
    Plan variant;
    for (Index width = lanes; width <= max_tile_vectors * lanes && width - lanes < cols;
         width += lanes) {
      PlanOverrides changed = base;
      changed.tile_cols = width;
      if (!offer(changed, variant) || base.sweep_down != PlanOverrides::unset) continue;
      changed.sweep_down = !variant.schedule.sweep_down;
      offer(changed, variant);
    }
  }

  const Problem& problem_;
  const Machine& machine_;
  const Settings& settings_;
  const Space& space_;
  const Visit visit_;
  const Job given_{problem_, machine_, settings_.strict};
  const bool fits_l2_ =
      given_.products * operand_bytes(given_) <= machine_.caches.or_typical().l2 / 2.0;
  Plan reference_;
  SeenPlans seen_;
};

}  // namespace

bool read_space(const char* text, Space& space) {
  return for_each_pair(Token(text), [&](Token name, Token value) {
    const OverrideField* field = find_named(override_fields, override_count, name);
    if (!field) return false;
    if (Index& fixed = space.fixed.*field->value; field->value != &PlanOverrides::route)
      return fixed == PlanOverrides::unset && (fixed = field->read(value)) >= 0;
    if (space.routes != Space{}.routes) return false;
    for (space.routes = 0; !space.routes || !value.is_empty();) {
      const Index route = field->read(value.take(','));
      if (route < 0) return false;
      space.routes |= 1u << route;
    }
    return true;
  });
}

bool same_bits(const Plan& one, const Plan& other) {
  const Arithmetic &a = one.arithmetic, &b = other.arithmetic;
  if (a.family != b.family) return false;
  // The first backend has every family but those of a special instruction, which are not exact.
  const FamilyKernels* kernels = backends[0].kernels->families[static_cast<int>(a.family)];
  return (kernels && kernels->is_exact) ||
         (a.form == b.form && a.strict == b.strict && a.has_scheme() == b.has_scheme() &&
          min(a.kc, one.k) == min(b.kc, other.k));
}

void for_each_candidate(const Problem& problem, const Machine& machine, const Settings& settings,
                        const Space& space, Visit visit) {
  Enumeration(problem, machine, settings, space, visit).run();
}

}  // namespace gemmkit::predict
