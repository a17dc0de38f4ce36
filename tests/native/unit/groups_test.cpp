// Products on machines with several groups of cores.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "engine/engine.h"
#include "engine/prepack.h"
#include "mock_machines.h"
#include "runtime/memory.h"
#include "runtime/pool.h"

namespace gemmkit::runtime {
namespace {

// A column-major A and B, both of which are packed.
struct Product {
  Product(Index m, Index n, Index k, DType type = DType::f32)
      : parts(size_of(type) / 4), a(m * k * parts), b(k * n * parts), c(m * n * parts) {
    std::minstd_rand random;
    for (auto* operand : {&a, &b})
      for (float& x : *operand) x = 1 + float(random() % 1000) / 999;
    const Index size = size_of(type);
    problem.m = m;
    problem.n = n;
    problem.k = k;
    problem.a = {reinterpret_cast<Byte*>(a.data()), size, m * size, type};
    problem.b = {reinterpret_cast<Byte*>(b.data()), size, k * size, type};
    problem.c = {reinterpret_cast<Byte*>(c.data()), n * size, size, type};
    settings.knobs.shared_lhs_mnk = 0;
  }

  // Small caches, so that a small product has many blocks.
  Plan plan_for(int workers, Cores cores) {
    machine = {&backends[0], {4096, 32768, 32 << 20}};
    machine.cores = cores;
    forced.workers = workers;
    Plan plan;
    REQUIRE(make_plan(problem, machine, settings, plan, &forced) == Status::ok);
    return plan;
  }

  std::vector<float> result(const Plan& plan, Executor& executor) {
    std::ranges::fill(c, 0);
    if (const Index bytes = plan.scratch_bytes()) {
      scratch = workspace.reserve(bytes);
      std::memset(scratch, 0xff, plan.worker_offset(0));
    }
    REQUIRE(execute(problem, plan, machine, workspace, executor) == Status::ok);
    return c;
  }

  std::vector<float> result_of_one_worker() {
    LoneWorker alone;
    return result(plan_for(1, {}), alone);
  }

  const Index parts;
  std::vector<float> a, b, c;
  Problem problem;
  Settings settings;
  PlanOverrides forced{
      .route = Index(Route::blocked), .transposed = 0, .nc = 16, .pack_lhs = 1, .pack_rhs = 1};
  Machine machine;
  Workspace workspace;
  Byte* scratch = nullptr;
};

// Runs each task on the worker that it is dealt to, with NaN in every other group's shared area.
struct IsolatingExecutor final : Executor {
  IsolatingExecutor(const Product& product, const Plan& plan) : product(product), plan(plan) {}

  void run(int workers, Index tasks, Task task, const void* context) override {
    const Index area = plan.group_offset(1);
    const std::vector<Byte> nans(plan.worker_offset(0), 0xff);
    for (Index index = 0; index < tasks; ++index) {
      const int worker = static_cast<int>(index * workers / tasks);
      const Index own = plan.group_offset(worker * plan.schedule.groups / plan.schedule.workers);
      std::vector<Byte> kept(product.scratch, product.scratch + nans.size());
      std::memcpy(product.scratch, nans.data(), nans.size());
      std::memcpy(product.scratch + own, &kept[own], area);
      task(context, index, worker);
      std::memcpy(&kept[own], product.scratch + own, area);
      std::memcpy(product.scratch + own, nans.data(), area);
      foreign_writes += std::memcmp(product.scratch, nans.data(), nans.size()) != 0;
      std::memcpy(product.scratch, kept.data(), kept.size());
    }
  }

