// Plans under other numbers than this CPU's profile has, for bench/record.py and bench/fit.py.
#include "bindings/common/dicts.h"

#include <type_traits>

#include "plan/cpu_profile.h"
#include "plan/planner.h"
#include "predict/hardware.h"
#include "runtime/machine.h"
#include "tuning/shape.h"

namespace gemmkit::bindings {
namespace {

py::dict cpu_numbers(const std::string& name) {
  const CpuProfile* profile = profile_named(name.c_str());
  if (!profile) throw py::value_error("There is no CPU profile named " + name + ".");
  py::dict numbers;
  for (const CpuNumber& number : all_cpu_numbers) numbers[number.name] = profile->*number.value;
  return numbers;
}

CpuProfile profile_of(const py::dict& numbers) {
  CpuProfile profile{"trial"};
  for (const auto& [key, value] : numbers) {
    const std::string name = py::str(key);
    for (const CpuNumber& number : all_cpu_numbers)
      if (name == number.name) profile.*number.value = value.cast<double>();
  }
  return profile;
}

// FNV-1a. Fields that are zero are left out, so that a new one spoils no recording.
uint32_t digest_of(const Plan& plan) {
  uint32_t digest = 2166136261u;
  const auto add = [&](uint32_t word) { digest = (digest ^ word) * 16777619u; };
  const Schedule& s = plan.schedule;
  add(s.is_brief | s.shared_rhs << 1 | s.aligns_rhs << 2 | s.across << 3 | !!s.split_k_slots << 4);
  const auto add_text = [&](const char* text) {
    while (*text) add(*text++);
  };
  describe(plan, [&](std::string_view name, auto value) {
    if (!value || name == "scratch_bytes") return;
    add_text(name.data());
    if constexpr (std::is_pointer_v<decltype(value)>)
      add_text(value);
    else
      add(static_cast<uint32_t>(value));
  });
  return digest;
}

Plan plan_of(const Problem& problem, const Machine& machine, int threads) {
  Job job(problem, machine, false);
  Plan plan;
  if (!job.kernels || !plan_job(job, machine, {.threads = threads}, {}, plan))
    throw py::value_error("There is no plan for this product.");
  return plan;
}

// The digest of each shape's plan on a described machine, which need not be this one.
py::list replay(const py::list& records, const std::string& isa, Index l1d, Index l2, Index l3,
                int cpus, const py::dict& numbers) {
  const CpuProfile profile = profile_of(numbers);
  const Machine machine{predict::find_backend(isa.c_str()), {l1d, l2, l3, cpus}, &profile};
  if (!machine.backend) throw py::value_error("There is no ISA named " + isa + ".");
  py::list digests;
  for (const py::handle record : records) {
    const tuning::Shape shape = tuning::read_shape(record.cast<std::string>());
    const ProblemKey key = tuning::key_of(shape, machine);
    digests.append(digest_of(plan_of(key.problem(), machine, max<int>(shape.threads, 1))));
  }
  return digests;
}

// Plans a kept product again.
void replan(py::handle plan, const py::dict& numbers) {
  KeptPlan& kept = kept_plan_of(plan);
  const CpuProfile profile = profile_of(numbers);
  const Machine machine{runtime::machine().backend, runtime::machine().caches, &profile};
  kept.plan = plan_of(kept.key.problem(), machine, kept.threads);
}

}  // namespace

void add_replay(py::module_& module) {
  module.def("cpu_numbers", cpu_numbers);
  module.def("replay", replay);
  module.def("replan", replan);
  module.def("plan_digest", [](py::handle plan) { return digest_of(kept_plan_of(plan).plan); });
}

}  // namespace gemmkit::bindings
