// The meaning of the GEMMKIT_* variables, as a pure function.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "runtime/settings.h"

namespace gemmkit::runtime {

// The variables that are not settings. Any other name that begins with GEMMKIT_ is misspelt.
inline constexpr const char* other_variables[] = {"GEMMKIT_REQUIRE_ISA", "GEMMKIT_PROFILE"};

struct Environment {
  std::array<Index, setting_count> values;    // `unset` where no valid variable gives one.
  std::array<Index, setting_count> defaults;  // Never `unset`.
  std::vector<std::string> warnings;
};

// `entries` is a null-terminated list of NAME=value. An empty value counts as no value.
Environment parse_environment(const char* const* entries, Index usable_cpus);

}  // namespace gemmkit::runtime
