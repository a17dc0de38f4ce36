// How one Problem is computed: plain data that can be printed, kept and forced.
#pragma once

#include "core/kernel_table.h"
#include "core/words.h"

namespace gemmkit {

// `scale` has no sum to compute: C is empty, k is 0 or alpha is 0.
enum class Route : uint8_t { scale, direct, small_k, skinny, gemv, deep_k, blocked };
inline constexpr const char* route_names[] = {"scale", "direct", "small_k", "skinny",
                                              "gemv",  "deep_k", "blocked"};

inline constexpr Index strict_kc = 256;

inline Index greatest_common_divisor(Index a, Index b) {
  return b ? greatest_common_divisor(b, a % b) : a;
}

// The half of a Plan that decides the bits. It never depends on the number of workers.
struct Arithmetic {
  Family family = Family::f32;
  Form form = Form::chain;
  bool strict = false;
  bool as_real = false;        // A real A meets the parts of a complex B as columns of their own.
  bool quantizes_lhs = false;  // For weights that ask for it: route/quantized.cpp.
  Index kc = 0;  // The sum of each chunk of this depth starts from zero and is added to C.
  int strassen_levels = 0;  // These two are plan/scheme.h's.
  bool three_products = false;

  bool has_scheme() const { return strassen_levels > 0 || three_products; }
};

// The half that decides only the speed. Rows and columns are those after `transposed`.
struct Schedule {
  bool transposed = false;  // Computes the transpose of C from the transposes of B and A.
  bool symmetric = false;   // Computes one triangle and mirrors it.
  // The backend's matrix unit takes the place of its tiles: route/matrix_unit.cpp.
  bool on_matrix_unit = false;
  bool pack_lhs = false, pack_rhs = false, shared_lhs = false;
  bool shared_rhs = false;      // All of B is packed once, into L3, before any task begins.
  bool transposes_rhs = false;  // The tiles read the columns of B in place, as they lie along k.
  bool streams_rhs = false;  // Whole rows of B pass a few rows of A, whose sums wait in the cache.
  bool sweep_down = false;   // Tiles follow each other down a column of C rather than along a row.
  bool fixed_size = false;   // A fully unrolled kernel runs along the stack or down the rows.
  bool across = false;      // Each lane has a product of the stack, or on the deep-K route a chunk.
  bool aligns_rhs = false;  // The columns before B's first aligned one get a tile of their own.
  bool prefetch_lhs = false, prefetch_c = false;
  bool may_be_cached = false;  // The direct route then looks, and drops `prefetch_lhs` if it is.
  Index rhs_lookahead = 0;     // In bytes; 0 for no prefetch.
  int tile_rows = 0, tile_cols = 0;
  Index mc = 0, nc = 0, depth_step = 0;  // The block of A is mc x depth_step, B's depth_step x nc.
  int workers = 1;
  Index row_tasks = 1, col_tasks = 1;  // The grid that one product is cut into; mc is a task's.
  Index task_cols = 0, task_products = 1;
  // Every other call takes each worker's tasks backwards. A program that multiplies by the same
  // large operand again then begins with the part that is still in the cache.
  bool alternates = false;
  bool is_brief = false;    // It is not worth waking a worker for.
  Index split_k_slots = 0;  // If workers share out chunks, those whose sums are held at once.
  // Workers sit one to each group of cores, not side by side: for a unit that a cluster shares.
  bool one_per_group = false;

  // The workers are this many equal, consecutive runs, and each run packs its own copy of what it
  // shares. A run lies under one cache if it has as many workers as a group has cores.
  // `row_tasks` and `col_tasks` describe the whole product, and each group has a consecutive run of
  // the Plan's tasks. Any count gives the right result. C is cut into row_groups() x col_groups():
  // - With `shared_lhs`, by rows, as far as `groups` divides `row_tasks`. The groups work on
  //   row_groups() blocks of A at once, so `tasks` is row_groups() x col_tasks x parts of a block.
  // - With `shared_rhs` alone, by columns, as far as `groups` divides `col_tasks`.
  // Every group quantises all of a block of A. A scheme cuts each of its own blocks.
  int groups = 1;

