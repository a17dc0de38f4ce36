// The text of a tuning table. docs/shapes-tables.md describes the format.
#pragma once

#include <vector>

#include "core/plan.h"
#include "tuning/shape.h"

namespace gemmkit::tuning {

inline constexpr Index table_version = 1;
inline constexpr Index max_table_bytes = 16 << 20;

struct Entry {
  Index line = 0;
  std::string cpu, isa;
  Shape shape;
  PlanOverrides choices;
  std::string library, kernel;  // The path is absolute.
  Index before_ns = 0, after_ns = 0;
  Index top = 0;  // How many candidates the search was asked for; largest_index for all.
};

// Throws std::invalid_argument with the file, the line and the cause.
std::vector<Entry> read_table_file(const std::string& path);

// As `name=value` words; empty if nothing is forced.
std::string spell(const PlanOverrides& choices);

}  // namespace gemmkit::tuning
