// Each combination of form, orientation, route, way to read B and number of workers gives a base
// Plan. Its variants each differ from it in one thing: the tile, its order, a block or a prefetch.
#include "predict/rank.h"

namespace gemmkit::predict {
namespace {

using Choice = Index PlanOverrides::*;

// Never 0. Plans that run the same loops have the same one, whatever their routes are called.
uint64_t fingerprint(const Job& job, const Plan& plan) {
  Plan loops = plan;
  Schedule& s = loops.schedule;
  loops.arithmetic.kc = min(plan.arithmetic.kc, plan.k);
  s.depth_step = min(s.depth_step, plan.k);
  // Blocks of a B that is not packed matter only to a row of tiles that comes back to them.
  if (!s.pack_rhs && !s.streams_rhs && (s.sweep_down || s.mc <= s.tile_rows)) s.nc = 0;
  const bool is_direct = plan.route != Route::scale && runs_direct(job, plan);
  uint64_t hash = 4 * int(plan.arithmetic.family) + 2 * int(plan.arithmetic.form) + is_direct;
  for_each_number(loops, [&](const char*, Index number) {
    hash = (hash + static_cast<uint64_t>(number) + 1) * 0x9E3779B97F4A7C15;
    hash ^= hash >> 29;
  });
  return hash | 1;
}

class SeenPlans {
 public:
  // False for a repeat, and once it is full.
  bool add(uint64_t key) {
    if (count_ == max_candidates) return false;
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
    for (int way = 0; way < 4; ++way) {
      PlanOverrides choices = space_.fixed;
      if (!choose(choices, &PlanOverrides::form, way / 2) ||
          !choose(choices, &PlanOverrides::transposed, way % 2))
        continue;
      for (Index route = Index(Route::direct); route <= Index(Route::blocked); ++route)
        if (PlanOverrides routed = choices;
            choose(routed, &PlanOverrides::route, route) && is_worth_trying(routed, first))
          explore_route(routed);
    }
  }

 private:
  // False if the space has fixed that choice otherwise.
  static bool choose(PlanOverrides& choices, Choice choice, Index value) {
    if (choices.*choice == PlanOverrides::unset) choices.*choice = value;
    return choices.*choice == value;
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
        seen_.add(fingerprint(job, plan)))
      visit_(forced, plan);
    return true;
  }

  bool allows(Route route) const { return space_.routes >> static_cast<int>(route) & 1; }

  // Leaves out what the planner accepts but could never win with, unless the space asks for it.
  bool is_worth_trying(const PlanOverrides& choices, const Plan& first) const {
    const Route route = Route(choices.route);
    const Job& job = given_;
    if (!allows(route)) return false;
    if (choices.form == Index(Form::dot) && space_.fixed.form == PlanOverrides::unset &&
        min(job.m, job.n) > 64)
      return false;
    if (space_.fixed.route != PlanOverrides::unset || space_.routes != Space{}.routes ||
        route == first.route)
      return true;
    if (route == Route::deep_k) return job.k >= max<Index>(512, max(job.m, job.n) / 2);
    // The other routes run the same loops as the planner's own, unless that is one of these two.
    if (route == Route::direct) return true;
    const bool is_special = first.route == Route::direct || first.route == Route::deep_k;
    return is_special &&
           route == (choices.form == Index(Form::dot) ? Route::skinny : Route::blocked);
  }

  void explore_route(PlanOverrides routed) {
    Plan plan;
    if (!make(routed, plan)) return;
    if (space_.same_bits_as && !same_bits(plan, reference_))
      choose(routed, &PlanOverrides::kc, reference_.arithmetic.kc);
    // B is read in place, packed or streamed.
    for (int way = 0; way < 3; ++way)
      if (PlanOverrides choices = routed; choose(choices, &PlanOverrides::pack_rhs, way == 1) &&
                                          choose(choices, &PlanOverrides::streams_rhs, way == 2))
        explore_workers(choices);
  }

  void explore_workers(PlanOverrides choices) {
    Plan plan;
    if (!make(choices, plan)) return;
    explore_variants(choices);
    if (choices.workers != PlanOverrides::unset) return;
    const Index chosen = plan.schedule.workers, threads = settings_.threads;
    const Index others[] = {chosen / 2, min(2 * chosen, threads), threads};
    for (const Index workers : others) {
      if (workers == 0 || workers == chosen || workers == choices.workers) continue;
      choices.workers = workers;
      explore_variants(choices);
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
    if (!s.pack_rhs && rows <= 64) vary(&PlanOverrides::depth_step, settings_.knobs.k_stream_max);
    scale(&PlanOverrides::nc, s.nc, cols);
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
