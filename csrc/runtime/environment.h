// The meaning of the GEMMKIT_* variables, as a pure function.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "runtime/settings.h"

namespace gemmkit::runtime {

inline constexpr const char* table_variable = "GEMMKIT_TUNING_TABLE";
inline constexpr const char* log_variable = "GEMMKIT_LOG_SHAPES";
inline constexpr const char* online_variable = "GEMMKIT_ONLINE_TUNING";

// The variables that are not settings. Any other name that begins with GEMMKIT_ is misspelt.
inline constexpr const char* other_variables[] = {"GEMMKIT_REQUIRE_ISA", "GEMMKIT_CPU_PROFILE",
                                                  "GEMMKIT_PROFILE",     table_variable,
                                                  log_variable,          online_variable};

struct Environment {
  std::array<Index, setting_count> values;    // `unset` where no valid variable gives one.
  std::array<Index, setting_count> defaults;  // Never `unset`.
  // What a BLAS's variables allow for the products that gemmkit takes over from it, or `unset`.
  Index blas_thread_limit = unset;
  std::string table_path, log_path;
  bool tunes_online = false;
  std::vector<std::string> warnings;
};

// Each entry is NAME=value. An empty value counts as no value.
Environment parse_environment(const std::vector<std::string>& entries, Index cores);

}  // namespace gemmkit::runtime