  const Product& product;
  const Plan& plan;
  int foreign_writes = 0;
};

void check_isolated(Product& product, const Plan& plan, const std::vector<float>& expected) {
  IsolatingExecutor isolating(product, plan);
  CHECK((product.result(plan, isolating) == expected));
  CHECK(isolating.foreign_writes == 0);
  LoneWorker alone;
  CHECK((product.result(plan, alone) == expected));
}

TEST_CASE("a group's workers write and read only their own copy of a shared block") {
  int shared_lhs = 0, shared_rhs = 0;
  for (const Index mc : {12, 48, 96})
    for (const bool packs_lhs : {false, true}) {
      CAPTURE(mc);
      CAPTURE(packs_lhs);
      Product product(96, 190, 20);
      product.forced.mc = mc;
      product.forced.pack_lhs = packs_lhs;
      const std::vector<float> expected = product.result_of_one_worker();
      Plan plan = product.plan_for(12, {.count = 12, .per_group = 3});
      if (!plan.schedule.shared_lhs && !plan.schedule.shared_rhs) continue;
      REQUIRE(plan.schedule.groups == 4);
      shared_lhs += plan.schedule.shared_lhs;
      shared_rhs += plan.schedule.shared_rhs;
      check_isolated(product, plan, expected);
    }
  CHECK(shared_lhs > 0);
  CHECK(shared_rhs > 0);
}

TEST_CASE("so do those of a scheme") {
  Product product(160, 160, 66, DType::c64);
  product.forced = {};
  product.settings.knobs.fast_math = 1;
  product.settings.knobs.direct_bytes = 0;
  const std::vector<float> expected = product.result_of_one_worker();
  Plan plan = product.plan_for(4, {});
  REQUIRE(plan.arithmetic.has_scheme());
  plan.schedule.groups = 4;
  check_isolated(product, plan, expected);
}

TEST_CASE("and those that quantise A") {
  constexpr Index n = 400, k = 64;
  Product product(13, n, k);
  product.forced = {};
  Packed packed{.depth = k, .width = n, .bits = 8, .group = k, .quantizes_lhs = true};
  lay_out(packed, {&backends[0], {}});
  const Buffer panels(packed.bytes);
  packed.data = panels.data();
  // Any bytes are codes, and any of B's values a scale.
  const Matrix codes{product.problem.b.data, n, 1, DType::i8};
  LoneWorker alone;
  pack_quantized(packed, {codes, product.problem.b, {}}, CancelPoller(alone));
  product.problem.b = {};
  product.problem.packed_b = &packed;
  const std::vector<float> expected = product.result_of_one_worker();
  Plan plan = product.plan_for(6, {});
  REQUIRE((plan.arithmetic.quantizes_lhs && plan.schedule.workers == 6));
  plan.schedule.groups = 3;
  check_isolated(product, plan, expected);
}

struct RealThreads final : Executor {
  void run(int workers, Index tasks, Task task, const void* context) override {
    Interrupt never;
    run_on_pool(workers, tasks, task, context, never);
  }
};

TEST_CASE("192 threads give one worker's bits, whatever the topology") {
  constexpr int workers = 192;
  Product wide(30, 3100, 9), tall(2400, 24, 9);
  tall.forced.pack_lhs = 0;
  const std::vector<float> expected[] = {wide.result_of_one_worker(), tall.result_of_one_worker()};
  RealThreads threads;
  int most_groups = 0;
  assume_cpus(workers);
  for (const mock::Chip& chip : mock::chips()) {
    CAPTURE(doctest::String(chip.name));
    std::vector<LogicalCpu> cpus = chip.cpus();
    for (LogicalCpu& cpu : cpus) cpu.id += mock::beyond_any_mask;
    const Topology topology(cpus);
    assume_topology(&topology);
    for (Product* product : {&wide, &tall}) {
      const Plan plan = product->plan_for(workers, topology.cores_within(workers));
      most_groups = max(most_groups, plan.schedule.groups);
      CHECK((product->result(plan, threads) == expected[product == &tall]));
    }
    CHECK(pool_thread_count() == workers - 1);
    assume_topology(nullptr);
  }
  assume_cpus(0);
  CHECK(most_groups >= 12);
}

}  // namespace
}  // namespace gemmkit::runtime
