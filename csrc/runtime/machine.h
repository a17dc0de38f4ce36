// The machine that this process runs on, examined once.
#pragma once

#include <span>
#include <string>

#include "predict/hardware.h"
#include "runtime/cpu.h"
#include "runtime/topology.h"

namespace gemmkit::runtime {

struct BackendChoice {
  const Backend* backend = nullptr;  // Null exactly when there is an error.
  std::string error;
};

// The backend named `required`, in any letter case; if that is null or empty, the last supported
// one that needs no `slow` feature.
BackendChoice choose_backend(std::span<const Backend> candidates, CpuFeatures features,
                             const char* required, CpuFeatures slow = 0);

// Its backend is null if GEMMKIT_REQUIRE_ISA cannot be met. No product may then be started, and
// `machine_error` says why; otherwise that is null.
const Machine& machine();
const char* machine_error();

CpuFeatures cpu_features();

int usable_cpus();  // Those that the process may run on now, within its cgroup's quota.
// The same, but threads of one core count once: they share its multipliers and its caches.
int usable_cores();

// Of the CPUs that the process may run on now, whatever its quota.
Topology current_topology();
// The groups behind `machine().cores`: as they were at the start, and within the quota.
const std::vector<CoreGroup>& core_groups();

// What a tuning table calls this processor: printable words with single spaces. A virtual
// machine's brand may be as vague as "AMD EPYC", so the model's numbers follow it.
std::string cpu_name();
CpuModel arm_model_of(const std::string& name);

// With measured quantities in place of the compiled ones. The first call takes under a second.
// `machine_error()` must be null.
const Machine& measured_machine();

}  // namespace gemmkit::runtime
