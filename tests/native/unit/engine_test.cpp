#include "engine/engine.h"

#include <doctest/doctest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <span>
#include <vector>

#include "kernel/real_family.h"
#include "runtime/machine.h"
#include "simd/scalar.h"

namespace gemmkit {
namespace {

// A family that the library knows nothing of: it sums |a - b| where a product sums a * b.
struct DistanceFamily : RealFamily<Simd<scalar::StrictIsa, float>> {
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
  FamilyKernels distance = plain_outline(DistanceFamily::S::Isa::geometry, DType::f32);
  distance.tiles = tiles_of<DistanceFamily>();
  distance.pack_lhs = usual.pack_lhs;
  distance.pack_rhs = usual.pack_rhs;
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
    problem.m = m;
    problem.n = n;
    problem.k = k;
    problem.a = row_major(a, k);
    problem.b = row_major(b, n);
    problem.c = row_major(c, n);
    const PlanOverrides forced{.route = route, .kc = 32, .workers = 3};
    Plan plan;
    Host host;
    REQUIRE(make_plan(problem, machine, {}, plan, &forced) == Status::ok);
    REQUIRE(execute(problem, plan, machine, host, host) == Status::ok);
    CHECK(plan.route == Route(route));
    CHECK(c == expected);
  }
}

TEST_CASE("the other triangle of C may be unreadable, on every backend and route") {
  constexpr Index n = 63, k = 300;  // The gemv route takes no larger C.
  const Index page = sysconf(_SC_PAGESIZE), bytes = (2 * n + 1) * page;
  auto* pages = static_cast<Byte*>(mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0));
  REQUIRE(pages != MAP_FAILED);
  for (Index row = 0; row < n; ++row)
    REQUIRE(mprotect(pages + (2 * row + 1) * page, page, PROT_READ | PROT_WRITE) == 0);
  std::vector<float> ones(n * k, 1);

  for (const Backend& backend : std::span(backends, backend_count)) {
    if (backend.needs & ~runtime::cpu_features()) continue;
    for (Index variant = 0; variant < 4; ++variant) {
      for (Index route = Index(Route::scale); route <= Index(Route::blocked); ++route) {
        CAPTURE(doctest::String(backend.name));
        CAPTURE(variant);
        CAPTURE(route);
        // Each row has a page, and its element of the diagonal is the first or the last there.
        const bool is_upper = variant % 2, has_sum = route != Index(Route::scale);
        const Matrix c{pages + (is_upper ? page : 2 * page - 4), 2 * page - 4, 4, DType::f32};
        const auto for_each_element = [&](auto visit) {
          for (Index i = 0; i < n; ++i)
            for (Index j = is_upper ? i : 0; j < (is_upper ? n : i + 1); ++j)
              visit(*reinterpret_cast<float*>(c.at(i, j)));
        };
        for_each_element([](float& x) { x = 1; });
        Problem problem;
        problem.m = problem.n = n;
        problem.k = route == Index(Route::small_k) ? 8 : k;
        problem.a = row_major(ones, k);
        problem.b = row_major(ones, n);
        problem.c = c;
        problem.alpha = {has_sum ? 2.0 : 0.0};
        problem.beta = {3};
        problem.c_part = is_upper ? Triangle::upper : Triangle::lower;
        const PlanOverrides forced{
            .route = route, .kc = 128, .transposed = variant / 2, .workers = 3};
        const Machine machine{&backend, {}};
        Plan plan;
        Host host;
        REQUIRE(make_plan(problem, machine, {}, plan, &forced) == Status::ok);
        REQUIRE(execute(problem, plan, machine, host, host) == Status::ok);
        CHECK(plan.route == Route(route));
        Index wrong = 0;
        for_each_element(
            [&](float x) { wrong += x != problem.alpha.real * double(problem.k) + 3; });
        CHECK(wrong == 0);
      }
    }
  }
  munmap(pages, bytes);
}

Index multiply_adds;

template <int... Rows>
void count_in_place_of_tiles(TileSet& set, Sequence<Rows...>) {
  for (auto& tiles : set.tiles)
    ((tiles[Rows] =
          [](const TileRun& run, const Output&) {
            multiply_adds += run.count * Rows * run.cols * run.steps;
          }),
     ...);
}

TEST_CASE("a triangle of a large C takes about half the multiply-adds") {
  KernelTable table = *backends[0].kernels;
  FamilyKernels counting = *table.families[int(Family::f32)];
  count_in_place_of_tiles(counting.tiles, UpTo<max_tile_rows + 1>{});
  table.families[int(Family::f32)] = &counting;
  const Backend backend{"counting", 0, &table};
  const Machine machine{&backend, {}};

  constexpr Index n = 500, k = 40;
  std::vector<float> a(n * k), c(n * n);
  Problem problem;
  problem.m = problem.n = n;
  problem.k = k;
  problem.a = row_major(a, k);
  problem.b = row_major(a, n);
  problem.c = row_major(c, n);
  for (Triangle part : {Triangle::upper, Triangle::lower}) {
    for (Index variant = 0; variant < 4; ++variant) {
      CAPTURE(variant);
      problem.c_part = part;
      const PlanOverrides forced{.sweep_down = variant % 2, .workers = variant < 2 ? 1 : 5};
      Plan plan;
      Host host;
      multiply_adds = 0;
      REQUIRE(make_plan(problem, machine, {}, plan, &forced) == Status::ok);
      REQUIRE(execute(problem, plan, machine, host, host) == Status::ok);
      CHECK(multiply_adds >= n * (n + 1) / 2 * k);
      CHECK(multiply_adds <= n * n * k * 53 / 100);
    }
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
