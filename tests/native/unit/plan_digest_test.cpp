// What holds for every Plan of a large corpus, on machines that this one is not. A digest pins
// them: a refactoring changes none, and every compiler and system has to make the same choices.
#include <doctest/doctest.h>

#include <cfenv>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>

#include "plan/planner.h"
#include "plan_corpus.h"
#include "predict/hardware.h"

namespace gemmkit {
namespace {

constexpr uint64_t corpus_size = 10'000;

struct PinnedMachine {
  const char *name, *digest;
};
constexpr PinnedMachine pinned_machines[] = {
    {"core-i9-12900k", "5a5a513e8da7ac8a"},
    {"epyc-7763", "ce9c5413b0c9c2f5"},
    {"epyc-9654", "b779041cf7ce6213"},
    {"graviton2", "3237fd996b317b20"},
    {"m4", "f3298a3ce055f29f"},
    {"xeon-8380", "6320e63e87dd36d9"},
};

// With an outline, which is the same in every build, whatever kernels that has.
Machine machine_named(const char* name) {
  using namespace predict;
  const KnownMachine& known = *find_named(known_machines, known_machine_count, Token(name));
  Machine machine = machine_of(known);
  machine.backend = find_named(outlines, outline_count, Token(known.isa));
  return machine;
}

bool plan_case(const CorpusCase& one, const Machine& machine, Plan& plan) {
  return make_plan(one.problem, machine, one.settings, plan, &one.overrides) == Status::ok;
}

// One line, for diff.
std::string text_of_case(uint64_t seed, const Machine& machine) {
  const CorpusCase one(seed, machine);
  Plan plan;
  char words[1024] = "refused";
  if (plan_case(one, machine, plan)) describe(plan, WordWriter(words, sizeof words));
  return "seed=" + std::to_string(seed) + " " + words + "\n";
}

TEST_CASE("the plans of known machines are pinned") {
  for (const auto& [name, pinned] : pinned_machines) {
    const Machine machine = machine_named(name);
    const char* const folder = std::getenv("PLANS_FOLDER");
    std::ofstream file;
    if (folder) file.open(folder + ("/" + std::string(name)));
    uint64_t digest = 0;
    for (uint64_t seed = 0; seed < corpus_size; ++seed) {
      const std::string text = text_of_case(seed, machine);
      if (folder) file << text;
      for (const char* at = text.c_str(); *at; ++at)
        digest = (digest ^ uint8_t(*at)) * 0x100000001b3;
    }
    std::ostringstream found;
    found << std::hex << digest;
    CHECK_MESSAGE(found.str() == std::string(pinned), "The plans of ", std::string(name),
                  " have changed. To see which, run this test with PLANS_FOLDER set to an empty "
                  "folder, before the change and after it, and compare the two with `git diff "
                  "--no-index --word-diff`. If the change is meant, write ",
                  found.str(), " in its row of pinned_machines.");
  }
}

// install() would report such a flag as a fault of the user's product.
TEST_CASE("planning raises no floating-point exception, and every estimate is a time") {
  for (const PinnedMachine& pinned : pinned_machines) {
    const Machine machine = machine_named(pinned.name);
    for (uint64_t seed = 0; seed < corpus_size; seed += 3) {
      CAPTURE(seed);
      const CorpusCase one(seed, machine);
      Plan plan;
      std::feclearexcept(FE_ALL_EXCEPT);
      const bool is_planned = plan_case(one, machine, plan);
      REQUIRE(!std::fetestexcept(FE_ALL_EXCEPT & ~FE_INEXACT));
      if (!is_planned) continue;
      REQUIRE((std::isfinite(plan.seconds) && plan.seconds > 0));
      Job job(one.problem, machine, one.settings.strict);
      adopt(job, plan);
      // A scheme changes the groups after its Plan has been priced.
      if (!plan.arithmetic.has_scheme())
        REQUIRE(estimate_seconds(job, plan, CostModel(machine)) == plan.seconds);
    }
  }
}

TEST_CASE("the arithmetic depends on neither the threads nor the cores") {
  for (const PinnedMachine& pinned : pinned_machines) {
    const Machine machine = machine_named(pinned.name);
    Machine lone = machine;
    lone.cores = {.count = 1};
    lone.caches.cpus = 1;
    for (uint64_t seed = 0; seed < corpus_size; seed += 3) {
      CAPTURE(seed);
      CorpusCase one(seed, machine);
      Plan shared, alone;
      if (!plan_case(one, machine, shared)) continue;
      one.settings.threads = 1;
      REQUIRE(plan_case(one, lone, alone));
      const Arithmetic &a = shared.arithmetic, &b = alone.arithmetic;
      REQUIRE((a.family == b.family && a.form == b.form && a.kc == b.kc &&
               a.strassen_levels == b.strassen_levels && a.three_products == b.three_products));
    }
  }
}

// Otherwise it is dead weight, and a fit could not learn it.
TEST_CASE("every constant of the cost model moves some estimate") {
  const auto moves_an_estimate = [](double Constants::* constant) {
    Constants changed;
    changed.*constant *= 3;
    for (uint64_t seed = 0; seed < corpus_size; ++seed)
      for (const PinnedMachine& pinned : pinned_machines) {
        const Machine machine = machine_named(pinned.name);
        const CorpusCase one(seed, machine);
        Plan usual, other;
        Job job(one.problem, machine, one.settings.strict);
        if (plan_case(one, machine, usual) &&
            plan_job(job, machine, one.settings, one.overrides, other, changed) &&
            usual.seconds != other.seconds)
          return true;
      }
    return false;
  };
#define CONSTANT(name, value) CHECK_MESSAGE(moves_an_estimate(&Constants::name), #name);
#include "plan/constants.h"
#undef CONSTANT
}

}  // namespace
}  // namespace gemmkit