  Index row_groups() const {
    return shared_lhs ? greatest_common_divisor(row_tasks, groups)
                      : groups / greatest_common_divisor(col_tasks, groups);
  }
  Index col_groups() const { return groups / row_groups(); }
  Index workers_per_group() const { return ceil_div(workers, groups); }
  // The most panels of a shared B that one group packs, of `panels` in all.
  Index panels_per_group(Index panels) const {
    return min(panels, ceil_div(col_tasks, col_groups()) * ceil_div(panels, col_tasks));
  }
};

// Between two workers' scratch. The hardware prefetches several rows past the end of one, and
// would keep taking lines from the other core.
inline constexpr Index worker_gap = 32 << 10;

// Offsets into one worker's scratch, which begins with the packed block of B.
struct ScratchLayout {
  Index lhs = 0, staging = 0, partial_sums = 0, zero_point_row_sums = 0, zero_point_col_sums = 0;
  Index lhs_row = 0, rhs_panel = 0, staging_row = 0, stream_row = 0;  // Strides, or 0 if unused.
  Index worker_bytes = 0;
  Index shared_bytes = 0;  // Of one group: the shared A and B, or the split-K slots.
  Index shared_rhs = 0;    // Where B begins in that.
};

// Of a scheme's own products.
struct SchemeBlocks {
  Index kc = 0, mc = 0, nc = 0;  // The packed sums are mc x kc and kc x nc.
  Index task_cols = 0;
};

struct GeneratedKernel;

struct Plan {
  Route route = Route::scale;
  Index m = 0, n = 0, k = 0, stack = 1;  // After folding a stack into m or n, before transposing.
  Arithmetic arithmetic{};
  Schedule schedule{};
  Index tasks = 1;
  double seconds = 0;         // The cost model's estimate.
  bool skips_driver = false;  // One task on the direct route, with nothing to transpose or convert.
  ScratchLayout scratch{};
  SchemeBlocks scheme{};
  const GeneratedKernel* generated = nullptr;  // Runs in the route's place: generated/adopt.h.

  // The groups' shared areas come first. Each has pages of its own, which its workers touch first.
  GEMMKIT_INLINE Index group_offset(Index group) const {
    constexpr Index page = 4096;
    return group *
           (schedule.groups == 1 ? scratch.shared_bytes : round_up(scratch.shared_bytes, page));
  }
  GEMMKIT_INLINE Index worker_offset(int worker) const {
    return group_offset(schedule.groups) +
           (scratch.worker_bytes ? worker * (scratch.worker_bytes + worker_gap) : 0);
  }
  GEMMKIT_INLINE Index scratch_bytes() const {
    return worker_offset(schedule.workers - 1) + scratch.worker_bytes;
  }
};

// The kernel calls of a Plan that `skips_driver`, worked out once: for a tiny product that takes as
// long as making them.
struct Launches {
  static constexpr int capacity = 4;
  struct Launch {
    TileKernel kernel;
    Index a, b;  // From the operands' corners.
    TileRun run;
  };

  GEMMKIT_INLINE void replay(const Byte* a, const Byte* b, Byte* c, Scalar alpha, Scalar beta) {
    output.to.data = c;
    output.from.data = beta.is_zero() ? nullptr : c;
    output.alpha = alpha;
    output.beta = beta;
    for (Launch* next = all; next < all + count; ++next) {
      next->run.a = a + next->a;
      next->run.b = b + next->b;
      next->kernel(next->run, output);
    }
  }

