// The structured fuzzer. A seed gives a product (see Case) and the conditions that it runs under:
// caches, knobs, forced choices, workers and a shortage of scratch. Whatever they are, the engine
// must give the reference's result, with the same bits on other workers, or refuse with C
// untouched. A triangle of C must have the bits that the whole product has there.
#include "core/kernel_table.h"
#include "engine/engine.h"
#include "trial.h"

namespace gemmkit::conformance {
namespace {

constexpr int route_count = sizeof route_names / sizeof *route_names;
constexpr int max_products = 200;

// Most are small, since the reference takes its time, and no operand outgrows its region.
Shape random_shape(Random& random, const Types& types) {
  constexpr Index longest = 20'000, largest_operand = 100'000;
  const Index max_work = random.one_in(40) ? 2'000'000 : random.one_in(4) ? 150'000 : 20'000;
  for (;;) {
    const auto side = [&] {
      if (random.one_in(80)) return Index{0};
      if (random.one_in(4)) return (Index{1} << random.between(1, 10)) + random.between(-1, 1);
      return random.of_any_size(random.one_in(3) ? longest : 255);
    };
    Shape shape{side(), side(), side()};  // Braces evaluate in order.
    auto& [m, n, k, symmetric, c_part] = shape;
    if (random.one_in(12)) {
      n = k = random.between(2, largest_fixed_size);
      if (random.one_in(2)) m = k;
      if (random.one_in(4)) n = 1;
    } else if (random.one_in(10)) {
      n = m;
      symmetric = types.a == types.c && types.b == types.c && !is_integral(types.c) &&
                  !types.quantized_bits;
    } else if (random.one_in(6)) {
      n = m;
    }
    if (m == n && random.one_in(2)) c_part = random.pick({Triangle::upper, Triangle::lower});
    const Index work = max<Index>(m, 1) * max<Index>(n, 1) * (k + 8);
    // A symmetric product takes its own path only from 64 x 64 x 64 on.
    if (work <= (symmetric ? 4 * max_work + 300'000 : max_work) &&
        max(m * n, max(m, n) * k) <= largest_operand)
      return shape;
  }
}

Index random_value(Random& random, Index lowest, Index highest) {
  if (random.one_in(3)) return random.one_in(2) ? lowest : highest;
  const Index reach = random.one_in(2) ? highest - lowest : min<Index>(highest - lowest, 255);
  return lowest + random.of_any_size(max<Index>(reach, 1)) * (reach > 0);
}

Settings random_settings(Random& random) {
  Settings settings;
  settings.strict = random.one_in(4);
  settings.threads = static_cast<int>(random.one_in(30) ? random_value(random, 1, max_threads)
                                                        : random.between(1, 8));
  Knobs& knobs = settings.knobs;
  if (random.one_in(2)) {  // So that small products take the paths of large ones.
    knobs.parallel_threshold = knobs.gemv_parallel_bytes = knobs.shared_lhs_mnk = 0;
    knobs.par_mnk_per_worker = 1;
    if (random.one_in(2)) knobs.direct_bytes = 0;
  }
  const Index odds = random.pick({1, 3, 10, 1000});
  for (const Knob& knob : knob_table)
    if (random.one_in(odds)) knobs.*knob.value = random_value(random, knob.lowest, knob.highest);
  return settings;
}

Machine random_machine(const Backend& backend, Random& random) {
  const auto any = [&] { return random_value(random, 0, largest_index); };
  const Caches caches =
      random.one_in(2) ? Caches{32768, 1 << 20, 32 << 20} : Caches{any(), any(), any()};
  const Cores cores{.count = 8, .per_group = static_cast<int>(random.between(0, 3))};
  return {&backend, caches, cpu_of({random.pick({Vendor::amd, Vendor::intel})}), cores};
}

// Most fields are flags or sizes, so this serves one that is added later too.
PlanOverrides random_choices(Random& random) {
  PlanOverrides forced;
  const Index odds = random.pick({2, 4, 12});
  for (const OverrideField& field : override_fields) {
    if (!random.one_in(odds)) continue;
    Index& value = forced.*field.value;
    value = random.one_in(2) ? random.between(0, 1) : random.of_any_size(255);
    if (random.one_in(10)) value = random_value(random, 0, largest_index);
    if (random.one_in(30)) value = ~value;
  }
  if (random.one_in(4)) forced.tile_cols = random.between(1, 4) << random.between(0, 4);
  if (!random.one_in(8)) forced.route = random.between(1, route_count - 1);
  return forced;
}

class Trial {
 public:
  Trial(Case& one, const Backend& backend, const Platform& platform, Random& random)
      : one_(one),
        platform_(platform),
        random_(random),
        machine_(random_machine(backend, random)),
        settings_(random_settings(random)) {}

  const char* find_fault() {
    if (!one_.prepare(machine_, problem_)) return "cannot be packed";
    choose_entry();
    const uint64_t inputs = checksum_of_inputs();
    const Index scratch = random_.one_in(10) ? random_.of_any_size(region_bytes) : region_bytes;
    const Status status = run(scratch);
    if (checksum_of_inputs() != inputs) return "wrote to an input";
    const Block c = one_.block(for_c);
    if (status != Status::ok) {
      refused = true;
      if (status != Status::out_of_memory) return "did not run";
      return __builtin_memcmp(c.data, one_.old_c(), c.bytes) ? "wrote C and then failed" : nullptr;
    }
    const uint64_t bits = checksum(c);
    if (const char* fault = find_fault_in_c(one_, settings_.strict)) return fault;

    settings_.threads = settings_.threads == 1 ? 3 : 1;
    forced_.workers = PlanOverrides::unset;
    const bool widens = problem_.c_part != Triangle::all && random_.one_in(2);
    if (widens) problem_.c_part = Triangle::all;
    if (run(region_bytes) != Status::ok) return nullptr;
    if (widens) {
      // Whole products of a stack may be folded or run across the lanes, and then take another
      // form.
      if (problem_.stack_rank > 0 && !settings_.strict) return nullptr;
      restore_other_triangle(one_);
      return checksum(c) == bits ? nullptr : "has other bits than the whole product";
    }
    return checksum(c) == bits ? nullptr : "has other bits on other workers";
  }

  Plan plan;
  bool refused = false;

 private:
  enum class Entry { multiply, forced, each };

  void choose_entry() {
    if (one_.packing() == Packing::none && one_.products() > 1 && random_.one_in(4))
      entry_ = Entry::each;
    for (Index tries = random_.one_in(3) ? 0 : 8; tries && entry_ == Entry::multiply; --tries) {
      forced_ = random_choices(random_);
      if (make_plan(problem_, machine_, settings_, plan, &forced_) == Status::ok)
        entry_ = Entry::forced;
    }
  }

  Status run(Index scratch_limit) {
    GuardedScratch scratch(platform_, scratch_limit, random_.one_in(8));
    AwkwardExecutor awkward;
    // Real threads are slow to start by the hundred, and to wake on a busy machine.
    const bool is_real = platform_.threads && settings_.threads <= 8 &&
                         (entry_ != Entry::forced || forced_.workers <= 8) && random_.one_in(4);
    Executor& executor = is_real ? *platform_.threads : awkward;
    const Status status = make_plan(problem_, machine_, settings_, plan,
                                    entry_ == Entry::forced ? &forced_ : nullptr);
    if (status != Status::ok) return status;
    if (entry_ == Entry::forced && machine_.backend->matrix_unit && random_.one_in(2))
      move_to_matrix_unit(problem_, machine_, random_, plan);
    if (entry_ == Entry::multiply)
      return multiply(problem_, machine_, settings_, scratch, executor);
    if (entry_ == Entry::forced) {
      // One group's area has room for any part of the product, so any count must work.
      if (plan.schedule.groups == 1) plan.schedule.groups = static_cast<int>(random_.between(1, 6));
      return execute(problem_, plan, machine_, scratch, executor);
    }

    static Problem problems[max_products];
    static Epilogue epilogues[max_products];
    for (Index i = 0; i < one_.products(); ++i) {
      problems[i] = one_.product(i, epilogues[i]);
      problems[i].stack_rank = 0;
      problems[i].c_part = problem_.c_part;
    }
    static Plan plans[max_products];
    const Batch batch(problems, one_.products(), settings_);
    for (Index i = 0; i < one_.products(); ++i) {
      Settings own = settings_;
      own.threads = batch.threads_for(i);
      make_plan(problems[i], machine_, own, plans[i]);
    }
    return batch.execute(plans, machine_, scratch, executor);
  }

  static uint64_t checksum(Block block) {
    uint64_t sum = 0;
    for (Index i = 0, size; i < block.bytes; i += size) {
      size = block.bytes - i >= 8 ? 8 : 1;
      sum = (sum << 7 | sum >> 57) + read_bits(block.data + i, size);
    }
    return sum;
  }

  uint64_t checksum_of_inputs() const {
    uint64_t sum = 0;
    for (int region = 0; region < region_count; ++region)
      if (region != for_c) sum += checksum(one_.block(Region(region)));
    return sum;
  }

  Case& one_;
  const Platform& platform_;
  Random& random_;
  const Machine machine_;
  Settings settings_;
  Problem problem_;
  PlanOverrides forced_;
  Entry entry_ = Entry::multiply;
};

}  // namespace

Verdict fuzz(const Backend& backend, const Platform& platform, uint64_t seed) {
  Random random(Random(seed).bits());
  const Types& types = all_types[random.between(0, type_count - 1)];
  const Shape shape = random_shape(random, types);
  Case one(types, shape, random.one_in(shape.symmetric ? 2 : 6), random, platform);
  Trial trial(one, backend, platform, random);
  const char* fault = trial.find_fault();
  if (!fault) return trial.refused ? Verdict::refused : Verdict::right;
  Printer(platform).failure(backend, seed, fault, one, trial.plan);
  return Verdict::wrong;
}

}  // namespace gemmkit::conformance
