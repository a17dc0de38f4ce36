// What the planner believes about one kind of CPU. Rules read its numbers, never its name.
#pragma once

#include "core/machine.h"

namespace gemmkit {

struct CpuProfile {
  static constexpr double unlimited = __builtin_inf();

  const char* name;  // As info() shows it.
#define NUMBER(name, value, fitted_on) double name = value;
#include "plan/cpu_numbers.h"
#undef NUMBER
};

// The same numbers by name.
struct CpuNumber {
  const char* name;
  double CpuProfile::* value;
};
inline constexpr CpuNumber all_cpu_numbers[] = {
#define NUMBER(name, value, fitted_on) {#name, &CpuProfile::name},
#include "plan/cpu_numbers.h"
#undef NUMBER
};

const CpuProfile* profile_named(const char* name);  // Null if there is none.

// The backend matters because AMD's rows hold for one width of tile each.
const CpuProfile* profile_for(const CpuModel& model, const Backend& backend);

// What hardware descriptions call `has_near_l3`.
inline bool has_near_l3(const CpuProfile& profile) { return profile.fast_l3 > 0; }

}  // namespace gemmkit
