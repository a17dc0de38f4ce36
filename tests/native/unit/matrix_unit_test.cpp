// Products that the planner gives to a matrix unit: this CPU's, or else the portable one.
#include <doctest/doctest.h>

#include <limits>
#include <random>
#include <vector>

#include "../mock_unit.h"
#include "engine/engine.h"
#include "predict/hardware.h"

namespace gemmkit {
namespace {

using namespace runtime;

Machine m4() {
  using namespace predict;
  return machine_of(*find_named(known_machines, known_machine_count, Token("m4")));
}

Problem row_major(DType type, Index m, Index n, Index k) {
  static Byte places[3];
  const Index size = size_of(type), sum_size = is_byte(type) ? 4 : size;
  return {.m = m,
          .n = n,
          .k = k,
          .a = {places, k * size, size, type},
          .b = {places + 1, n * size, size, type},
          .c = {places + 2, n * sum_size, sum_size, is_byte(type) ? DType::i32 : type}};
}

Plan plan_of(const Problem& problem, const Machine& machine, const Settings& settings) {
  Plan plan;
  REQUIRE(make_plan(problem, machine, settings, plan) == Status::ok);
  return plan;
}

TEST_CASE("a matrix unit takes large floating-point products, with one worker for each unit") {
  using enum DType;
  Machine machine = m4();
  for (const DType type : {f32, f64, f16, bf16, c64, c128}) {
    CAPTURE(int(type));
    const Plan plan = plan_of(row_major(type, 2048, 2048, 2048), machine, {.threads = 4});
    CHECK(plan.schedule.on_matrix_unit);
    CHECK(plan.schedule.workers == 1);
  }
  for (const Problem& problem : {row_major(f32, 8, 8, 8), row_major(f32, 1, 4096, 4096),
                                 row_major(f32, 4096, 4, 4096), row_major(i8, 2048, 2048, 2048)})
    CHECK(!plan_of(problem, machine, {.threads = 4}).schedule.on_matrix_unit);

  machine.cores = {16, 6, 4, 0.35};  // An M4 Max has two clusters of fast cores.
  machine.caches.cpus = 16;
  const Schedule s = plan_of(row_major(f32, 4096, 4096, 4096), machine, {.threads = 16}).schedule;
  CHECK((s.on_matrix_unit && s.one_per_group));
  CHECK(s.workers == 2);

  machine.backend = predict::find_backend("smef32");
  CHECK(plan_of(row_major(f32, 2048, 2048, 2048), machine, {}).schedule.on_matrix_unit);
  CHECK(!plan_of(row_major(f64, 2048, 2048, 2048), machine, {}).schedule.on_matrix_unit);
}

TEST_CASE("a matrix unit changes no arithmetic, and by the model slows no product") {
  const Machine with = m4();
  Machine without = with;
  without.backend = predict::find_backend("neoni8mm");
  std::mt19937 random(1);
  const auto side = [&] { return Index(1 + random() % (2 << random() % 12)); };
  int taken = 0;
  for (int round = 0; round < 2000; ++round) {
    const Index m = side(), n = side(), k = side();
    Problem problem = row_major(round % 2 ? DType::f32 : DType::c128, m, n, k);
    if (round % 3 == 0) problem.b = row_major(problem.b.type, k, k, n).b.transposed();
    const Settings settings{.threads = int(1 + random() % 10), .strict = round % 5 == 0};
    const Plan plan = plan_of(problem, with, settings), other = plan_of(problem, without, settings);
    CAPTURE(round);
    CHECK(plan.arithmetic.form == other.arithmetic.form);
    CHECK(plan.arithmetic.kc == other.arithmetic.kc);
    CHECK(plan.seconds <= other.seconds);
    taken += plan.schedule.on_matrix_unit;
  }
  CHECK(taken > 100);
}

// A product of ones, on the unit and on the ordinary tiles, whose last row and column can be
// changed.
template <class T>
class Trial {
 public:
  static constexpr Index side = 70, depth = 100;

  // The last terms of the last sum.
  FloatFlags flags_of(std::vector<T> row, std::vector<T> column, T others = 1) {
    std::vector<T> a(side * depth, others), b(depth * side, others);
    std::copy(row.rbegin(), row.rend(), a.rbegin());
    for (size_t i = 0; i < column.size(); ++i) b[(depth - i) * side - 1] = column.rbegin()[i];
    const Outcome on_unit = run(a, b, true), on_tiles = run(a, b, false);
    CHECK(std::memcmp(on_unit.c.data(), on_tiles.c.data(), side * side * sizeof(T)) == 0);
    CHECK(on_unit.flags == on_tiles.flags);
    return on_unit.flags;
  }

 private:
  struct Outcome {
    std::vector<T> c = std::vector<T>(side * side);
    FloatFlags flags = 0;
  };

  Outcome run(std::vector<T>& a, std::vector<T>& b, bool on_unit) {
    Outcome outcome;
    Problem problem = row_major(sizeof(T) == 4 ? DType::f32 : DType::f64, side, side, depth);
    problem.a.data = reinterpret_cast<Byte*>(a.data());
    problem.b.data = reinterpret_cast<Byte*>(b.data());
    problem.c.data = reinterpret_cast<Byte*>(outcome.c.data());
    Backend backend = machine().backend->matrix_unit ? *machine().backend : mock::backend();
    if (!on_unit) backend.matrix_unit = nullptr;
    Machine slow_tiles{&backend, {}};
    slow_tiles.cpu.fma_per_cycle = 0.1;
    const Plan plan = plan_of(problem, slow_tiles, {.strict = true});
    REQUIRE(plan.schedule.on_matrix_unit == on_unit);

    struct alignas(cache_line) Line {
      Byte bytes[cache_line];
    };
    std::vector<Line> scratch(plan.scratch_bytes() / cache_line + 1);
    LoneWorker worker(nullptr, 0, scratch[0].bytes);
    take_float_flags();
    const Status status = execute(problem, plan, slow_tiles, worker, worker);
    outcome.flags = take_float_flags();
    REQUIRE(status == Status::ok);
    return outcome;
  }
};

TEST_CASE_TEMPLATE("a matrix unit reports the errors of the ordinary tiles", T, float, double) {
  using Limits = std::numeric_limits<T>;
  constexpr T huge = Limits::max(), least = Limits::denorm_min(), infinity = Limits::infinity();
  const T root = std::sqrt(huge) * T(0.9), small = std::sqrt(Limits::min()) / 3;
  Trial<T> trial;
  CHECK(trial.flags_of({}, {}) == 0);
  CHECK(trial.flags_of({huge}, {1}) == 0);
  CHECK(trial.flags_of({huge}, {2}) == float_flag::overflow);
  CHECK(trial.flags_of({root, root}, {root, root}) == float_flag::overflow);  // In the sum alone.
  CHECK(trial.flags_of({infinity}, {1}) == 0);  // The zeros that fill a tile do not count.
  CHECK(trial.flags_of({infinity}, {0}) == float_flag::invalid);
  CHECK(trial.flags_of({Limits::signaling_NaN()}, {1}) == float_flag::invalid);
  CHECK(trial.flags_of({Limits::quiet_NaN()}, {1}) == 0);
  CHECK(trial.flags_of({-Limits::quiet_NaN()}, {1}) == 0);
  CHECK(trial.flags_of({least}, {2}, 0) == 0);  // It is exact.
  CHECK(trial.flags_of({small}, {small}, 0) == float_flag::underflow);
  CHECK(trial.flags_of({least, 1}, {T(0.25), 1}, 0) == float_flag::underflow);  // On the way.
}

}  // namespace
}  // namespace gemmkit
