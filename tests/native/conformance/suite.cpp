#include "suite.h"

#include "core/kernel_table.h"
#include "core/matrix_unit.h"
#include "engine/engine.h"
#include "trial.h"

namespace gemmkit::conformance {
namespace {

using enum DType;

constexpr DType symmetric_types[] = {f32, f64, c64, c128};

constexpr int route_count = sizeof route_names / sizeof *route_names;
constexpr int activation_count = sizeof activation_names / sizeof *activation_names;
constexpr int random_cases_per_type = 72, triangles_per_type = 8, max_failures_shown = 10;

Shape random_shape(Random& random) {
  // Braces evaluate in order.
  const auto up_to = [&](Index most) { return random.between(1, most); };
  const Index size = random.between(2, largest_fixed_size), side = up_to(70);
  switch (random.between(0, 9)) {
    case 0:
      return {size, size, size};
    case 1:
      return {up_to(4) - 1, up_to(4) - 1, up_to(3) - 1};
    case 2:
      return {up_to(2), up_to(100), up_to(400)};
    case 3:
      return {up_to(100), up_to(2), up_to(400)};
    case 4:
      return {up_to(7), up_to(7), up_to(1500)};
    case 5:
      return {up_to(70), up_to(100), up_to(12)};
    case 6:
      return {side, side, up_to(30)};
    case 7:
      return {up_to(14), up_to(80), 250 + up_to(20)};
    default:
      return {up_to(30), up_to(70), up_to(60)};
  }
}

PlanOverrides random_choices(Random& random, bool strict) {
  const auto sometimes = [&](Index value) {
    return random.one_in(3) ? value : PlanOverrides::unset;
  };
  return {.route = random.between(1, route_count - 1),
          .form = sometimes(random.between(0, 1)),
          .kc = strict ? PlanOverrides::unset : sometimes(8 * random.between(1, 9)),
          .transposed = sometimes(random.between(0, 1)),
          .mc = sometimes(random.between(1, 24)),
          .nc = sometimes(random.between(1, 64)),
          .depth_step = sometimes(8 * random.between(1, 9)),
          .pack_lhs = sometimes(random.between(0, 1)),
          .pack_rhs = sometimes(random.between(0, 1)),
          .sweep_down = sometimes(random.between(0, 1)),
          .workers = sometimes(random.between(2, 5)),
          .prefetch_lhs = sometimes(1),
          .prefetch_c = sometimes(1),
          .rhs_lookahead = sometimes(512),
          .streams_rhs = sometimes(1)};
}

class Suite {
 public:
  Suite(const Backend& backend, const Platform& platform)
      : backend_(backend), platform_(platform), print(platform) {}

  bool run() {
    uint64_t seed = 0;
    for (int type = 0; type < type_count; ++type)
      for (int index = 0; index < random_cases_per_type; ++index) {
        Random random(++seed);
        const Shape shape = random_shape(random);
        check(all_types[type], shape, index % 2, false, seed);
      }
    // Every tile: each height, in each width, for every vector length up to the widest.
    for (int type = 0; type < type_count; ++type)
      for (Index m = 1; m <= max_tile_rows; ++m)
        for (Index n = 1; n <= max_tile_vectors * widest_vector / 4; n += n < 8    ? 1
                                                                          : n < 16 ? 4
                                                                                   : 8)
          check(all_types[type], {m, n < 8 ? n : n - m % 2, 9}, false, true, ++seed);
    for (DType type : symmetric_types)
      for (int strict = 0; strict < 2; ++strict)
        check({type, type, type}, {67, 67, 65, true}, strict, true, ++seed);
    for (int type = 0; type < type_count; ++type)
      for (int index = 0; index < triangles_per_type; ++index) {
        Random random(++seed);
        Shape shape = random_shape(random);
        shape.m = shape.n = min<Index>(max(shape.m, shape.n), 70);
        shape.c_part = index % 4 < 2 ? Triangle::upper : Triangle::lower;
        check(all_types[type], shape, index % 2, false, seed);
      }
    check_coverage();
    print(backend_.name, ": ", cases_, " cases, ", failures_, " failures, strict digest ");
    for (int shift = 60; shift >= 0; shift -= 4) {
      const char digit[] = {"0123456789abcdef"[digest_.value >> shift & 15], 0};
      print(digit);
    }
    print("\n");
    return failures_ == 0;
  }

 private:
  void check(const Types& types, Shape shape, bool strict, bool plain, uint64_t seed) {
    Random random(~seed);
    Case one(types, shape, plain, random, platform_);
    ++cases_;
    Plan plan;
    const char* fault = find_fault(one, strict, plain, random, plan);
    if (!fault || ++failures_ > max_failures_shown) return;
    print.failure(backend_, seed, fault, one, plan);
  }

