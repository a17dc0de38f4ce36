// A tuning table, ready for look-ups. It holds choices and never Plans: the planner derives the
// rest for the very Problem at hand, so that no entry can make a Plan unsafe.
#pragma once

#include <optional>
#include <set>

#include "core/knobs.h"
#include "core/plan.h"
#include "tuning/shape_map.h"

namespace gemmkit::tuning {

// Its text, which docs/shapes-files.md describes, is read by table_file.cpp.
inline constexpr Index table_version = 2;  // It adds fields to 1, which is read alike.
inline constexpr Index max_table_bytes = 16 << 20;

struct TableLine {
  Index line = 0;
  std::string cpu, isa;
  Shape shape;
  PlanOverrides choices;
  std::string library, kernel;  // The path is absolute.
  Index before_ns = 0, after_ns = 0;
  Index top = 0;        // How many candidates the search was asked for; largest_index for all.
  std::string unknown;  // Why one of its choices means nothing to this gemmkit, if so.
};

// Tables are UTF-8. A host that knows other encodings, as Python does, sets this before any is
// read.
using ToUtf8 = std::string (*)(const std::string& bytes);
inline constinit ToUtf8 table_to_utf8 = nullptr;

// Both throw std::invalid_argument with the file, the line and the cause.
std::vector<TableLine> parse_table(const std::string& path, const std::string& bytes);
std::vector<TableLine> read_table_file(const std::string& path);

// As `name=value` words; empty if nothing is forced.
std::string spell(const PlanOverrides& choices);

// Whether an entry was made on this kind of CPU and with this process's ISA.
bool is_local(const TableLine& entry);

class Table {
 public:
  struct Refusal {
    Index line;
    std::string message;
  };

  // Takes the local entries; of two for one shape, the later. Without `loads_kernels` it only
  // checks them.
  Table(const std::string& path, const std::vector<TableLine>& entries, bool loads_kernels);

  const std::string& path() const { return path_; }
  const std::vector<Refusal>& refusals() const { return refusals_; }
  // About the refusals, and the entries for other CPUs.
  std::vector<std::string> warnings() const;

  // The Plan for a Problem of this shape, if it has an entry. Shapes with one arithmetic key get
  // the same bits.
  std::optional<Plan> plan(const Shape& shape, const Problem& problem,
                           const Settings& settings) const;

 private:
  struct TunedCase {
    Index threads;
    bool symmetric;
    PlanOverrides choices;
    const GeneratedKernel* kernel;
  };
  struct Tuned {
    Plan reference;  // Every case gives its bits.
    Index line;
    std::vector<TunedCase> cases;
  };

  void add(const TableLine& entry, bool loads_kernels);
  // Null, with one warning for each library, if it cannot be used.
  const GeneratedKernel* load_kernel(const TableLine& entry);

  std::string path_;
  ShapeMap<Tuned> shapes_;
  ShapeMap<bool> seen_;
  std::vector<Refusal> refusals_;
  std::string foreign_warning_;
  std::set<std::string> refused_libraries_;
};

}  // namespace gemmkit::tuning
