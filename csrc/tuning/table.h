// A tuning table, ready for look-ups. It holds choices and never Plans: the planner derives the
// rest for the very Problem at hand, so that no entry can make a Plan unsafe.
#pragma once

#include <array>
#include <bitset>
#include <set>

#include "tuning/known_plan.h"
#include "tuning/shape_map.h"
#include "tuning/table_file.h"

namespace gemmkit::tuning {

// Whether an entry was made on this kind of CPU and with this process's ISA.
bool is_local(const Entry& entry);

class Table {
 public:
  struct Refusal {
    Index line;
    std::string message;
  };

  // Takes the local entries; of two for one shape, the later. Without `loads_kernels` it only
  // checks them.
  Table(const std::string& path, const std::vector<Entry>& entries, bool loads_kernels);

  const std::string& path() const { return path_; }
  const std::vector<Refusal>& refusals() const { return refusals_; }
  const std::string& foreign_warning() const { return foreign_warning_; }  // Or empty.

  // False for nearly every Job that has no entry, at a fraction of the cost of its Shape.
  bool may_have(const Job& job) const { return sizes_[bit_of(job.m, job.n, job.k)]; }

  struct Tuned;
  const Tuned* find(const Shape& shape) const { return shapes_.find(shape.arithmetic_key()); }

  // The bits are the same for all shapes of one stem.
  static void plan(const Tuned& tuned, const Shape& shape, const Problem& problem,
                   const Settings& settings, Plan& plan);

  struct Variant {
    Index threads;
    bool symmetric;
    PlanOverrides choices;
    const GeneratedKernel* kernel;
  };
  struct Tuned {
    Plan reference;  // Every variant gives its bits.
    Index line;
    std::vector<Variant> variants;
    // The Plans of its first calls. Each is set once, and freed with the table.
    mutable std::array<std::atomic<const KnownPlan*>, 4> known{};

    ~Tuned() {
      for (const auto& plan : known) delete plan.load();
    }
  };

 private:
  static constexpr int size_bits = 15;
  static size_t bit_of(uint64_t m, uint64_t n, uint64_t k) {
    return (m + (n << 20) + (k << 40)) * 0x9e37'79b9'7f4a'7c15 >> (64 - size_bits);
  }

  void add(const Entry& entry, bool loads_kernels);
  // Null, with one warning for each library, if it cannot be used.
  const GeneratedKernel* load_kernel(const Entry& entry);

  std::string path_;
  ShapeMap<Tuned> shapes_;
  std::bitset<1 << size_bits> sizes_;
  ShapeMap<bool> seen_;
  std::vector<Refusal> refusals_;
  std::string foreign_warning_;
  std::set<std::string> refused_libraries_;
};

}  // namespace gemmkit::tuning