  // From here on the draws may depend on the backend, as no strict result may depend on them.
  const char* find_fault(Case& one, bool strict, bool plain, Random& random, Plan& plan) {
    const Machine machine =
        random.pick<Machine>({{&backend_, {}},
                              {&backend_, {4096, 32768, 65536}},
                              {&backend_, {32768, 1 << 20, 32 << 20}, cpu_of({Vendor::amd})}});
    Problem problem;
    if (!one.prepare(machine, problem)) return "cannot be packed";
    Settings settings{.threads = static_cast<int>(random.between(1, 4)), .strict = strict};
    if (random.one_in(2)) {
      settings.knobs.parallel_threshold = settings.knobs.gemv_parallel_bytes = 0;
      settings.knobs.par_mnk_per_worker = 1;
    }
    if (random.one_in(2)) settings.knobs.shared_lhs_mnk = 0;

    Status status = Status::impossible_plan;
    for (Index tries = random.one_in(4) ? 0 : 8; tries && status == Status::impossible_plan;
         --tries) {
      const PlanOverrides forced =
          plain ? PlanOverrides{.transposed = 0} : random_choices(random, strict);
      status = make_plan(problem, machine, settings, plan, &forced);
    }
    const bool is_forced = status != Status::impossible_plan;
    if (!is_forced) status = make_plan(problem, machine, settings, plan);
    if (status != Status::ok) return "has no plan";
    if (is_forced && backend_.matrix_unit && !random.one_in(4))
      move_to_matrix_unit(problem, machine, random, plan);
    note_coverage(problem, plan, one.packing());

    GuardedScratch scratch(platform_);
    AwkwardExecutor awkward;
    Executor& executor = platform_.threads && random.one_in(2) ? *platform_.threads : awkward;
    status = is_forced ? execute(problem, plan, machine, scratch, executor)
                       : multiply(problem, machine, settings, scratch, executor);
    if (status != Status::ok) return "did not run";
    // The digest is of whole products only.
    const bool is_digested = strict && problem.c_part == Triangle::all;
    return find_fault_in_c(one, strict, is_digested ? &digest_ : nullptr);
  }

  void note_coverage(const Problem& problem, const Plan& plan, Packing packing) {
    const int route = static_cast<int>(plan.route);
    ran_route_[plan.arithmetic.strict][route] = true;
    ran_triangle_[static_cast<int>(problem.c_part)][route] = true;
    if (plan.route == Route::scale) return;
    ran_family_[static_cast<int>(plan.arithmetic.family)] = true;
    ran_on_unit_[static_cast<int>(plan.arithmetic.family)] |= plan.schedule.on_matrix_unit;
    ran_packing_[static_cast<int>(packing)] = true;
    if (problem.epilogue) ran_activation_[static_cast<int>(problem.epilogue->activation)] = true;
    ran_dot_form_ |= plan.arithmetic.form == Form::dot;
    ran_fixed_size_ |= plan.schedule.fixed_size;
    ran_symmetric_ |= plan.schedule.symmetric;
    ran_shared_lhs_ |= plan.schedule.shared_lhs;
    ran_shared_rhs_ |= plan.schedule.shared_rhs;
  }

  // A change to the planner must not quietly take a kernel out of the suite's reach.
  void check_coverage() {
    const auto require = [&](bool ran, const char* what) {
      if (!ran) {
        ++failures_;
        print(backend_.name, ": no case reached ", what, "\n");
      }
    };
    for (int route = 0; route < route_count; ++route)
      require(ran_route_[0][route] && ran_route_[1][route], route_names[route]);
    for (const auto& routes : ran_triangle_)
      for (bool ran : routes) require(ran, "each triangle on each route");
    for (int family = 0; family < family_count; ++family)
      require(ran_family_[family] || !backend_.kernels->families[family], family_names[family]);
    for (int family = 0; family < family_count && backend_.matrix_unit; ++family)
      require(ran_on_unit_[family] || !backend_.matrix_unit->tiles_for(Family(family)),
              "each family of the matrix unit");
    for (int index = 0; index < activation_count; ++index)
      require(ran_activation_[index], activation_names[index]);
    for (bool ran : ran_packing_) require(ran, "a packed form");
    require(ran_dot_form_, "the dot form");
    require(ran_fixed_size_, "a fixed size");
    require(ran_symmetric_, "a symmetric product");
    require(ran_shared_lhs_, "a shared A");
    require(ran_shared_rhs_, "a shared B");
  }

  const Backend& backend_;
  const Platform& platform_;
  const Printer print;
  Index cases_ = 0, failures_ = 0;
  Digest digest_;
  bool ran_route_[2][route_count] = {}, ran_family_[family_count] = {};
  bool ran_on_unit_[family_count] = {};
  bool ran_activation_[activation_count] = {}, ran_packing_[packing_count] = {};
  bool ran_dot_form_ = false, ran_fixed_size_ = false, ran_symmetric_ = false;
  bool ran_shared_lhs_ = false, ran_shared_rhs_ = false, ran_triangle_[3][route_count] = {};
};

}  // namespace

bool run_suite(const Backend& backend, const Platform& platform) {
  const bool are_composites_right = run_composites(backend, platform);
  const bool are_factorisations_right = run_factorisations(backend, platform);
  return Suite(backend, platform).run() && are_composites_right && are_factorisations_right;
}

}  // namespace gemmkit::conformance
