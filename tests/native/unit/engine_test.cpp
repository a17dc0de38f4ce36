#include "engine/engine.h"

#include <doctest/doctest.h>

#include <cmath>
#include <vector>

#include "kernel/real_family.h"
#include "simd/scalar.h"

namespace gemmkit {
namespace {

// A family that the library knows nothing of: it sums |a - b| where a product sums a * b.
struct DistanceFamily : RealFamily<Simd<scalar::Isa, float>> {
  static Vector multiply_add(Vector a, Vector b, Vector sum) {
    return sum + (a < b ? b - a : a - b);
  }
};

struct Host final : Executor, Scratch {
  void run(int workers, Index tasks, Task task, const void* context) override {
    for (Index index = 0; index < tasks; ++index) task(context, index, int(index % workers));
  }
  Byte* reserve(Index bytes) override {
    lines.resize(ceil_div(bytes, cache_line));
    return lines[0].bytes;
  }
  struct alignas(cache_line) Line {
    Byte bytes[cache_line];
  };
  std::vector<Line> lines;
};

Matrix row_major(std::vector<float>& values, Index cols) {
  return {reinterpret_cast<Byte*>(values.data()), cols * 4, 4, DType::f32};
}

TEST_CASE("a family defined outside the library runs on every route of the unchanged driver") {
  KernelTable table = *backends[0].kernels;
  const FamilyKernels& usual = *table.families[int(Family::f32)];
  FamilyKernels distance = make_family<DistanceFamily>(1);
  distance.accumulator = distance.lhs = distance.rhs = DType::f32;
  distance.pack_lhs = usual.pack_lhs, distance.pack_rhs = usual.pack_rhs;
  distance.finish = usual.finish;
  table.families[int(Family::f32)] = &distance;
  const Backend backend{"distance", 0, &table};
  const Machine machine{&backend, {}};

  constexpr Index m = 13, k = 70, n = 21;
  std::vector<float> a(m * k), b(k * n), expected(m * n);
  for (Index i = 0; i < m * k; ++i) a[i] = float(i * 7 % 19);
  for (Index i = 0; i < k * n; ++i) b[i] = float(i * 5 % 23);
  for (Index i = 0; i < m * n; ++i)
    for (Index p = 0; p < k; ++p) expected[i] += std::abs(a[i / n * k + p] - b[p * n + i % n]);

  for (Index route = Index(Route::direct); route <= Index(Route::blocked); ++route) {
    CAPTURE(route);
    std::vector<float> c(m * n, NAN);
    Problem problem;
    problem.m = m, problem.n = n, problem.k = k;
    problem.a = row_major(a, k), problem.b = row_major(b, n), problem.c = row_major(c, n);
    const PlanOverrides forced{.route = route, .kc = 32, .workers = 3};
    Plan plan;
    Host host;
    REQUIRE(make_plan(problem, machine, {}, plan, &forced) == Status::ok);
    REQUIRE(execute(problem, plan, machine, host, host) == Status::ok);
    CHECK(plan.route == Route(route));
    CHECK(c == expected);
  }
}

TEST_CASE("blocks are positive and bounded whatever size the caches claim") {
  constexpr Index size = 100'000;
  Problem problem;
  problem.m = problem.n = problem.k = size;
  problem.a = problem.c = {nullptr, 4 * size, 4, DType::f32};
  problem.b = {nullptr, 4 * size + 64, 4, DType::f32};
  for (Index bytes : {Index{0}, Index{1}, Index{1} << 40}) {
    for (int backend = 0; backend < backend_count; ++backend) {
      Plan plan;
      REQUIRE(make_plan(problem, {&backends[backend], {bytes, bytes, bytes}}, {}, plan) ==
              Status::ok);
      CHECK(min(plan.arithmetic.kc, min(plan.schedule.mc, plan.schedule.nc)) > 0);
      CHECK(plan.scratch_bytes() < 32 << 20);
    }
  }
}

}  // namespace
}  // namespace gemmkit
