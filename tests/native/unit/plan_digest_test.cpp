// Pins the Plans of each described CPU. A refactoring changes no digest, and a tuning commit only
// those of the CPUs that it was timed on.
#include <doctest/doctest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>

#include "plan/cpu_profile.h"
#include "plan_corpus.h"
#include "predict/hardware.h"

namespace gemmkit {
namespace {

constexpr uint64_t corpus_size = 20'000;

struct DescribedCpu {
  const char *name, *isa;
  Index l1d_kib, l2_kib, l3_kib;
  int cpus;
  CpuModel model;
  const char *profile, *digest;
};

using enum Vendor;
// clang-format off
constexpr DescribedCpu described_cpus[] = {
    {"zen2",            "avx2",       32,  512,  16384, 16, {amd, 0x17, 0x31}, "zen2",       "140c9a10edf2887f"},
    {"zen3",            "avx2",       32,  512,  32768,  2, {amd, 0x19, 0x01}, "zen3",       "7d70c09f61d67a12"},
    {"zen4",            "avx512bf16", 32, 1024,  32768, 96, {amd, 0x19, 0x11}, "zen4",       "97b4095dcd4d9439"},
    {"zen5",            "avx512bf16", 48, 1024,  32768,  8, {amd, 0x1a, 0x02}, "zen5",       "375af576d910fdb9"},
    {"zen5-avx2",       "avx2",       48, 1024,  32768,  8, {amd, 0x1a, 0x02}, "amd-avx2",   "e3384bc25a5125e5"},
    {"skylake",         "avx512",     32, 1024,  33792, 24, {intel, 6, 0x55},  "intel",      "253dafd1e5dfc577"},
    {"icelake",         "avx512vnni", 48, 1280,  55296,  2, {intel, 6, 0x6a},  "icelake",    "75a848f9e47ea51d"},
    {"icelake-avx2",    "avx2",       48, 1280,  55296, 32, {intel, 6, 0x6a},  "icelake",    "7a2bb8f975a5a994"},
    {"alderlake",       "avxvnni",    48, 1280,  25600, 20, {intel, 6, 0x97},  "intel",      "c0ebd143143ccdc0"},
    {"sapphirerapids",  "avx512bf16", 48, 2048, 107520, 56, {intel, 6, 0x8f},  "intel",      "74551feae67fe454"},
    {"neoverse-n1",     "neondot",    64, 1024,  32768, 64, {arm, 0, 0xd0c},   "neoverse",   "381b6290ab6df46b"},
    {"apple-m1",        "neondot",   128, 3072,      0,  8, {apple},           "apple",      "63aabc990c8533c2"},
    {"unknown",         "neon",        0,    0,      0,  0, {other},           "generic",    "d61ba7ec2d183da2"},
};
// clang-format on

// The outlines are the same in every build, whatever kernels it has.
Machine machine_of(const DescribedCpu& cpu) {
  const Backend* backend = predict::outlines;
  while (std::string(backend->name) != cpu.isa) ++backend;
  return {backend,
          {cpu.l1d_kib << 10, cpu.l2_kib << 10, cpu.l3_kib << 10, cpu.cpus},
          profile_for(cpu.model, *backend)};
}

// Calls visit(name, value) for the status and for every field of the Plan, shown or not.
template <class Visit>
void plan_case(const CorpusCase& one, const Machine& machine, Visit visit) {
  Plan plan;
  const bool is_planned =
      make_plan(one.problem, machine, one.settings, plan, &one.overrides) == Status::ok;
  visit("is_planned", is_planned);
  if (!is_planned) return;
#define FIELD(name) visit(#name, static_cast<Index>(part.name))
  {
    const Plan& part = plan;
    FIELD(route), FIELD(m), FIELD(n), FIELD(k), FIELD(stack), FIELD(tasks), FIELD(skips_driver);
  }
  {
    const Arithmetic& part = plan.arithmetic;
    FIELD(family), FIELD(form), FIELD(strict), FIELD(as_real), FIELD(kc);
    FIELD(strassen_levels), FIELD(three_products);
  }
  {
    const Schedule& part = plan.schedule;
    FIELD(transposed), FIELD(symmetric), FIELD(pack_lhs), FIELD(pack_rhs), FIELD(shared_lhs);
    FIELD(transposes_rhs), FIELD(streams_rhs), FIELD(sweep_down), FIELD(fixed_size);
    FIELD(aligns_rhs), FIELD(prefetch_lhs), FIELD(prefetch_c), FIELD(rhs_lookahead);
    FIELD(tile_rows), FIELD(tile_cols), FIELD(mc), FIELD(nc), FIELD(depth_step), FIELD(workers);
    FIELD(row_tasks), FIELD(col_tasks), FIELD(task_cols), FIELD(task_products), FIELD(alternates);
    FIELD(across), FIELD(is_brief), FIELD(shared_rhs), FIELD(may_be_cached), FIELD(split_k_slots);
  }
  const ScratchLayout& part = plan.scratch;
  FIELD(lhs), FIELD(staging), FIELD(partial_sums), FIELD(zero_point_row_sums);
  FIELD(zero_point_col_sums), FIELD(lhs_row), FIELD(rhs_panel), FIELD(staging_row);
  FIELD(stream_row), FIELD(worker_bytes), FIELD(shared_bytes);
#undef FIELD
}

uint64_t mixed(uint64_t digest, uint64_t value) {
  return conformance::Random(digest ^ value).bits();
}

uint64_t digest_of_case(uint64_t seed, const Machine& machine) {
  uint64_t digest = 0;
  plan_case({seed, machine}, machine,
            [&](const char*, Index value) { digest = mixed(digest, value); });
  return digest;
}

// One line for each case, for diff.
void write_plans(const std::string& path, const Machine& machine) {
  std::ofstream file(path);
  for (uint64_t seed = 0; seed < corpus_size; ++seed) {
    const CorpusCase one(seed, machine);
    const Problem& p = one.problem;
    file << "seed=" << seed << ' ' << p.m << 'x' << p.n << 'x' << p.k;
    for (const Matrix& matrix : {p.a, p.b, p.c})
      file << " (" << int(matrix.type) << ',' << matrix.row_stride << ',' << matrix.col_stride
           << ')';
    file << " threads=" << one.settings.threads << ':';
    plan_case(one, machine, [&](const char* name, Index value) {
      if (value) file << ' ' << name << '=' << value;
    });
    file << '\n';
  }
  CHECK_MESSAGE(file.flush().good(), "cannot write ", path);
}

TEST_CASE("the plans of each described CPU are pinned") {
  for (const DescribedCpu& cpu : described_cpus) {
    const Machine machine = machine_of(cpu);
    const std::string name = cpu.name;
    CHECK_MESSAGE(std::string(machine.profile->name) == cpu.profile, name);
    if (const char* folder = std::getenv("PLANS_FOLDER"))
      write_plans(folder + ("/" + name), machine);
    uint64_t digest = 0;
    for (uint64_t seed = 0; seed < corpus_size; ++seed)
      digest = mixed(digest, digest_of_case(seed, machine));
    std::ostringstream found;
    found << std::hex << digest;
    CHECK_MESSAGE(found.str() == std::string(cpu.digest), "The plans of ", name,
                  " have changed. To see which, run this test with PLANS_FOLDER set to an empty "
                  "folder, before the change and after it, and compare the two with `git diff "
                  "--no-index --word-diff`. If the change is meant for this CPU, write ",
                  found.str(), " in its row of described_cpus.");
  }
}

// Otherwise the digests would miss a change to it, and a fit could not learn it.
TEST_CASE("every number of a profile moves some plan of the corpus") {
  for (const CpuNumber& number : all_cpu_numbers) {
    const auto moves_a_plan = [&] {
      for (uint64_t seed = 0; seed < corpus_size; ++seed)
        for (const int row : {1, 2, 3, 6}) {  // Those that were fitted.
          const Machine machine = machine_of(described_cpus[row]);
          CpuProfile changed = *machine.profile;
          double& value = changed.*number.value;
          value = value == 0 || value == changed.unlimited ? 2 : seed % 2 ? 2 * value : value / 2;
          if (digest_of_case(seed, {machine.backend, machine.caches, &changed}) !=
              digest_of_case(seed, machine))
            return true;
        }
      return false;
    };
    CHECK_MESSAGE(moves_a_plan(), std::string(number.name));
  }
}

}  // namespace
}  // namespace gemmkit