  int count = 0;  // 0 if they do not fit.
  Output output;
  Launch all[capacity];
};

// Calls visit(name, field) for each number and flag that is shown. They are all that the cost model
// reads of a Plan beside its route, family and form.
template <class AnyPlan, class Visit>
void for_each_number(AnyPlan& plan, Visit&& visit) {
  auto& a = plan.arithmetic;
  auto& s = plan.schedule;
  visit("strict", a.strict);
  visit("kc", a.kc);
  visit("as_real", a.as_real);
  visit("quantizes_lhs", a.quantizes_lhs);
  visit("strassen_levels", a.strassen_levels);
  visit("three_products", a.three_products);
  visit("transposed", s.transposed);
  visit("symmetric", s.symmetric);
  visit("fixed_size", s.fixed_size);
  visit("across", s.across);
  visit("on_matrix_unit", s.on_matrix_unit);
  visit("tile_rows", s.tile_rows);
  visit("tile_cols", s.tile_cols);
  visit("mc", s.mc);
  visit("nc", s.nc);
  visit("depth_step", s.depth_step);
  visit("pack_lhs", s.pack_lhs);
  visit("pack_rhs", s.pack_rhs);
  visit("transposes_rhs", s.transposes_rhs);
  visit("streams_rhs", s.streams_rhs);
  visit("aligns_rhs", s.aligns_rhs);
  visit("shared_lhs", s.shared_lhs);
  visit("shared_rhs", s.shared_rhs);
  visit("sweep_down", s.sweep_down);
  visit("prefetch_lhs", s.prefetch_lhs);
  visit("prefetch_c", s.prefetch_c);
  visit("rhs_lookahead", s.rhs_lookahead);
  visit("alternates", s.alternates);
  visit("workers", s.workers);
  visit("is_brief", s.is_brief);
  visit("groups", s.groups);
  visit("tasks", plan.tasks);
  visit("row_tasks", s.row_tasks);
  visit("col_tasks", s.col_tasks);
  visit("task_cols", s.task_cols);
  visit("task_products", s.task_products);
  visit("split_k_slots", s.split_k_slots);
}

// Calls visit(name, value) for every field. A value is a bool, an Index or a C string.
template <class Visit>
void describe(const Plan& plan, Visit&& visit) {
  visit("route", route_names[static_cast<int>(plan.route)]);
  visit("m", plan.m);
  visit("n", plan.n);
  visit("k", plan.k);
  visit("stack", plan.stack);
  visit("family", family_names[static_cast<int>(plan.arithmetic.family)]);
  visit("form", form_names[static_cast<int>(plan.arithmetic.form)]);
  for_each_number(plan, [&]<class Number>(const char* name, Number value) {
    if constexpr (sizeof(Number) == sizeof(bool))
      visit(name, value);
    else
      visit(name, Index{value});
  });
  visit("generated", plan.generated != nullptr);
  visit("scratch_bytes", plan.scratch_bytes());
}

// Decisions taken out of the planner's hands, for tuners and tests. The planner derives the rest
// and refuses what cannot run, so no value here can make an unsafe Plan.
struct PlanOverrides {
  static constexpr Index unset = -1;
  Index route = unset, form = unset;  // Positions in route_names and form_names.
  Index kc = unset, transposed = unset, tile_rows = unset, tile_cols = unset;
  Index mc = unset, nc = unset, depth_step = unset;
  Index pack_lhs = unset, pack_rhs = unset, sweep_down = unset, workers = unset;
  Index prefetch_lhs = unset, prefetch_c = unset, rhs_lookahead = unset;
  Index streams_rhs = unset;

  bool operator==(const PlanOverrides&) const = default;
  bool is_about_workers_alone() const { return *this == PlanOverrides{.workers = workers}; }
};

using OverrideField = Field<PlanOverrides>;
inline constexpr OverrideField override_fields[] = {
    word_field("route", &PlanOverrides::route, route_names),
    word_field("form", &PlanOverrides::form, form_names),
    {"kc", &PlanOverrides::kc},
    {"transposed", &PlanOverrides::transposed},
    {"tile_rows", &PlanOverrides::tile_rows},
    {"tile_cols", &PlanOverrides::tile_cols},
    {"mc", &PlanOverrides::mc},
    {"nc", &PlanOverrides::nc},
    {"depth_step", &PlanOverrides::depth_step},
    {"pack_lhs", &PlanOverrides::pack_lhs},
    {"pack_rhs", &PlanOverrides::pack_rhs},
    {"sweep_down", &PlanOverrides::sweep_down},
    {"workers", &PlanOverrides::workers},
    {"prefetch_lhs", &PlanOverrides::prefetch_lhs},
    {"prefetch_c", &PlanOverrides::prefetch_c},
    {"rhs_lookahead", &PlanOverrides::rhs_lookahead},
    {"streams_rhs", &PlanOverrides::streams_rhs},
};
inline constexpr int override_count = sizeof override_fields / sizeof(OverrideField);

// Calls visit(name, value) for every field that is set. A value is an Index or a C string.
template <class Visit>
void describe(const PlanOverrides& forced, Visit&& visit) {
  for (const OverrideField& field : override_fields)
    if (forced.*field.value != PlanOverrides::unset) field.show(forced, visit);
}

}  // namespace gemmkit
