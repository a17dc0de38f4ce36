#include "tuning/table.h"

#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <utility>

#include "engine/engine.h"
#include "generated/loader.h"
#include "predict/rank.h"
#include "runtime/machine.h"
#include "runtime/once.h"
#include "runtime/text.h"

namespace gemmkit::tuning {
namespace {

constinit runtime::Once<std::string> this_cpu;

// A path as one argument of a command that the user will paste.
std::string shell_word(const std::string& path) {
  const std::string word = path.starts_with('-') ? "./" + path : path;
#ifdef _WIN32
  return '"' + word + '"';  // No file name has a double quote there.
#else
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
#endif
}

}  // namespace

bool is_local(const TableLine& entry) {
  return entry.isa == runtime::machine().backend->name &&
         runtime::lower_case(entry.cpu) == runtime::lower_case(this_cpu.get(runtime::cpu_name));
}

Table::Table(const std::string& path, const std::vector<TableLine>& entries, bool loads_kernels)
    : path_(path), shapes_(entries.size()), seen_(entries.size()) {
  const TableLine* foreign = nullptr;
  Index foreign_count = 0;
  for (size_t place = entries.size(); place-- > 0;) {
    const TableLine& entry = entries[place];
    try {
      if (!entry.unknown.empty()) throw std::invalid_argument(entry.unknown);
      if (is_local(entry)) {
        add(entry, loads_kernels);
      } else {
        foreign = &entry;
        ++foreign_count;
      }
    } catch (const std::invalid_argument& error) {
      refusals_.push_back(
          {entry.line, path + ", line " + std::to_string(entry.line) + ": " + error.what() + "."});
    }
  }
  std::ranges::reverse(refusals_);
  if (foreign)
    foreign_warning_ = "Ignoring " + std::to_string(foreign_count) +
                       (foreign_count == 1 ? " entry of " : " entries of ") + path +
                       " for another CPU: " + foreign->cpu + " with " + foreign->isa + " there, " +
                       this_cpu.get(runtime::cpu_name) + " with " +
                       runtime::machine().backend->name + " here.";
}

std::vector<std::string> Table::warnings() const {
  constexpr size_t max_refusals_shown = 5;
  std::vector<std::string> texts;
  for (size_t i = 0; i < min(refusals_.size(), max_refusals_shown); ++i)
    texts.push_back("Ignoring " + refusals_[i].message + " The planner chooses instead.");
  if (refusals_.size() > max_refusals_shown)
    texts.push_back("Ignoring " + std::to_string(refusals_.size() - max_refusals_shown) +
                    " more of " + path_ + ".");
  if (!foreign_warning_.empty()) texts.push_back(foreign_warning_);
  return texts;
}

// It plans with the default knobs, so that the bits do not depend on when a table is loaded.
void Table::add(const TableLine& entry, bool loads_kernels) {
  const Machine& machine = runtime::machine();
  const ProblemKey key = key_of(entry.shape, machine);
  const Problem& problem = key.problem();
  const int threads = static_cast<int>(entry.shape.threads);
  const Settings settings{.threads = max(threads, 1), .strict = entry.shape.strict != 0};
  Plan plan;
  if (make_plan(problem, machine, settings, plan) != Status::ok)
    throw std::invalid_argument("gemmkit has no kernel for " + spell(entry.shape));
  const Shape shape = *shape_of(problem, machine, threads, settings.strict);
  if (std::exchange(seen_.insert(shape), true)) return;

  const std::string choices = spell(entry.choices);
  if (choices.empty() && entry.kernel.empty()) return;  // The default plan won.
  if (make_plan(problem, machine, settings, plan, &entry.choices) != Status::ok ||
      entry.choices.workers == 0 || entry.choices.workers > (threads ? threads : max_threads))
    throw std::invalid_argument("no plan for " + spell(shape) + " has " + choices);
  Tuned& tuned = shapes_.insert(shape.arithmetic_key(), plan, entry.line, std::vector<TunedCase>());
  if (!predict::same_bits(plan, tuned.reference))
    throw std::invalid_argument("this plan sums in another order than that of line " +
                                std::to_string(tuned.line) +
                                ", so the bits would depend on the threads or on an address");
  const bool has_kernel = loads_kernels && !entry.kernel.empty();
  const TunedCase tuned_case{threads, shape.symmetric != 0, entry.choices,
                             has_kernel ? load_kernel(entry) : nullptr};
  // One that names its threads comes before one for any number.
  tuned.cases.insert(threads ? tuned.cases.begin() : tuned.cases.end(), tuned_case);
}

const GeneratedKernel* Table::load_kernel(const TableLine& entry) {
  std::string error;
  const GeneratedKernel* kernel = runtime::find_generated(entry.library, entry.kernel, error);
  if (kernel || !refused_libraries_.insert(entry.library).second) return kernel;
  const std::string table = shell_word(path_);
  std::fprintf(stderr,
               "gemmkit: Using the built-in kernels instead of %s: %s. "
               "To rebuild it, run: gemmkit-shapes generate %s --out %s\n",
               entry.library.c_str(), error.c_str(), table.c_str(), table.c_str());
  return nullptr;
}

// Other knobs, or strides that a Shape does not tell apart, may lead some choices to other bits.
// The first that give the reference's are taken. Whether there are any does not depend on the
// threads, because every call goes through the same choices, if in another order.
std::optional<Plan> Table::plan(const Shape& shape, const Problem& problem,
                                const Settings& settings) const {
  const Tuned* tuned = shapes_.find(shape.arithmetic_key());
  if (!tuned) return std::nullopt;
  Plan plan;
  const auto works = [&](PlanOverrides choices) {
    choices.workers = min<Index>(choices.workers, settings.threads);
    return make_plan(problem, runtime::machine(), settings, plan, &choices) == Status::ok &&
           predict::same_bits(plan, tuned->reference);
  };

  for (const TunedCase& tuned_case : tuned->cases) {
    if (tuned_case.threads != shape.threads && tuned_case.threads != 0) continue;
    if (tuned_case.symmetric != (shape.symmetric != 0) || !works(tuned_case.choices)) continue;
    if (tuned_case.kernel) runtime::use_generated(problem, *tuned_case.kernel, plan);
    return plan;
  }
  const Arithmetic& arithmetic = tuned->reference.arithmetic;
  if (works({}) || works({.form = Index(arithmetic.form), .kc = arithmetic.kc})) return plan;
  for (const TunedCase& tuned_case : tuned->cases) {
    PlanOverrides choices = tuned_case.choices;
    choices.workers = PlanOverrides::unset;
    if (works(choices)) return plan;
  }
  works({});
  return plan;
}

}  // namespace gemmkit::tuning
