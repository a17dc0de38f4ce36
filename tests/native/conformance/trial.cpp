#include "trial.h"

#include "plan/planner.h"
#include "problem/unit_layout.h"
#include "reference.h"

namespace gemmkit::conformance {
namespace {

bool is_wanted(Triangle part, Index row, Index col) {
  return part == Triangle::all || (part == Triangle::upper ? row <= col : row >= col);
}

// Puts back the elements of C for which visit(product, row, col, old) is true.
void restore_if(const Case& one, auto visit) {
  for (Index position = 0; position < one.products(); ++position) {
    Epilogue epilogue;
    const Problem product = one.product(position, epilogue);
    for (Index i = 0; i < product.m; ++i)
      for (Index j = 0; j < product.n; ++j) {
        Byte* element = product.c.at(i, j);
        const Byte* old = one.old_c() + (element - one.block(for_c).data);
        if (visit(product, i, j, old)) __builtin_memcpy(element, old, size_of(product.c.type));
      }
  }
}

}  // namespace

// Puts back each element that it has checked, so that all of C's block should end as it began.
const char* find_fault_in_c(const Case& one, bool strict, Digest* digest) {
  bool all_right = true;
  restore_if(one, [&](const Problem& product, Index i, Index j, const Byte* old) {
    if (!is_wanted(product.c_part, i, j)) return false;
    all_right = all_right && is_right(product, strict, i, j, old);
    if (digest) digest->add(product.c.at(i, j), size_of(product.c.type));
    return true;
  });
  if (!all_right) return "has a wrong element";
  const Block c = one.block(for_c);
  return __builtin_memcmp(c.data, one.old_c(), c.bytes) ? "wrote outside the elements of C"
                                                        : nullptr;
}

void restore_other_triangle(const Case& one) {
  restore_if(one, [](const Problem& product, Index i, Index j, const Byte*) {
    return !is_wanted(product.c_part, i, j);
  });
}

void move_to_matrix_unit(const Problem& problem, const Machine& machine, Random& random,
                         Plan& plan) {
  const Arithmetic& arithmetic = plan.arithmetic;
  if (plan.route == Route::scale || arithmetic.form != Form::chain || arithmetic.has_scheme())
    return;
  Job job(problem, machine, arithmetic.strict);
  adopt(job, plan);
  if (!UnitTile::exists_for(job)) return;
  const UnitTile tile(job);
  const auto block = [&](Index size, Index side) {
    return min(size, side * random.of_any_size(max_unit_block_tiles));
  };
  Plan moved = plan;
  moved.schedule = {};
  moved.scratch = {};
  moved.skips_driver = false;
  Schedule& s = moved.schedule;
  s.transposed = plan.schedule.transposed;
  s.symmetric = plan.schedule.symmetric;
  s.on_matrix_unit = true;
  s.tile_rows = static_cast<int>(tile.rows);
  s.tile_cols = static_cast<int>(tile.cols);
  s.mc = block(job.m, tile.rows);
  s.nc = block(job.n, tile.cols);
  s.row_tasks = random.between(1, min<Index>(ceil_div(job.m, tile.rows), 3));
  s.col_tasks = random.between(1, min<Index>(ceil_div(job.n, tile.cols), 3));
  s.task_products = random.between(1, job.products);
  moved.tasks = s.row_tasks * s.col_tasks * ceil_div(job.products, s.task_products);
  s.workers = static_cast<int>(random.between(1, min<Index>(moved.tasks, 3)));
  moved.scratch.worker_bytes = UnitLayout(job, moved).bytes;
  if (moved.scratch_bytes() <= region_bytes) plan = moved;
}

void Printer::failure(const Backend& backend, uint64_t seed, const char* fault, const Case& one,
                      const Plan& plan) const {
  const Printer& print = *this;
  const Types& types = one.types();
  print(backend.name, ": case ", Index(seed), " ", fault, "; types ", Index(types.a), " ",
        Index(types.b), " ", Index(types.c), ", packing ", Index(one.packing()));
  describe(plan, [&](const char* name, auto value) { print(", ", name, " ", value); });
  print("\n");
}

void Printer::print(Index number) const {
  if (number < 0) print("-");
  if (number / 10 != 0) print(magnitude(number / 10));
  const char digit[] = {static_cast<char>('0' + magnitude(number % 10)), 0};
  print(digit);
}

}  // namespace gemmkit::conformance
